"""Work out from a run's findings what a retest must repeat."""

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field

from rdmacheck.checks.focus import focus_of, name_of
from rdmacheck.checks.scenario import scenario_of, scenario_of_check
from rdmacheck.evidence.run import Run
from rdmacheck.plan.focus import Focus, PortName, Suspect
from rdmacheck.results import Cause, HostPlace, Result
from rdmacheck.results.facts import Exercised, FailedTests, Symptoms

#: A suspect repeats its failure with this many of the good ports that it failed with.
_OLD_PARTNERS = 2
#: The first ends of a group's job are the ones that send.
_SENDERS = 3


@dataclass
class Failures:
    run: Run
    #: The hosts that are at fault, or may be.
    doubted: set[str] = field(default_factory=set)
    suspects: list[Suspect] = field(default_factory=list)
    pairs: list[tuple[HostPlace, HostPlace]] = field(default_factory=list)
    #: The names of the tests that failed with no host to blame.
    tests: list[str] = field(default_factory=list)
    crossings: list[str] = field(default_factory=list)
    #: Good hosts that took part in a failure.
    witnesses: set[str] = field(default_factory=set)
    #: A fault lies between the hosts, and only the same flows and groups are sure to meet it.
    needs_every_host: bool = False

    def __bool__(self) -> bool:
        return bool(self.suspects or self.pairs or self.needs_every_host)

    @property
    def focus(self) -> Focus:
        return Focus(
            retest_of=self.run.id,
            suspects=tuple(dict.fromkeys(self.suspects)),
            pairs=tuple((_name(one), _name(other)) for one, other in dict.fromkeys(self.pairs)),
            tests=tuple(dict.fromkeys(self.tests)),
            crossings=tuple(dict.fromkeys(self.crossings)),
        )


def failures_of(
    run: Run, results: list[Result], only: Collection[str] | None = None, peers: Collection[str] | None = None
) -> Failures:
    """What failed or was unknown. `only` keeps the findings of some hosts, and `peers` says who may witness them."""
    findings = [result for result in results if result.verdict.is_bad]
    failures = Failures(run, {host for finding in findings for host in _doubted_hosts(finding)})
    good = set(run.hosts if peers is None else peers) - failures.doubted
    if findings and all(finding.check == "run" for finding in findings):
        # It checked too little to say what is sound.
        failures.suspects = [Suspect(host=host) for host in run.hosts if only is None or host in only]
    for finding in findings:
        if finding.check == "run" or (only is not None and _doubted_hosts(finding).isdisjoint(only)):
            continue
        if isinstance(finding.place, HostPlace):
            _add_host(failures, finding, finding.place, good)
        elif only is None or not _needs_every_host(finding):
            _add_path(failures, finding)
    if focus := focus_of(run):
        _add_unsettled(failures, focus, whole=only is None)
    return failures


def _add_unsettled(failures: Failures, focus: Focus, *, whole: bool) -> None:
    """The run was a retest itself, and its findings may have kept it from testing what it was meant to."""
    hosts = {each.host for each in failures.suspects} | {end.host for pair in failures.pairs for end in pair}
    failures.suspects += [each for each in focus.suspects if each.host in hosts]
    if failures.needs_every_host or (whole and failures and focus.crossings):
        failures.needs_every_host = True
        failures.pairs += [(HostPlace(*one), HostPlace(*other)) for one, other in focus.pairs]
        failures.tests += focus.tests
        failures.crossings += focus.crossings


def _name(port: HostPlace) -> PortName:
    return port.host, port.device or "", port.port or 0


def _failed_pairs(finding: Result) -> tuple[tuple[HostPlace, HostPlace], ...]:
    return (finding.fact(FailedTests) or FailedTests()).pairs


def _pairwise_tests(finding: Result) -> tuple[str, ...]:
    """Those of a group are left out, since its address may change with the hosts."""
    failed = (finding.fact(FailedTests) or FailedTests()).tests
    scenarios = {test: scenario_of_check(test[0]) for test in failed}
    return tuple(sorted(name_of(test) for test, scenario in scenarios.items() if scenario and scenario.is_pairwise))


def _checks(finding: Result) -> list[str]:
    symptoms = finding.fact(Symptoms)
    return symptoms.checks if symptoms else [finding.check]


def _ports_of_rail(finding: Result) -> list[HostPlace]:
    """For a finding about the state of many ports at once."""
    is_of_a_rail = finding.check == "link" and finding.host is None
    return sorted(finding.require(Exercised).ports, key=_name) if is_of_a_rail else []


def _doubted_hosts(finding: Result) -> set[str]:
    if finding.host:
        return {finding.host}
    return {port.host for ports in (_ports_of_rail(finding), *_failed_pairs(finding)) for port in ports}


def _add_host(failures: Failures, finding: Result, place: HostPlace, good: set[str]) -> None:
    run = failures.run
    checks = tuple(filter(scenario_of_check, _checks(finding)))
    least_ports = _usual_port_count(run, place.host) if finding.cause is Cause.DEVICE_MISSING else 0
    tests = _pairwise_tests(finding)
    failures.suspects.append(Suspect(**asdict(place), checks=checks, tests=tests, least_ports=least_ports))
    pairs = [pair for pair in _failed_pairs(finding) if {end.host for end in pair} - {place.host} <= good]
    failures.pairs += [pair for pair in pairs if pair[0] != pair[1]][:_OLD_PARTNERS]
    for job in run.jobs:
        is_failed_group = not scenario_of(job).is_pairwise and not set(checks).isdisjoint(scenario_of(job).checks)
        if is_failed_group and any(end.host == place.host for end in job.ends):
            failures.witnesses |= good.intersection(end.host for end in job.ends[:_SENDERS])


def _usual_port_count(run: Run, name: str) -> int:
    devices = run.hosts[name].devices
    counts = Counter(len(host.ports) for host in run.hosts.values() if host.ports and host.devices == devices)
    return max(counts, key=lambda count: (counts[count], count), default=0)


def _add_path(failures: Failures, finding: Result) -> None:
    """No one host is to blame, so the pairs that failed are repeated as they were."""
    failures.pairs += _failed_pairs(finding)
    failures.tests += _pairwise_tests(finding)
    failures.suspects += [Suspect(**asdict(port)) for port in _ports_of_rail(finding)]
    if finding.check == "paths" and finding.place:
        failures.crossings.append(str(finding.place))
    failures.needs_every_host |= _needs_every_host(finding)


def _needs_every_host(finding: Result) -> bool:
    return not _failed_pairs(finding) or not {"paths", "multicast"}.isdisjoint(_checks(finding))
