"""Multicast delivery, judged at every receiving queue pair."""

from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.checks.diagnosis import Received
from rdmacheck.checks.scenario import Scenario
from rdmacheck.checks.unfinished import interruption
from rdmacheck.evidence.run import Record
from rdmacheck.prediction import Flow
from rdmacheck.results import Verdict
from rdmacheck.scenarios.multicast.facts import Dealt, Group, deliveries_at
from rdmacheck.scenarios.multicast.gathering import Gathering
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.scenarios.multicast.patterns import Patterns
from rdmacheck.scenarios.multicast.rule import judge
from rdmacheck.scenarios.multicast.schedule import schedule_groups
from rdmacheck.scenarios.multicast.whole_subnet import weigh_dealt_jobs
from rdmacheck.support.text import named
from rdmacheck.topology.planner import Planner


class Multicast(Scenario[MulticastJob]):
    job_type = MulticastJob
    checks = ("multicast",)
    is_pairwise = False

    def schedule(self, planner: Planner) -> None:
        schedule_groups(planner)

    def cost(self, job: MulticastJob) -> Flow:
        return job.flow(job.count * len(job.phases) + len(job.ends) * job.roll_call)

    def describe(self, job: MulticastJob) -> str:
        hosts = named(end.host for end in job.ends)
        text = f"{job.group} among {hosts}, {len(job.phases)} phases of {job.count:,} x {job.size:,} B"
        return f"{text}, and a roll call" if job.roll_call else text

    def check(self, case: Case, job: MulticastJob) -> list[Observation]:
        conclusions, finished = {}, {}
        records = case.records_of(job)
        for end, record in enumerate(records):
            if conclusion := _left_alone(records, end) or _interrupted(job, end, record):
                conclusions[end] = conclusion
            elif record:
                finished[end] = record
        gathering = Gathering(job, finished)
        patterns = Patterns(gathering)
        for end in finished:
            conclusion = judge(gathering, patterns, end, case.ports[job.ends[end]])
            conclusions[end] = conclusion.with_facts(deliveries_at(gathering, end))
        observations = []
        facts = (Group(job.planned_group), *[Dealt(len(job.ends))] * job.is_dealt)
        for end, port in enumerate(job.ends):
            conclusion = conclusions[end].with_facts(*facts, Received(port.host))
            observations.append(case.observe("multicast", f"{job.group} at {port}", conclusion, job.ends, job, port))
        return observations

    def conclude(self, case: Case, observations: list[Observation]) -> list[Observation]:
        return weigh_dealt_jobs(case, observations)


def _left_alone(records: list[Record | None], end: int) -> Conclusion | None:
    """It had no part left, because the end that leads the job cannot attach."""
    leader, own = records[0], records[end]
    if leader and leader.failure and own and own.failure:
        kinds = (leader.failure.kind, own.failure.kind)
        if kinds == ("unsupported", "peer_left"):
            return Conclusion(Verdict.SKIP, f"its peer {own.failure.peer} does not support it.")
    return None


def _interrupted(job: MulticastJob, end: int, record: Record | None) -> Conclusion | None:
    conclusion = interruption([job.ends[end]], [record], readings=len(job.phases) + 1)
    if conclusion or record is None:
        return conclusion
    has_phases = list(map(len, record.deliveries)) == [2] * len(job.phases)
    if not has_phases or (job.roll_call and record.roll_call is None):
        return Conclusion(Verdict.UNKNOWN, "its evidence is incomplete.")
    return None


SCENARIO = Multicast()
