"""What a scenario is: one kind of traffic, from scheduling it to judging it. They live in `rdmacheck.scenarios`."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, Generic, TypeVar

from rdmacheck.checks.case import Case, Observation
from rdmacheck.evidence.kinds import listed_scenarios
from rdmacheck.evidence.run import Job, Record
from rdmacheck.prediction import Flow
from rdmacheck.topology.planner import Planner

OwnJob = TypeVar("OwnJob", bound=Job)


class Scenario(ABC, Generic[OwnJob]):
    job_type: type[OwnJob]
    #: What its results have as their `check`.
    checks: tuple[str, ...]
    #: Each job goes from one port to one other.
    is_pairwise = True
    #: When a pair fails, each end repeats the job against a good port.
    is_retested = False
    #: Its packets have timers, which run out if the other end stands still.
    has_timers = False

    @abstractmethod
    def schedule(self, planner: Planner) -> None:
        """Give the planner the jobs, and what has to be left out."""

    @abstractmethod
    def cost(self, job: OwnJob) -> Flow:
        """What the job puts on the wire, all ends together."""

    @abstractmethod
    def describe(self, job: OwnJob) -> str:
        """The job in a dry run."""

    def has_timed_out(self, job: OwnJob, records: list[Record]) -> bool:
        """Whether an end waited in vain for something. Only a scenario that `has_timers` is asked."""
        return False

    @abstractmethod
    def check(self, case: Case, job: OwnJob) -> list[Observation]:
        """Judge what the job's ends recorded."""

    def conclude(self, case: Case, observations: list[Observation]) -> list[Observation]:
        """Given what all its jobs showed, the observations to keep. For evidence that only tells as a whole."""
        return observations

    def within_mtu(self, job: OwnJob, mtu: int) -> OwnJob:
        """The job for a retest, whose ports may have a smaller MTU."""
        return job


def scenarios() -> tuple[Scenario[Any], ...]:
    return listed_scenarios()


@cache
def _by_job_type() -> dict[type[Job], Scenario[Any]]:
    return {scenario.job_type: scenario for scenario in scenarios()}


def scenario_of(job: Job) -> Scenario[Any]:
    return _by_job_type()[type(job)]


@cache
def scenario_of_check(check: str) -> Scenario[Any] | None:
    """None for a check that sends nothing."""
    for scenario in scenarios():
        if check in scenario.checks:
            return scenario
    return None
