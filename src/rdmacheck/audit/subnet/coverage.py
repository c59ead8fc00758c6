"""Whether a sweep would have shown an earlier finding, had the fault still been there."""

from rdmacheck.audit.facts import OneCounter
from rdmacheck.audit.subnet.findings import Against, AtPorts
from rdmacheck.audit.subnet.judge import JudgedSweep
from rdmacheck.audit.subnet.view import Link
from rdmacheck.results import Cause, Result, Verdict

_SINCE_A_BASELINE = (Cause.GROWING, Cause.LINK_FLAP, Cause.RESET)
#: Seeing the cable in its place again is all that these need.
_OF_ABSENCE = (Cause.LINK_DOWN, Cause.VANISHED, Cause.SILENT)
#: These are put right by a change to the ports that they name.
_OF_IDENTITY = (Cause.DUPLICATE_GUID, Cause.NEW, Cause.SWAPPED)


class SweepCoverage:
    def __init__(self, judged: JudgedSweep) -> None:
        self._judged = judged
        self._sources = {"policy", *(reference.source for reference in judged.references)}
        self._problems = {
            (finding.check, port.guid, port.port, _counter(finding))
            for finding in judged.results
            if finding.verdict.is_problem and finding.cause is not Cause.OLD_ERRORS
            for port in (finding.fact(AtPorts) or AtPorts([])).ports
        }

    def includes(self, finding: Result) -> bool:
        """Its ports were read again, against what it was found by, and have no like finding under another name."""
        subnet, ports = self._judged.subnet, (finding.fact(AtPorts) or AtPorts([])).ports
        if not ports:
            return not subnet.sweep.stopped and any(each.verdict is Verdict.PASS for each in self._judged.results)
        against = finding.fact(Against)
        if against and against.against not in self._sources and finding.cause not in _OF_ABSENCE:
            return False
        if any((finding.check, port.guid, port.port, _counter(finding)) in self._problems for port in ports):
            return False
        links = [subnet.link_at.get((port.guid, port.port)) for port in ports]
        if finding.cause in _OF_IDENTITY:
            return subnet.sweep.is_whole
        return all(link is not None and self._was_asked(finding, link) for link in links)

    def _was_asked(self, finding: Result, link: Link) -> bool:
        judged = self._judged
        if finding.cause in _OF_ABSENCE:
            return True
        if finding.cause is Cause.WRONG_RATE:
            return judged.rules.least_rate(link) is not None
        if finding.cause is Cause.WRONG_WIDTH:
            return judged.rules.least_width(link) is not None
        if not all(map(judged.subnet.has_errors_read, link.sides)):
            return False
        if finding.cause in _SINCE_A_BASELINE:
            return all(map(judged.past.of, link.sides))
        rules = judged.rules.for_link(link)
        limits = {Cause.OVER_LIMIT: rules.maximum, Cause.UNDER_LIMIT: rules.minimum}
        return finding.cause not in limits or _counter(finding) in limits[finding.cause]


def _counter(finding: Result) -> str | None:
    one = finding.fact(OneCounter)
    return one.counter if one else None
