"""Find the jobs in which hosts can be reached, and Slurm's reason for each host that is in none."""

import contextlib
import queue
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from rdmacheck.engine.slurm import environment, queries
from rdmacheck.engine.slurm.queries import Cluster, SlurmError
from rdmacheck.engine.slurm.tied import TiedProcess
from rdmacheck.support import hostlist

JOB_NAME = "rdmacheck"

#: For the epilog of a job that has just ended, which may well be our own last one.
_COMPLETING_SECONDS = 20
#: Slurm grants most jobs that it calls pending within this time.
_QUIET_SECONDS = 3
_POLL_SECONDS = 10
#: For salloc to hand its job back. A signal that comes in the middle of that can leave the job running.
_ENDING_SECONDS = 15
_NO_SUCH_NODE = "shows no node of this name"
_PENDING = re.compile(r"salloc: Pending job allocation (\d+)")
_GRANTED = re.compile(r"rdmacheck-granted (\d+) (\S+)")
#: The job lasts until its standard input closes.
_HOLD = ("/bin/sh", "-c", 'echo "rdmacheck-granted $SLURM_JOB_ID $SLURM_JOB_NODELIST"; read line; true')

Notify = Callable[[str], None]


class _RefusedError(SlurmError):
    """The job was never queued, so another partition may take it."""


@dataclass(frozen=True)
class Job:
    id: str
    #: The number of one part of a heterogeneous job.
    part: str | None = None

    @property
    def srun_options(self) -> list[str]:
        return [f"--jobid={self.id}", *([f"--het-group={self.part}"] if self.part else [])]


@dataclass
class Placement:
    #: The hosts to reach in each job.
    jobs: dict[Job, list[str]] = field(default_factory=dict)
    #: Why each other host cannot be reached.
    refusals: dict[str, str] = field(default_factory=dict)


def in_own_job(own: str, hosts: Sequence[str]) -> Placement:
    cluster = queries.cluster(hidden=True)
    ids = {Job(own, part): its_id for part, its_id in environment.own_job_parts().items()} or {Job(own): own}
    job_of = {node: job for job, its_id in ids.items() for node in queries.nodes_of_job(its_id)}
    placement = Placement()
    for host in hosts:
        node = cluster.nodes.get(host)
        if host not in job_of:
            state = f"has it as {node}" if node else _NO_SUCH_NODE
            placement.refusals[host] = f"it is not in job {own}, and Slurm {state}"
        elif node and not node.is_responding:
            placement.refusals[host] = f"Slurm has it as {node}"
        else:
            placement.jobs.setdefault(job_of[host], []).append(host)
    return placement


def in_new_jobs(hosts: Sequence[str], notify: Notify, lifetime: contextlib.ExitStack) -> Placement:
    """One job for each partition that is needed. They end with `lifetime`."""
    named, seconds = environment.job_setting("PARTITION"), environment.queue_seconds()
    cluster = _after_epilogs(hosts, notify, hidden=bool(named))
    partitions = _partitions_to_try(cluster, hosts, named)
    refusals = {host: why for host in hosts if (why := _why_not(host, cluster, partitions))}
    placement, left = Placement(refusals=refusals), set(hosts) - refusals.keys()
    for partition in partitions:
        if not (asked := left & cluster.partitions[partition]):
            continue
        try:
            job, granted = _allocate(partition, asked, cluster.partitions[partition] - asked, seconds, notify, lifetime)
        except SlurmError as error:
            refusals |= dict.fromkeys(asked, str(error))
            if isinstance(error, _RefusedError):
                continue
        else:
            placement.jobs[Job(job)] = taken = [host for host in granted if host in asked]
            refusals |= {host: f"Slurm has it as {cluster.nodes[host]}, and left it out of job {job}" for host in asked}
            for host in taken:
                del refusals[host]
        left -= asked
    return placement


