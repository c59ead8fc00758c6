"""Judge a run."""

from dataclasses import dataclass
from typing import Any

from rdmacheck.checks.case import Case, Observation
from rdmacheck.checks.diagnosis import diagnose
from rdmacheck.checks.focus import check_focus
from rdmacheck.checks.health import check_health
from rdmacheck.checks.scenario import Scenario, scenario_of, scenario_of_check, scenarios
from rdmacheck.checks.soak import with_other_rounds
from rdmacheck.checks.stillness import allow_for_stillness
from rdmacheck.checks.unfinished import Unfinished, check_omission
from rdmacheck.evidence.run import Job, Run
from rdmacheck.results import Cause, Result, Verdict, overall, worst_first


@dataclass(frozen=True)
class Judgement:
    #: Worst first, with the failures of one host folded into one finding.
    results: list[Result]
    #: Every job's own outcome, retests included, for reports that show them all.
    observations: list[Observation]

    @property
    def verdict(self) -> Verdict:
        return overall(self.results)


def judge(run: Run) -> Judgement:
    """A run that was interrupted is unknown at best. So is one that checked no traffic."""
    case = Case(run)
    observations = observe(case)
    results = diagnose(case, observations)
    results += check_focus(run, results, observations)
    if run.soak:
        results = with_other_rounds(results, run.soak)
    if run.finished is None:
        results.insert(0, _unknown("The run was interrupted; these are the results so far."))
    elif not any(map(_says_something, results)):
        results.insert(0, _unknown("No traffic was checked: the plan asks for nothing that these ports can do."))
    return Judgement(worst_first(results), observations)


def observe(case: Case) -> list[Observation]:
    observations = check_health(case)
    found: dict[Scenario[Any], list[Observation]] = {scenario: [] for scenario in scenarios()}
    for job in case.run.jobs:
        found[scenario_of(job)] += _check(case, job)
    for scenario, own in found.items():
        observations += scenario.conclude(case, _without_settled_doubts(own))
    for omission in case.run.omissions:
        observations.append(check_omission(case, omission))
    return observations


def _check(case: Case, job: Job) -> list[Observation]:
    scenario = scenario_of(job)
    observations = scenario.check(case, job)
    return [allow_for_stillness(case, job, each) for each in observations] if scenario.has_timers else observations


def _without_settled_doubts(observations: list[Observation]) -> list[Observation]:
    repeated = {each.job.repeat_of for each in observations if each.job and not each.result.fact(Unfinished)}
    kept = []
    for each in observations:
        if not (each.job and each.job.id in repeated and each.doubt and each.doubt.is_superseded):
            kept.append(each)
    return kept


def _says_something(result: Result) -> bool:
    """A pass from a check that sends nothing is no proof that traffic moved."""
    is_of_traffic = scenario_of_check(result.check) is not None and result.verdict is not Verdict.SKIP
    return is_of_traffic or result.verdict.is_bad


def _unknown(message: str) -> Result:
    return Result("run", Verdict.UNKNOWN, message, cause=Cause.UNDETERMINED)
