"""Say what a run would send."""

from typing import Any

import msgspec

from rdmacheck.checks.accounting import describe_transfer
from rdmacheck.checks.case import Case, named
from rdmacheck.checks.health import check_health
from rdmacheck.evidence.run import Job, MulticastJob, PmaJob, Run, TransferJob
from rdmacheck.prediction import Flow, predict
from rdmacheck.results import RESULTS_FORMAT
from rdmacheck.support.text import counted, printable

_PMA_GETS, _MAD_BYTES = 3, 256


def _volume(job: Job) -> Flow:
    """Both directions together. For perftest, its measured messages alone."""
    if isinstance(job, TransferJob):
        prediction = predict(job.transport, job.op, job.size, job.count, job.mtu, job.ip)
    elif isinstance(job, MulticastJob):
        messages = job.count * len(job.phases) + len(job.ends) * job.roll_call
        prediction = predict("ud", "send", job.size, messages, 4096, job.ip)
    elif isinstance(job, PmaJob):
        prediction = predict("ud", "send", _MAD_BYTES, 2 * _PMA_GETS, 4096, job.ip)
    else:
        prediction = predict("rc", "send", job.size, job.count, 4096, job.ip)
    return prediction.requester + prediction.responder


def _describe(job: Job) -> str:
    if isinstance(job, TransferJob):
        return f"{describe_transfer(job)} over IPv{job.ip}, MTU {job.mtu}, {job.ends[0].device} to {job.ends[1].device}"
    if isinstance(job, MulticastJob):
        hosts = named(end.host for end in job.ends)
        roll_call = ", and a roll call" if job.roll_call else ""
        return f"{job.group} among {hosts}, {len(job.phases)} phases of {job.count:,} x {job.size:,} B{roll_call}"
    if isinstance(job, PmaJob):
        return f"{job.ends[0].host} asks the PMA of {job.ends[1]}"
    return f"{job.ends[0].host} -> {job.ends[1].host} perftest {job.measure}"


def left_out(run: Run) -> list[str]:
    problems = [each.result.message for each in check_health(Case(run))]
    omitted = (f"{each.check}: {named(each.ends)}{': ' if each.ends else ''}{each.reason}" for each in run.omissions)
    return [*problems, *omitted]


def describe_schedule(run: Run) -> list[str]:
    volumes = [_volume(job) for job in run.jobs]
    total = sum(volumes, Flow())
    lines = [
        f"{_describe(job)}: {volume.bytes:,} bytes in {counted(volume.packets, 'packet')}"
        for job, volume in zip(run.jobs, volumes, strict=True)
    ]
    lines += [f"Note: {note}" for note in left_out(run)]
    lines.append(f"{counted(len(run.jobs), 'job')} would send {total.bytes:,} bytes in {total.packets:,} packets.")
    return [printable(line) for line in lines]


def schedule_document(run: Run) -> dict[str, Any]:
    jobs = [
        {**msgspec.to_builtins(job), "packets": (volume := _volume(job)).packets, "bytes": volume.bytes}
        for job in run.jobs
    ]
    return {"format": RESULTS_FORMAT, "dry_run": True, "jobs": jobs, "notes": left_out(run)}