def _after_epilogs(hosts: Sequence[str], notify: Notify, *, hidden: bool) -> Cluster:
    started, pause, has_said = time.monotonic(), 0.1, False
    while True:
        cluster = queries.cluster(hidden=hidden)
        completing = [host for host in hosts if host in cluster.nodes and cluster.nodes[host].is_completing]
        waited = time.monotonic() - started
        if not completing or waited > _COMPLETING_SECONDS:
            return cluster
        if waited > _QUIET_SECONDS and not has_said:
            notify(f"Waiting up to {_COMPLETING_SECONDS} s for Slurm to end a job on {hostlist.fold(completing)}")
            has_said = True
        time.sleep(pause)
        pause = min(2 * pause, _QUIET_SECONDS)


def _partitions_to_try(cluster: Cluster, hosts: Sequence[str], named: str | None) -> list[str]:
    usable = [name for name in cluster.partitions if name not in cluster.closed_partitions]
    if named:
        return [name for name in named.split(",") if name in usable]
    return sorted(
        usable, key=lambda name: (name != cluster.default_partition, -len(cluster.partitions[name] & {*hosts}))
    )


def _why_not(host: str, cluster: Cluster, partitions: Collection[str]) -> str | None:
    """A busy node is never asked for, so that no job is preempted on our account."""
    node = cluster.nodes.get(host)
    if node is None:
        return f"Slurm {_NO_SUCH_NODE}"
    if not node.can_take_a_job(with_reservation=bool(environment.job_setting("RESERVATION"))):
        return f"Slurm has it as {node}"
    if not any(name in partitions for name in node.partitions):
        own = ", ".join(f"{name} ({cluster.closed_partitions.get(name, 'not asked for')})" for name in node.partitions)
        return f"Slurm has it only in the partition {own}"
    return None


def _allocate(
    partition: str, asked: set[str], others: set[str], seconds: int, notify: Notify, lifetime: contextlib.ExitStack
) -> tuple[str, list[str]]:
    """A list of nodes would wait for the last of them. Given the others to avoid, Slurm grants those that it can."""
    command = ["salloc", f"--job-name={JOB_NAME}", f"--partition={partition}", "--no-kill", "--no-bell"]
    # With any count of tasks, Slurm would take the least number of nodes.
    command.append(f"--nodes=1-{len(asked)}")
    if others:
        command.append(f"--exclude={hostlist.fold(others, suffixes=False)}")
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    salloc = TiedProcess(
        [*command, *_HOLD], environment.for_salloc(), lines.put, grace=_ENDING_SECONDS, last_words=_ENDING_SECONDS
    )
    lifetime.callback(salloc.close)
    try:
        return _wait_in_queue(lines, hostlist.fold(asked), seconds, notify)
    except BaseException:
        # While it queues, only a signal makes it withdraw the job.
        salloc.close(is_stuck=True)
        raise


def _wait_in_queue(
    lines: "queue.SimpleQueue[str | None]", nodes: str, seconds: int, notify: Notify
) -> tuple[str, list[str]]:
    deadline, patience = time.monotonic() + seconds, _QUIET_SECONDS
    job, reason = None, "salloc has not answered"
    said: list[str] = []
    while (left := deadline - time.monotonic()) > 0:
        try:
            line = lines.get(timeout=min(left, patience))
        except queue.Empty:
            patience = _POLL_SECONDS
            reason = f"job {job} is pending: {queries.why_job_waits(job)}" if job else reason
            if (left := deadline - time.monotonic()) > 0:
                notify(f"Waiting {left:.0f} s more for Slurm to grant {nodes} ({reason})")
            continue
        if line is None:
            complaint = "; ".join(said[-2:]) or "salloc ended"
            raise (SlurmError if job else _RefusedError)(f"Slurm refused a job: {complaint}")
        if granted := _GRANTED.fullmatch(line):
            return granted[1], queries.expand(granted[2])
        if pending := _PENDING.match(line):
            job = pending[1]
        elif "error" in line:
            said.append(queries.without_prefix(line))
        else:
            reason = queries.without_prefix(line)
    raise SlurmError(f"Slurm did not grant it within {seconds} s ({reason}); SLURM_IMMEDIATE sets that time")
