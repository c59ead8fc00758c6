"""A starved node is not a faulty node: a software device answers nobody while its host is not being run."""

from dataclasses import replace

from rdmacheck.checks.case import Case, Conclusion, Doubt, Observation
from rdmacheck.checks.scenario import scenario_of
from rdmacheck.checks.unfinished import Unfinished
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import Job
from rdmacheck.results import Cause, Verdict


def allow_for_stillness(case: Case, job: Job, observation: Observation) -> Observation:
    """A job that went unanswered while an end stood still warns, blames nobody, and is repeated once."""
    result = observation.result
    if not observation.is_bad or result.fact(Unfinished) or not _is_of_silence(case, job, result.cause):
        return observation
    if any(record and (record.damaged or record.duplicates) for record in case.records_of(job)):
        return observation
    still = _stillest_end(case, job)
    if still is None:
        return observation
    seconds, end = still
    text = f"{end} stood still for {seconds:g} s, as on a starved host, which can account for this: {result.message}"
    if job.is_second_try:
        conclusion = Conclusion(Verdict.UNKNOWN, text)
    else:
        conclusion = Conclusion(Verdict.WARN, f"{text} It was repeated.", Cause.UNDETERMINED, doubt=Doubt(job, False))
    excused = case.observe(result.check, "", conclusion, job.ends, job)
    return replace(excused, result=replace(excused.result, place=None))


def _is_of_silence(case: Case, job: Job, cause: Cause | None) -> bool:
    """Wrong bytes and wrong counts have no such excuse, even where their cause is not known."""
    if cause is Cause.UNDETERMINED:
        return scenario_of(job).has_timed_out(job, list(filter(None, case.records_of(job))))
    return cause is Cause.LOSS


def _stillest_end(case: Case, job: Job) -> tuple[float, PortId] | None:
    still = [
        (record.stood_still, end)
        for end, record in zip(job.ends, case.records_of(job), strict=True)
        if record and record.stood_still and case.ports[end].is_software
    ]
    return max(still, key=lambda each: each[0], default=None)
