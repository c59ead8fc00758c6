"""Bandwidth and latency: what perftest measured passes when it is no worse than the plan's limit."""

from rdmacheck.checks.case import Case, Conclusion, Observation, interruption
from rdmacheck.evidence.run import PerftestJob
from rdmacheck.results import Verdict


def check_floor(case: Case, job: PerftestJob) -> list[Observation]:
    records = case.records_of(job)
    measured = records[0].measured if records[0] else None
    conclusion = interruption(job.ends, records, readings=0) or _judge(job, measured)
    conclusion.details |= {"from": job.ends[0].host, "to": job.ends[1].host, "measured": measured, "limit": job.limit}
    title = f"{job.ends[0].host} -> {job.ends[1].host} {job.measure}"
    return [case.observe(job.measure, title, conclusion, job.ends, job)]


def _judge(job: PerftestJob, measured: float | None) -> Conclusion:
    if not measured:
        return Conclusion(Verdict.UNKNOWN, "perftest gave no figure.")
    if job.measure == "bandwidth":
        is_met, text = measured >= job.limit, f"{measured:,g} Gb/s against a floor of {job.limit:,g}."
    else:
        is_met, text = measured <= job.limit, f"{measured:,g} us against a ceiling of {job.limit:,g}."
    return Conclusion(Verdict.PASS if is_met else Verdict.FAIL, text)
