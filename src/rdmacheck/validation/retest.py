"""The second round: repeat what left a doubt, and try each end of a pair that failed against a good port.

Retests take the fabric to be sound. So where it has not been probed yet, it is probed beside them.
"""

from collections import Counter, defaultdict

import msgspec

from rdmacheck.checks.blame import is_open_failure
from rdmacheck.checks.case import Case, Observation
from rdmacheck.checks.diagnosis import broken_places, fabric_faults
from rdmacheck.checks.judge import observe
from rdmacheck.checks.scenario import scenario_of
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Job, Run
from rdmacheck.plan import Plan
from rdmacheck.plan.paths import Paths
from rdmacheck.results import Verdict
from rdmacheck.scenarios.paths.job import PathsJob
from rdmacheck.scenarios.paths.schedule import may_hide_switches, schedule_probes
from rdmacheck.scenarios.transfer.schedule import transfer_job
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.topology.partners import Doubt, Partners
from rdmacheck.topology.planner import Planner, largest_mtu
from rdmacheck.topology.rails import Rail, rails_of, usable
from rdmacheck.validation.schedule import numbered

#: Small, so that no MTU matters, and enough each way for a loss of one in a hundred to show.
_PROBE_BYTES, _PROBE_COUNT = 64, 256
#: Where few ports are sound, the rest would all queue for those. After so many, another port takes a turn.
_SUSPECTS_A_PARTNER = 32


class _Standing:
    """How each port has fared so far."""

    def __init__(self, case: Case, observations: list[Observation]) -> None:
        places = broken_places(case, observations)
        self.broken = {port for port in case.ports if case.scope(port.place) in places}
        #: The job to repeat, for each end of a pair that failed.
        self.suspects: dict[PortId, Job] = {}
        self._failed_with: dict[PortId, set[PortId]] = defaultdict(set)
        self._convicted: set[str | None] = set()
        self._proven: set[PortId] = set()
        self._failures: Counter[PortId] = Counter()
        self._uses: Counter[PortId] = Counter()
        # Repeating a clear failure tells more than repeating a job that merely timed out.
        for observation in sorted(observations, key=lambda each: each.result.verdict.rank):
            self._note(observation)

    def _note(self, observation: Observation) -> None:
        ends = observation.ends
        if observation.result.verdict is Verdict.PASS:
            self._proven.update(ends)
        elif observation.is_bad and observation.conclusive:
            self._convicted.add(observation.result.host)
        elif observation.job and is_open_failure(observation) and self.broken.isdisjoint(ends):
            self._failures.update(set(ends))
            for end in ends:
                self._failed_with[end].update(ends)
                self.suspects.setdefault(end, observation.job)

    def partners_on(self, rail: Rail) -> dict[SurveyedPort, SurveyedPort]:
        """For each of its suspects."""
        suspects = {port: self.suspects[port.id].ip for port in rail if port.id in self.suspects}
        by_version = {
            ip: Partners([port for port in rail if port.has_address(ip)], ip, self._doubt, self._uses)
            for ip in set(suspects.values())
        }
        return {port: by_version[ip].choose(port, self._failed_with[port.id]) for port, ip in suspects.items()}

    def _doubt(self, port: SurveyedPort) -> Doubt:
        shifts_worked = self._uses[port.id] // _SUSPECTS_A_PARTNER
        is_convicted, is_unproven = port.id.host in self._convicted, port.id not in self._proven
        return (shifts_worked, is_convicted), (self._failures[port.id], is_unproven)


def schedule_retests(plan: Plan, run: Run) -> list[Job]:
    case = Case(run)
    _, observations = fabric_faults(observe(case))
    standing = _Standing(case, observations)
    retests: dict[tuple[PortId, PortId], list[Job]] = {}
    for rail in rails_of(case.ports.values()):
        ports = [port for port in usable(rail) if port.id not in standing.broken]
        for suspect, partner in standing.partners_on(ports).items():
            retests[suspect.id, partner.id] = _retest(plan, suspect, partner, standing.suspects[suspect.id])
    jobs = _repeats(observations, standing.broken) + [job for pair in in_rounds(retests) for job in retests[pair]]
    if standing.suspects and not any(isinstance(job, PathsJob) for job in run.jobs):
        jobs += _fabric_probes(plan, run, standing.broken)
    return numbered(jobs, len(run.jobs))


def _fabric_probes(plan: Plan, run: Run, broken: set[PortId]) -> list[Job]:
    """Empty where the retests can tell as much."""
    planner = Planner(plan, run)
    planner.rails = [[port for port in rail if port.id not in broken] for rail in planner.rails]
    if any(map(may_hide_switches, planner.rails)):
        schedule_probes(planner, plan.paths or Paths())
    return planner.jobs


def _repeats(observations: list[Observation], broken: set[PortId]) -> list[Job]:
    """One for each job that left a doubt, in the order of the first schedule."""
    repeats = {}
    for each in observations:
        if each.job and each.doubt and broken.isdisjoint(each.ends):
            repeats[each.job.id] = msgspec.structs.replace(each.doubt.repeat, repeat_of=each.job.id)
    return list(repeats.values())


def _retest(plan: Plan, suspect: SurveyedPort, partner: SurveyedPort, failed: Job) -> list[Job]:
    """A probe, then the job that failed, with the suspect in the same role."""
    pair = (suspect, partner) if failed.ends[0] == suspect.id else (partner, suspect)
    fields = {"transport": "rc", "op": "send", "ip": failed.ip, "retest_of": suspect.id}
    # Plain UDP tells a blocked RoCE port from a dead path, and iWARP has no such port.
    probe = transfer_job(
        plan, pair, _PROBE_BYTES, _PROBE_COUNT, largest_mtu(pair), probe=not suspect.is_iwarp, **fields
    )
    repeat = msgspec.structs.replace(
        failed, ends=probe.ends, retest_of=suspect.id, rule=probe.rule, quiet_seconds=probe.quiet_seconds
    )
    return [probe, scenario_of(repeat).within_mtu(repeat, probe.mtu)]
