"""Turn a plan and the surveyed ports into jobs, and say what had to be left out."""

from collections import defaultdict
from collections.abc import Iterable

from rdmacheck.checks.scenario import scenarios
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import Job, Omission, Run
from rdmacheck.plan import Plan
from rdmacheck.topology.planner import JOB_SECONDS, Planner

_HOSTS_HANDED_OUT_A_SECOND = 10


def schedule(plan: Plan, run: Run) -> tuple[list[Job], list[Omission]]:
    """The jobs, numbered in the order in which every agent takes them."""
    planner = Planner(plan, run)
    for scenario in scenarios():
        scenario.schedule(planner)
    return numbered(planner.jobs, 0), list(dict.fromkeys(planner.omissions))


def numbered(jobs: list[Job], first: int) -> list[Job]:
    for number, job in enumerate(jobs, first):
        job.id = number
    return jobs


def deadline_for(plan: Plan, jobs: Iterable[Job]) -> float:
    """Seconds after which the agents stop sending: five minutes, and twice the busiest port's slowest work.

    The first host may also have to wait until the last has been handed its jobs.
    """
    if plan.deadline is not None:
        return plan.deadline
    work: dict[PortId, float] = defaultdict(float)
    for job in jobs:
        for end in job.ends:
            work[end] += 2 + job.timeout - JOB_SECONDS
    handing_out = len({end.host for end in work}) // _HOSTS_HANDED_OUT_A_SECOND
    return 300 + handing_out + 2 * max(work.values(), default=0.0)
