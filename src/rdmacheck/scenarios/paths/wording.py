"""The words of `paths`."""

from collections.abc import Iterable, Iterator, Sequence

from rdmacheck.counters.port import PortId
from rdmacheck.results import Cause
from rdmacheck.results.place import LinkPlace, Place, SwitchPlace
from rdmacheck.scenarios.paths.facts import Coverage, FailedFlows
from rdmacheck.scenarios.paths.parts import LinkPart, Part, PortPart
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, listed, named

_TROUBLE = {
    Cause.LOSS: "loses packets",
    Cause.MTU_MISMATCH: "cannot pass large packets",
    Cause.BLOCKED_PORT: "is cut off from UDP 4791",
    Cause.LINK_DOWN: "passes nothing",
    Cause.UNDETERMINED: "passes no RoCE",
}
_ADVICE = {
    Cause.LOSS: "Check the error and discard counters of the switch ports there, their cables, and flow control.",
    Cause.MTU_MISMATCH: "Small datagrams do arrive. Check the MTU of the switch ports there.",
    Cause.BLOCKED_PORT: "Other UDP gets through. Look for a firewall rule or switch ACL on UDP 4791.",
    Cause.LINK_DOWN: "Routes still lead there. Check the state of the switch ports, and the routes.",
    Cause.UNDETERMINED: "Check firewalls, routes and VLANs.",
}
NO_CLUE = "No single port, link or switch is shown to be at fault."
_DIRECTIONS = {"in": "to it", "out": "from it", "both": "to and from it"}


def _called(place: Place) -> str:
    if isinstance(place, LinkPlace):
        return f"the link {place}"
    if isinstance(place, SwitchPlace):
        return f"the switch {place}"
    return str(place)


def _which_flows(part: Part) -> str:
    if isinstance(part, PortPart):
        return _DIRECTIONS[part.direction]
    if isinstance(part, LinkPart) and part.toward:
        return f"across it toward {part.toward}"
    return "through it"


def _toll(failed: FailedFlows, which: str) -> str:
    return (
        f"{failed.failed_flows:,} of {counted(failed.flows, 'flow')} {which} failed, between "
        f"{counted(failed.failed_pairs, 'pair')} of ports, and {failed.lost_datagrams:,} of "
        f"{counted(failed.datagrams, 'datagram')} did not arrive."
    )


def _hosts(ports: Iterable[PortId]) -> str:
    return hostlist.fold(port.host for port in ports)


def located(part: Part, cause: Cause, failed: FailedFlows) -> str:
    text = f"{_called(part.place)} {_TROUBLE[cause]}: {_toll(failed, _which_flows(part))}"
    if isinstance(part, PortPart) and cause is Cause.LOSS:
        # A host's finding gets this advice from the diagnosis.
        return text
    return f"{text} {_ADVICE[cause]}"


def one_of(places: Sequence[Place], cause: Cause, failed: FailedFlows) -> str:
    return (
        f"one of these {_TROUBLE[cause]}, and the flows do not tell which: {listed(map(_called, places))}. "
        f"{_toll(failed, 'there')} {_ADVICE[cause]}"
    )


def split(groups: Sequence[frozenset[PortId]], cause: Cause, failed: FailedFlows) -> str:
    sides = " and ".join(map(_hosts, groups))
    return (
        f"the network between {sides} {_TROUBLE[cause]}, while each group works within itself: "
        f"{_toll(failed, 'between them')} Look at what joins their switches."
    )


def share_a_port(port: PortId) -> str:
    return f"All of those flows enter or leave {port}, but too few failed to blame it. A larger paths.count may tell."


def share_a_leaf(leaf: str) -> str:
    return f"All of those flows enter or leave {leaf}, so look at its uplinks."


def unlocated(pairs: Sequence[Sequence[PortId]], clue: str, cause: Cause, failed: FailedFlows) -> str:
    between = listed((f"{one} and {other}" for one, other in pairs), 3)
    return (
        f"the path between {between} {_TROUBLE[cause]}: {counted(failed.failed_flows, 'flow')} failed, and "
        f"{counted(failed.lost_datagrams, 'datagram')} did not arrive. {clue} {_ADVICE[cause]}"
    )


def avoided(place: Place, flows: int) -> str:
    return (
        f"{_called(place)} carries nothing: routes took none of {counted(flows, 'traced flow')} through it, though "
        "topology.conf or the other leaves show that it should be there. Check its ports and routing sessions. "
        "If that is meant, set paths.missing_link to warn."
    )


def _rail_pairs(rails: Sequence[tuple[int, int]]) -> str:
    return listed(f"{one} and {other}" for one, other in rails)


def partly_routed(rails_apart: Sequence[tuple[int, int]]) -> str:
    return (
        f"nothing passes between rails {_rail_pairs(rails_apart)}, though other rails reach each other. Check their "
        "leaves' uplinks and routes. If that is meant, set paths.unrouted_rails to pass."
    )


def covered(coverage: Coverage, rails_apart: Sequence[tuple[int, int]]) -> str:
    sentences = [
        f"all {coverage.datagrams:,} datagrams arrived, in {counted(coverage.flows, 'flow')} between "
        f"{counted(coverage.pairs, 'pair')} of ports.",
        _pairs_covered(coverage),
        *_switches_covered(coverage),
    ]
    if rails_apart:
        sentences.append(f"Nothing passes between rails {_rail_pairs(rails_apart)}, which is taken to be meant.")
    return " ".join(sentences)


def _pairs_covered(coverage: Coverage) -> str:
    if coverage.rail_pairs_probed == coverage.rail_pairs:
        return "Every pair that shares a rail is among them."
    share = f"{coverage.rail_pairs_probed:,} of the {coverage.rail_pairs:,}"
    return f"They include {share} pairs that share a rail; --format json lists them."


def _switches_covered(coverage: Coverage) -> Iterator[str]:
    if coverage.links_known:
        yield f"They crossed {coverage.links_crossed:,} of {counted(coverage.links_known, 'known link')}."
    else:
        yield "No link between switches is known."
    if coverage.spines:
        yield f"Above the leaves they met {hostlist.fold(coverage.spines)}."
    if coverage.unmet_switches:
        yield f"They never met {named(coverage.unmet_switches)}, which the plan names."
    if unknown := coverage.leaves_of_unknown_uplinks:
        leaves = named(unknown, 4)
        yield f"A spine that routes avoid would not show: no topology.conf has the traced uplinks of {leaves}."
    if coverage.untraced_flows:
        yield f"{counted(coverage.untraced_flows, 'flow')} between leaves could not be traced."
