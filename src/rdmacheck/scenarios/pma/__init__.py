"""PMA: a neighbour asks a port's performance management agent for its counters, over the wire."""

from rdmacheck.checks.case import Case, Observation
from rdmacheck.checks.scenario import Scenario
from rdmacheck.checks.unfinished import interruption
from rdmacheck.evidence.run import Record
from rdmacheck.prediction import Flow
from rdmacheck.results.facts import Between
from rdmacheck.scenarios.pma.inquiry import GETS, Inquiry, PmaJob, mads
from rdmacheck.scenarios.pma.rule import judge
from rdmacheck.scenarios.pma.wording import Answers
from rdmacheck.topology.pairs import in_rounds, pairs_of
from rdmacheck.topology.planner import Planner, PortPair, job_settings
from rdmacheck.topology.rails import Rail


class Pma(Scenario[PmaJob]):
    job_type = PmaJob
    checks = ("pma",)
    has_timers = True

    def schedule(self, planner: Planner) -> None:
        if not planner.plan.pma:
            return
        pairs = []
        for rail in planner.rails:
            pairs += _pairs(planner, rail)
        for pair in in_rounds(pairs):
            if ip := planner.ip_version("pma", pair):
                settings = job_settings(planner.plan, pair)
                settings["is_optional"] = planner.plan.pma_unavailable == "skip"
                planner.add(PmaJob(ip=ip, route=planner.plan.pma_route, asks_twice=pair[1].is_infiniband, **settings))

    def cost(self, job: PmaJob) -> Flow:
        return mads(2 * (GETS + job.asks_twice), job.ip)

    def describe(self, job: PmaJob) -> str:
        return f"{job.ends[0].host} asks the PMA of {job.ends[1]}"

    def has_timed_out(self, job: PmaJob, records: list[Record]) -> bool:
        return any(answer.status == "timeout" for record in records for answer in record.answers)

    def check(self, case: Case, job: PmaJob) -> list[Observation]:
        asker, target = job.ends
        records = case.records_of(job)
        conclusion = interruption(job.ends, records, readings=2)
        if conclusion is None:
            inquiry = Inquiry(job, case.ports[target], *filter(None, records))
            conclusion = judge(inquiry).with_facts(Answers(inquiry.answers))
        conclusion = conclusion.with_facts(Between(asker.host, target.host))
        return [case.observe("pma", f"{target}, asked by {asker.host}", conclusion, job.ends, job, subject=target)]


def _pairs(planner: Planner, rail: Rail) -> list[PortPair]:
    """A ring of the ports that have a PMA. One that is alone in that is asked by a port that has none."""
    targets, askers = [], []
    for port in rail:
        if port.has_pma:
            targets.append(port)
            continue
        planner.skip("pma", [port], f"the driver has no PMA ({port.can.why_no_pma})")
        if port.can.asks_pma:
            askers.append(port)
    if len(targets) == 1 and askers:
        return [(askers[0], targets[0])]
    pairs = pairs_of("ring", targets)
    if planner.plan.focus:
        # Each pair that failed may have failed in this.
        pairs += filter(set(targets).issuperset, planner.pairs)
    return pairs


SCENARIO = Pma()
