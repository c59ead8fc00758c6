"""Byte accounting: hold one transfer against the prediction, the sender's counters and the receiver's."""

from dataclasses import replace

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import shows_dead_path
from rdmacheck.checks.case import Case, Observation, Reach
from rdmacheck.checks.scenario import Scenario
from rdmacheck.checks.unfinished import interruption
from rdmacheck.evidence.run import Record
from rdmacheck.prediction import Flow
from rdmacheck.results import Verdict
from rdmacheck.results.facts import Between
from rdmacheck.scenarios.transfer.facts import Sent
from rdmacheck.scenarios.transfer.job import TransferJob
from rdmacheck.scenarios.transfer.rule import judge
from rdmacheck.scenarios.transfer.schedule import schedule_transfers
from rdmacheck.scenarios.transfer.witnesses import Transfer
from rdmacheck.topology.planner import Planner

#: A path MTU up to this fits an ordinary Ethernet frame.
_SMALL_PACKET_BYTES = 1024
#: Fewer unreliable messages than this may all be lost by chance.
_TELLING_COUNT = 8


class Transfers(Scenario[TransferJob]):
    job_type = TransferJob
    checks = ("accounting",)
    is_retested = True
    has_timers = True

    def schedule(self, planner: Planner) -> None:
        schedule_transfers(planner)

    def cost(self, job: TransferJob) -> Flow:
        return job.prediction.total

    def describe(self, job: TransferJob) -> str:
        return f"{job.title} over IPv{job.ip}, MTU {job.mtu}, {job.ends[0].device} to {job.ends[1].device}"

    def check(self, case: Case, job: TransferJob) -> list[Observation]:
        requester, responder = job.ends
        records = case.records_of(job)
        conclusion = interruption(job.ends, records, readings=2)
        if conclusion is None:
            ports = [case.ports[requester], case.ports[responder]]
            transfer = Transfer(job, ports, list(filter(None, records)), case.lead_ins)
            conclusion = judge(transfer, Verdict(case.demands.recovered_loss))
        conclusion = conclusion.with_facts(Between(requester.host, responder.host), Sent(job.workload))
        title = f"{job.title} over IPv{job.ip}"
        if requester in case.ports and case.ports[requester].is_infiniband:
            title = job.title
        observation = case.observe("accounting", title, conclusion, job.ends, job)
        return [replace(observation, reach=_reach(job, records, conclusion.verdict))]

    def has_timed_out(self, job: TransferJob, records: list[Record]) -> bool:
        if errors := [status for record in records for status in record.errors]:
            return shows_dead_path(errors)
        return sum(record.verified for record in records) < job.count

    def within_mtu(self, job: TransferJob, mtu: int) -> TransferJob:
        if job.mtu <= mtu:
            return job
        size = min(job.size, mtu) if job.transport == "ud" else job.size
        return msgspec.structs.replace(job, mtu=mtu, size=size)


def _reach(job: TransferJob, records: list[Record | None], verdict: Verdict) -> Reach:
    requester, responder = records
    if requester and job.transport == "rc":
        made_a_round_trip = requester.completed > 0 and not job.is_loopback
        moved_nothing = requester.completed == 0 and shows_dead_path(requester.errors)
    else:
        made_a_round_trip = False
        moved_nothing = responder is not None and responder.verified == 0 and job.count >= _TELLING_COUNT
    return Reach(
        made_a_round_trip,
        moved_nothing and verdict is Verdict.FAIL,
        has_large_packets=min(job.mtu, job.size) > _SMALL_PACKET_BYTES,
        plain_udp_crossed=all(record and record.plain_udp for record in records),
    )


SCENARIO = Transfers()
