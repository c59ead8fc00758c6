"""Work out the next baseline of a subnet, cable by cable, so that no finding lapses with nothing repaired."""

import copy
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from rdmacheck.audit.checks.waivers import Waived
from rdmacheck.audit.subnet.findings import AtPorts, SweptPort
from rdmacheck.audit.subnet.judge import JudgedSweep
from rdmacheck.audit.subnet.reference import Reference
from rdmacheck.audit.subnet.view import Link, Side, Subnet
from rdmacheck.evidence.sweep import Cable, End, Sweep
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support import hostlist

#: Failures that only the old baseline can show.
NEED_THE_PAST = (
    Cause.GROWING,
    Cause.LINK_FLAP,
    Cause.LINK_DOWN,
    Cause.VANISHED,
    Cause.MISCABLED,
    Cause.RATE_FELL,
    Cause.INACTIVE,
)
_OF_GROWTH = (Cause.GROWING, Cause.LINK_FLAP)
_UNSEEN = (Cause.SILENT, Cause.UNREADABLE)


def next_baseline(judged: JudgedSweep, held_for: Collection[Cause] = (), accept: Sequence[str] = ()) -> Sweep:
    """The sweep, with the baseline's reading of each cable that is unknown or failed for one of those causes.

    A cable with an end that matches `accept` gives up its past.
    """
    subnet = judged.subnet
    baseline = next((each for each in judged.references if each.source == "baseline"), None)
    held: list[Link] = []
    if baseline:
        troubled = [link for link in _held(judged, baseline.then, held_for) if not _is_accepted(link, accept)]
        held = [_carried_over(link, baseline, subnet) for link in troubled]
    taken = {side.socket for link in held for side in link.sides}
    moved_on = [link for link in subnet.links if taken.isdisjoint(side.socket for side in link.sides)]
    cables = [_moved_on(link, judged, is_accepted=_is_accepted(link, accept)) for link in moved_on]
    nodes = {side.end.node: side.node for link in moved_on for side in link.sides}
    for link in held:
        cables.append(link.cable)
        nodes |= {side.end.node: side.node for side in link.sides}
    return replace(subnet.sweep, nodes=nodes, cables=cables, blind=[], stopped=None)


def _held(judged: JudgedSweep, old: Subnet, held_for: Collection[Cause]) -> list[Link]:
    ports = {
        (port.guid, port.port)
        for finding in judged.results
        if _needs_the_past(finding, held_for)
        for port in (finding.fact(AtPorts) or AtPorts([])).ports
    }
    # What is known of a node that shares an address is no basis for the next audit.
    for link in judged.subnet.links:
        if any(side.end.node in judged.subnet.confused for side in link.sides):
            ports.update(side.socket for side in link.sides)
    return [link for link in old.links if any(side.socket in ports for side in link.sides)]


def _needs_the_past(finding: Result, held_for: Collection[Cause]) -> bool:
    if finding.verdict is Verdict.WARN and finding.fact(Waived):
        # Errors that grew under a waiver are forgiven. A cable that is out or slow is so still when it expires.
        return finding.cause in _UNSEEN or (finding.cause in held_for and finding.cause not in _OF_GROWTH)
    return finding.verdict is Verdict.UNKNOWN or (finding.verdict is Verdict.FAIL and finding.cause in held_for)


def _carried_over(link: Link, baseline: Reference, subnet: Subnet) -> Link:
    """With the time of its reading. An end at a node that was replaced moves to the new one, and has no reading."""

    def at_present(side: Side) -> Side:
        successor = baseline.successors.get(side.end.node)
        return subnet.side(End(successor, side.end.port)) if successor else side

    one, other = map(at_present, link.sides)
    time = link.cable.time or baseline.then.sweep.time
    return Link((one, other), replace(link.cable, ends=(one.end, other.end), time=time))


def names_in(link: Link) -> set[str]:
    return {name for side in link.sides for name in SweptPort.of(side).aliases}


def _is_accepted(link: Link, accept: Sequence[str]) -> bool:
    return any(hostlist.matches(name, pattern) for pattern in accept for name in names_in(link))


def _moved_on(link: Link, judged: JudgedSweep, *, is_accepted: bool) -> Cable:
    """With the errors that were accepted, now or before, and are still in its counters."""
    ends = []
    for side in link.sides:
        end, earlier = copy.copy(side.end), judged.past.of(side)
        errors, settled = end.errors or {}, (earlier.side.end.settled if earlier else None) or {}
        remaining = {name: count for name, count in settled.items() if errors.get(name, 0) >= count}
        end.settled = (errors if is_accepted else remaining) or None
        ends.append(end)
    return replace(link.cable, ends=(ends[0], ends[1]))
