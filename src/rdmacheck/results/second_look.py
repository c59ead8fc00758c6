"""Whether a run would have shown an earlier finding, had the fault still been there."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from rdmacheck.results.cause import Cause
from rdmacheck.results.facts import Between, Exercised, FailedTests, OfSweep, PortRead, Probed, Symptoms
from rdmacheck.results.place import HostPlace, Place
from rdmacheck.results.result import Result
from rdmacheck.results.verdict import Verdict

#: Checks of the run itself. Their findings say that a part of it is missing.
_OF_THE_RUN = ("run", "audit")
#: Only an audit with a baseline can find these.
_SINCE_A_BASELINE = (Cause.GROWING, Cause.LINK_FLAP, Cause.RATE_FELL, Cause.PCIE_FELL)

#: Whether the later audit had the rules and the readings to make a finding, which its results do not show.
Audited = Callable[[Result], bool]


class SecondLook:
    def __init__(self, results: Iterable[Result], audited: Audited | None = None) -> None:
        self._audited = audited
        # What a sweep saw says nothing of a host's own counters or traffic.
        self._results = [each for each in results if not each.fact(OfSweep)]
        self._gaps = {each.check for each in self._results if each.check in _OF_THE_RUN and each.verdict.is_bad}
        self._by_host: dict[str, list[Result]] = defaultdict(list)
        for result in self._results:
            for host in _hosts(result):
                self._by_host[host].append(result)

    def clears(self, finding: Result) -> bool:
        """For a finding that this run does not have: its place was checked, and nothing there could hide it."""
        if finding.fact(OfSweep):
            return self._audited is not None and self._audited(finding)
        if finding.check in _OF_THE_RUN:
            return finding.check not in self._gaps and any(each.verdict is Verdict.PASS for each in self._results)
        if finding.check == "scope" and finding.place is None:
            # Only another retest says that it covered what the first could not.
            return {each.verdict for each in self._results if each.check == "scope"} == {Verdict.SKIP}
        nearby = self._by_host[finding.host] if finding.host else self._results
        if any(_hides(each, finding) for each in nearby):
            return False
        if is_of_a_validation(finding):
            return _passed_again(finding, nearby)
        return _was_read_again(finding, nearby) and (self._audited is None or self._audited(finding))


def is_of_a_validation(finding: Result) -> bool:
    return bool(finding.fact(Symptoms) or finding.fact(Exercised))


def _hosts(result: Result) -> set[str]:
    hosts = {result.host} if result.host else set()
    if between := result.fact(Between):
        hosts.add(between.destination)
    if probed := result.fact(Probed):
        hosts.update(probed.hosts)
    return hosts


def _lies_in(inner: Place | None, outer: Place | None) -> bool:
    if not (isinstance(inner, HostPlace) and isinstance(outer, HostPlace)):
        return inner == outer
    return inner.host == outer.host and outer.device in (None, inner.device) and outer.port in (None, inner.port)


def _hides(other: Result, finding: Result) -> bool:
    """It may be the same fault under another name, or it kept the check from being made."""
    if other.verdict is Verdict.PASS or other.cause is Cause.OLD_ERRORS:
        return False
    if not (_lies_in(other.place, finding.place) or _lies_in(finding.place, other.place)):
        return False
    if is_of_a_validation(finding):
        return other.verdict.is_problem and is_of_a_validation(other)
    if other.check != finding.check:
        return other.verdict is Verdict.UNKNOWN and other.check in ("host", "device")
    return other.topics == finding.topics or (other.verdict is Verdict.UNKNOWN and not other.topics)


def _passed_again(finding: Result, nearby: list[Result]) -> bool:
    """Traffic passed at the place, and that includes each test that had failed."""
    passes = [each for each in nearby if each.verdict is Verdict.PASS]
    ports = (finding.fact(Exercised) or Exercised(frozenset())).ports
    if finding.host is None and (finding.check == "link" or len(ports) > 2):
        return _carried_traffic(passes) >= ports
    passed = {each.test for each in passes if _exercises(each, finding) and _is_as_strict(each, finding)}
    if finding.check == "paths":
        # Only probes are traced, so only they are known to have crossed it.
        return ("paths",) in passed
    return bool(passed) and passed >= (finding.fact(FailedTests) or FailedTests()).tests


def _is_as_strict(passed: Result, finding: Result) -> bool:
    """A counter that was wrong by the exact rule may be as wrong within the bounded one."""
    if finding.cause is not Cause.COUNTER_SKEW or not _is_exact(finding):
        return True
    return passed.check != finding.check or _is_exact(passed)


def _is_exact(result: Result) -> bool:
    return any(fact.is_exact() for fact in result.facts)


def _carried_traffic(passes: list[Result]) -> set[Place]:
    facts = filter(None, (each.fact(Exercised) for each in passes))
    return {port for fact in facts if not fact.is_loopback for port in fact.ports}


def _exercises(passed: Result, finding: Result) -> bool:
    if probed := passed.fact(Probed):
        return _was_probed(finding, probed)
    now, then = passed.fact(Exercised), finding.fact(Exercised)
    if now is None or (now.is_loopback and not (then and then.is_loopback)):
        return False
    if finding.place is not None:
        return any(_lies_in(port, finding.place) for port in now.ports)
    return then is None or now.ports >= then.ports


def _was_probed(finding: Result, probed: Probed) -> bool:
    if finding.place is not None:
        return any(_lies_in(place, finding.place) for place in probed.places)
    names = {*map(str, probed.places), *probed.hosts}
    return names.issuperset(name for fact in finding.facts for name in fact.suspects())


def _was_read_again(finding: Result, nearby: list[Result]) -> bool:
    """Most of an audit's checks say nothing of a sound port, so it is enough that the port was read."""
    there = [each for each in nearby if finding.place is None or _lies_in(each.place, finding.place)]
    read = list(filter(None, (each.fact(PortRead) for each in there)))
    if finding.check == "baseline" or finding.cause in _SINCE_A_BASELINE:
        return any(each.has_baseline for each in read)
    return bool(read) or any(each.verdict is Verdict.PASS and each.check == finding.check for each in there)
