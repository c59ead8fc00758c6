"""A run with a focus says what it covers, and is unknown where it did not test what it was meant to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rdmacheck.checks.case import Observation
from rdmacheck.checks.scenario import scenario_of
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import Run
from rdmacheck.plan.focus import Focus, Suspect
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.results.facts import Exercised, Probed, Symptom, Symptoms
from rdmacheck.support import hostlist
from rdmacheck.support.inputs import parse_input
from rdmacheck.support.text import counted, named

_CHECK = "scope"


def focus_of(run: Run) -> Focus | None:
    return parse_input(Focus, run.plan["focus"], "the run's focus") if run.plan.get("focus") else None


def name_of(test: tuple[str, ...]) -> str:
    """As a focus names a result's `test`."""
    return " ".join(test)


def check_focus(run: Run, results: list[Result], observations: list[Observation]) -> list[Result]:
    focus = focus_of(run)
    if focus is None:
        return []
    findings = [result for result in results if result.verdict.is_bad]
    made = [each for each in observations if each.job and each.result.verdict is not Verdict.SKIP]
    gaps = [*_untested_suspects(run, focus, findings, made), *_untested_pairs(run, focus, findings, made)]
    return [*gaps, *_uncrossed(focus, results), Result(_CHECK, Verdict.SKIP, _what_it_covers(run, focus))]


def _place(suspect: Suspect) -> HostPlace:
    return HostPlace(suspect.host, suspect.device, suspect.port)


def _hosts_in_trouble(findings: list[Result]) -> set[str | None]:
    """Their findings explain why they were not tested."""
    of_rails = [each.require(Exercised) for each in findings if each.check == "link" and each.host is None]
    return {each.host for each in findings} | {port.host for rail in of_rails for port in rail.ports}


def _untested_suspects(run: Run, focus: Focus, findings: list[Result], made: list[Observation]) -> Iterator[Result]:
    in_trouble, by_host = _hosts_in_trouble(findings), _over_the_network(run, made)
    for suspect in focus.suspects:
        if suspect.host in in_trouble:
            continue
        host, place = run.hosts.get(suspect.host), _place(suspect)
        there = [each for each in by_host[suspect.host] if _involves(each, suspect)]
        if host and not host.devices_named and len(host.ports) < suspect.least_ports:
            text = f"it has {counted(len(host.ports), 'RDMA port')}, where its peers had {suspect.least_ports}."
            yield _finding(Verdict.FAIL, f"{suspect.host}: {text}", HostPlace(suspect.host), Cause.DEVICE_MISSING)
        elif not there:
            yield _gap(f"{place} was not tested: it is gone, or no peer shares a rail with it.", place)
        elif missed := sorted(set(suspect.checks) - _checks_made(there)) or _not_repeated(suspect.tests, there):
            yield _gap(f"{place} was not tested for {named(missed)}, which it or these peers do not allow.", place)


def _ends(observation: Observation) -> list[PortId]:
    return observation.job.ends if observation.job else []


def _over_the_network(run: Run, made: list[Observation]) -> dict[str, list[Observation]]:
    """By host. Loopback counts only in a run of one host, which warns of it."""
    by_host: dict[str, list[Observation]] = defaultdict(list)
    for each in made:
        if len(run.hosts) == 1 or any(end.host != _ends(each)[0].host for end in _ends(each)):
            for host in {end.host for end in each.ends}:
                by_host[host].append(each)
    return by_host


def _involves(observation: Observation, suspect: Suspect) -> bool:
    return any(suspect.covers(end.host, end.device, end.port) for end in observation.ends)


def _checks_made(made: list[Observation]) -> set[str]:
    return {check for each in made if each.job for check in scenario_of(each.job).checks}


def _not_repeated(tests: Iterable[str], made: list[Observation]) -> list[str]:
    """None where something went wrong anew: that is a finding already, and may not say which test it was."""
    if any(each.is_bad for each in made):
        return []
    return sorted(set(tests) - {name_of(each.result.test) for each in made})


def _untested_pairs(run: Run, focus: Focus, findings: list[Result], made: list[Observation]) -> Iterator[Result]:
    in_trouble, tested = _hosts_in_trouble(findings), {frozenset(job.ends) for job in run.jobs}
    suspects = {each.host for each in focus.suspects}
    for pair in focus.pairs:
        one, other = (PortId(*end) for end in pair)
        if frozenset((one, other)) not in tested and (in_trouble | suspects).isdisjoint((one.host, other.host)):
            yield _gap(f"{one} -> {other} was not tested: a port is gone, or they are no longer on one rail.")
    if not findings and (missed := _not_repeated(focus.tests, made)):
        yield _gap(f"The pairs that failed were not tested for {named(missed)}, which they no longer allow.")


def _uncrossed(focus: Focus, results: list[Result]) -> Iterator[Result]:
    if any(result.check == "paths" and result.verdict.is_bad for result in results):
        return
    crossed = {str(place) for result in results if (probed := result.fact(Probed)) for place in probed.places}
    if missed := [name for name in focus.crossings if name not in crossed]:
        yield _gap(f"No probe crossed {named(missed)}, so it is not known to work. Check that routes use it.")


def _what_it_covers(run: Run, focus: Focus) -> str:
    suspects = {each.host for each in focus.suspects}
    parts = [*focus.crossings, *(str(_place(each)) for each in focus.suspects)]
    parts += [f"{one[0]} -> {other[0]}" for one, other in focus.pairs if suspects.isdisjoint((one[0], other[0]))]
    text = f"This verdict covers only {named(parts, 12) or 'multicast and paths'}"
    if focus.retest_of:
        text += f", which failed in run {focus.retest_of}"
    if peers := [host for host in run.hosts if host not in suspects]:
        text += f", tested with {hostlist.fold(peers)}"
    return f"{text}."


def _gap(message: str, place: HostPlace | None = None) -> Result:
    return _finding(Verdict.UNKNOWN, message, place, Cause.UNDETERMINED)


def _finding(verdict: Verdict, message: str, place: HostPlace | None, cause: Cause) -> Result:
    symptoms = Symptoms([_CHECK], 1, [Symptom(_CHECK, verdict, cause, message)])
    return Result(_CHECK, verdict, message, place, cause, facts=(symptoms,))
