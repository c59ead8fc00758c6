"""Bandwidth and latency: what perftest measured passes when it is no worse than the plan's limit."""

from collections.abc import Hashable
from typing import Literal

from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.checks.scenario import Scenario
from rdmacheck.checks.unfinished import interruption
from rdmacheck.evidence.run import Count, Job, Pair
from rdmacheck.prediction import Flow, predict
from rdmacheck.results import Result, Verdict
from rdmacheck.results.facts import Between, pairs_covered
from rdmacheck.results.folding import Foldable
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.topology.planner import Planner, PortPair, job_settings, traffic_seconds

Measure = Literal["bandwidth", "latency"]
_SIZES = {"bandwidth": 65536, "latency": 8}
_WORDING = {"bandwidth": "{:,g} Gb/s against a floor of {:,g}.", "latency": "{:,g} us against a ceiling of {:,g}."}


class PerftestJob(Job, tag="perftest", kw_only=True):
    ends: Pair
    measure: Measure
    limit: float
    size: int
    count: Count
    #: Where the server listens. 0 is any that is free.
    tcp_port: int = 0


class Measured(Foldable, frozen=True):
    measured: float | None
    limit: float

    def likeness(self, result: Result) -> Hashable:
        return self.limit

    def summarise(self, group: list[Result]) -> str:
        closest = min(group, key=lambda result: abs((result.require(Measured).measured or 0) - self.limit))
        return f"{pairs_covered(group)}: all meet the limit. The closest is {closest.message}"


class Perftest(Scenario[PerftestJob]):
    job_type = PerftestJob
    checks = ("bandwidth", "latency")
    is_retested = True

    def schedule(self, planner: Planner) -> None:
        floors = planner.plan.floors
        for pair in in_rounds(planner.pairs):
            if floors.bandwidth_gbps is not None:
                _add(planner, pair, "bandwidth", floors.bandwidth_gbps)
            if floors.latency_us is not None:
                _add(planner, pair, "latency", floors.latency_us)

    def cost(self, job: PerftestJob) -> Flow:
        """Its measured messages alone."""
        return predict("rc", "send", job.size, job.count, 4096, job.ip).total

    def describe(self, job: PerftestJob) -> str:
        return f"{job.ends[0].host} -> {job.ends[1].host} perftest {job.measure}"

    def check(self, case: Case, job: PerftestJob) -> list[Observation]:
        records = case.records_of(job)
        measured = records[0].measured if records[0] else None
        between = Between(job.ends[0].host, job.ends[1].host)
        conclusion = interruption(job.ends, records, readings=0) or _judge(job, measured)
        conclusion = conclusion.with_facts(between, Measured(measured, job.limit))
        return [case.observe(job.measure, f"{between} {job.measure}", conclusion, job.ends, job)]


def _add(planner: Planner, pair: PortPair, measure: Measure, limit: float) -> None:
    if pair[0].is_iwarp:
        planner.miss(measure, pair, "rdmacheck does not run perftest through rdma_cm, which iWARP needs")
    elif ip := planner.ip_version(measure, pair):
        size, count = _SIZES[measure], planner.plan.floors.iterations
        settings = job_settings(planner.plan, pair, traffic_seconds(size, count, 4096))
        if first_port := planner.plan.floors.tcp_port:
            # A host's rails are measured at the same time.
            settings["tcp_port"] = first_port + planner.rail_numbers[pair[1]]
        planner.add(PerftestJob(ip=ip, measure=measure, limit=limit, size=size, count=count, **settings))


def _judge(job: PerftestJob, measured: float | None) -> Conclusion:
    if not measured:
        return Conclusion(Verdict.UNKNOWN, "perftest gave no figure.")
    text = _WORDING[job.measure].format(measured, job.limit)
    is_met = {"bandwidth": measured >= job.limit, "latency": measured <= job.limit}
    if is_met[job.measure]:
        return Conclusion(Verdict.PASS, text)
    return Conclusion(Verdict.FAIL, text)


SCENARIO = Perftest()
