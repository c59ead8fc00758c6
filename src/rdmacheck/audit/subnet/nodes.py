"""Judge the nodes: those that share an address, and those that did not answer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rdmacheck.audit.subnet.findings import Alike, about_cable, about_ports, about_subnet, place_of
from rdmacheck.audit.subnet.reference import Expected
from rdmacheck.audit.subnet.view import Side, Subnet
from rdmacheck.evidence.sweep import End
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.text import counted, listed


def shared_addresses(subnet: Subnet) -> Iterator[Result]:
    """Either holder may be the rightful one, so no host is blamed."""
    told: set[frozenset[str]] = set()
    for guid, sides in subnet.shared_guids.items():
        # A card that was copied shares the GUID of its port too.
        if (nodes := frozenset(side.end.node for side in sides)) not in told:
            told.add(nodes)
            yield _shared(subnet, sides, f"the GUID 0x{guid.removeprefix('port ')}", Cause.DUPLICATE_GUID)
    for lid, sides in subnet.shared_lids.items():
        if not subnet.twins.issuperset(side.end.node for side in sides):
            yield _shared(subnet, sides, f"LID {lid}", Cause.DUPLICATE_LID)


def _shared(subnet: Subnet, sides: list[Side], address: str, cause: Cause) -> Result:
    one_each = list({side.end.node if side.is_switch else side.socket: side for side in sides}.values())
    holders = listed(f"{side} (cabled to {subnet.link_at[side.socket].opposite(side.socket)})" for side in one_each)
    message = f"{holders}: each has {address}, so their counters cannot be told apart and are not judged."
    return about_ports(one_each, None, "device", Verdict.FAIL, cause, message)


def blind_spots(subnet: Subnet, expected: list[Expected]) -> Iterator[Result]:
    """Whatever was not seen is unknown, and is named by what was expected there if anything was."""
    if subnet.sweep.stopped:
        text = f"The sweep stopped early: {subnet.sweep.stopped}."
        yield about_subnet(
            "device", Verdict.UNKNOWN, Cause.UNDETERMINED, f"{text} Run it again once that is put right."
        )
    expected_at = {socket: cable for cable in expected for socket in cable.sockets if socket in subnet.blind}
    unexpected: dict[tuple[str, str], list[Side]] = defaultdict(list)
    for socket, why in subnet.blind.items():
        side = subnet.side(End(*socket))
        if cable := expected_at.get(socket):
            yield about_cable(cable.link, "device", Verdict.UNKNOWN, Cause.SILENT, f"at {side}, {why}.", summary=why)
        else:
            unexpected[side.end.node, why].append(side)
    for (_, why), sides in unexpected.items():
        yield _unknown_at(sides, Cause.SILENT, f"nothing is known of what is plugged in: {why}.")


def unread_counters(subnet: Subnet) -> Iterator[Result]:
    unread: dict[tuple[str, str], list[Side]] = defaultdict(list)
    for side in subnet.sides:
        if not subnet.has_errors_read(side) and side.end.node not in subnet.confused:
            why = side.end.unread or ("the sweep stopped first" if subnet.sweep.stopped else "it has no LID")
            unread[side.end.node, why].append(side)
    for (_, why), sides in unread.items():
        yield _unknown_at(sides, Cause.UNREADABLE, f"the counters could not be read ({why}), so errors may go unseen.")


def unread_traffic(subnet: Subnet) -> Iterator[Result]:
    """The errors of these ports are still judged."""
    sides = [side for side in subnet.sides if subnet.has_errors_read(side) and side.end.traffic is None]
    if sides:
        text = f"The data counters of {counted(len(sides), 'port')} could not be read: {listed(map(str, sides))}."
        yield about_subnet("traffic", Verdict.WARN, Cause.UNREADABLE, text)


def _unknown_at(sides: list[Side], cause: Cause, text: str) -> Result:
    where = _ports_of_one_node(sides)
    advice = " Check the node, and the links between it and the host that sweeps."
    message = f"{where}: {text}{advice}"
    return about_ports(sides, place_of(sides[0]), "device", Verdict.UNKNOWN, cause, message, Alike(where, text))


def _ports_of_one_node(sides: Iterable[Side]) -> str:
    first, *others = sorted(sides, key=lambda side: side.end.port)
    if not others:
        return str(first)
    numbers = listed(str(side.end.port) for side in (first, *others))
    return f"{first.name.text}, {counted(len(others) + 1, 'port')} ({numbers})"
