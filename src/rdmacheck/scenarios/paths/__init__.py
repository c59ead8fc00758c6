"""Find the bad port, link or switch, from many traced flows between a few pairs of ports."""

from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios.paths import SMALL_BYTES
from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.checks.scenario import Scenario
from rdmacheck.checks.unfinished import interruption
from rdmacheck.prediction import Flow, predict
from rdmacheck.results import Verdict
from rdmacheck.scenarios.paths.fabric import Fabric
from rdmacheck.scenarios.paths.findings import Findings
from rdmacheck.scenarios.paths.flows import seen_in
from rdmacheck.scenarios.paths.job import PathsJob
from rdmacheck.scenarios.paths.schedule import schedule_paths
from rdmacheck.support.text import counted
from rdmacheck.topology.planner import Planner


class PathProbes(Scenario[PathsJob]):
    job_type = PathsJob
    checks = ("paths",)

    def schedule(self, planner: Planner) -> None:
        schedule_paths(planner)

    def cost(self, job: PathsJob) -> Flow:
        """Its datagrams alone, without the probes that trace them."""
        small = predict("ud", "send_imm", SMALL_BYTES, 2 * job.flows * job.small_count, job.mtu, job.ip)
        large = predict("ud", "send_imm", job.mtu, 2 * job.flows * job.large_count, job.mtu, job.ip)
        return small.total + large.total

    def describe(self, job: PathsJob) -> str:
        return f"{job.ends[0]} <-> {job.ends[1]} paths, {counted(job.flows, 'flow')} each way"

    def check(self, case: Case, job: PathsJob) -> list[Observation]:
        """A job that finished says nothing alone: `conclude` weighs all of them together."""
        conclusion = interruption(job.ends, case.records_of(job), readings=0)
        if conclusion is None and seen_in(case, job):
            return []
        conclusion = conclusion or Conclusion(Verdict.UNKNOWN, "its evidence is incomplete.")
        return [case.observe("paths", self.describe(job), conclusion, job.ends, job)]

    def conclude(self, case: Case, observations: list[Observation]) -> list[Observation]:
        fabric = Fabric(case)
        if not fabric.crossings:
            return observations
        return observations + Findings(case, fabric).observations()


SCENARIO = PathProbes()
