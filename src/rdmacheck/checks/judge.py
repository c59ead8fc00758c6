"""Judge a run."""

from dataclasses import dataclass

from rdmacheck.checks.accounting import check_transfer
from rdmacheck.checks.case import Case, Cause, Conclusion, Observation, named
from rdmacheck.checks.diagnosis import diagnose
from rdmacheck.checks.floors import check_floor
from rdmacheck.checks.health import check_health
from rdmacheck.checks.multicast import check_multicast
from rdmacheck.checks.pma import check_pma
from rdmacheck.evidence.run import Job, MulticastJob, Omission, PmaJob, Run, TransferJob
from rdmacheck.results import Result, Verdict, overall, worst_first

#: A pass from anything else is no proof that traffic moved.
_TRAFFIC_CHECKS = ("accounting", "multicast", "pma", "bandwidth", "latency")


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
    case = Case(run)
    observations = observe(case)
    results = diagnose(case, observations)
    checked = [result for result in results if result.check in _TRAFFIC_CHECKS and result.verdict is not Verdict.SKIP]
    if run.finished is None:
        results.insert(0, _unknown("The run was interrupted; these are the results so far."))
    elif not checked and overall(results) is not Verdict.FAIL and not any(each.is_bad for each in observations):
        results.insert(0, _unknown("No traffic was checked: the plan asks for nothing that these ports can do."))
    return Judgement(worst_first(results), observations)


def observe(case: Case) -> list[Observation]:
    observations = check_health(case)
    for job in case.run.jobs:
        observations += _check_job(case, job)
    return observations + [_omitted(case, omission) for omission in case.run.omissions]


def _check_job(case: Case, job: Job) -> list[Observation]:
    if isinstance(job, TransferJob):
        return check_transfer(case, job)
    if isinstance(job, MulticastJob):
        return check_multicast(case, job)
    return check_pma(case, job) if isinstance(job, PmaJob) else check_floor(case, job)


def _omitted(case: Case, omission: Omission) -> Observation:
    conclusion = Conclusion(Verdict.SKIP if omission.excused else Verdict.UNKNOWN, f"{omission.reason}.")
    conclusion.details = {"omitted": omission.reason, "hosts": list(dict.fromkeys(end.host for end in omission.ends))}
    return case.observe(omission.check, named(omission.ends), conclusion, omission.ends)


def _unknown(message: str) -> Result:
    return Result("run", Verdict.UNKNOWN, message, cause=Cause.UNDETERMINED.value)
