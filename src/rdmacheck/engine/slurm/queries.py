"""What Slurm says of its nodes and jobs."""

import re
import subprocess
from dataclasses import dataclass, field

from rdmacheck.engine.local import ask
from rdmacheck.engine.slurm import environment
from rdmacheck.errors import RdmacheckError
from rdmacheck.support import hostlist

_ANSWER_SECONDS = 30
_STATE = re.compile(r"([a-z_]*)(.*)")
#: The marks after a state that keep a job from starting at once. We power up no node just to look at it.
_MARKS = {"*": "not responding", "~": "powered down", "#": "powering up", "%": "powering down", "^": "rebooting"}
_FREE = ("idle", "mixed", "planned")
_RESERVED = ("reserved", "maint")
_PREFIX = re.compile(r"^(?:(?:s\w+|error|fatal): )+")


class SlurmError(RdmacheckError):
    """Slurm refused, or did not answer."""


@dataclass
class Node:
    state: str
    marks: str
    #: The administrator's, for a node that is down or drained.
    reason: str
    partitions: list[str] = field(default_factory=list)

    @property
    def is_responding(self) -> bool:
        return "*" not in self.marks

    @property
    def is_completing(self) -> bool:
        return self.state == "completing" and self.is_responding

    def can_take_a_job(self, *, with_reservation: bool) -> bool:
        is_free = self.state in _FREE or (with_reservation and self.state in _RESERVED)
        return is_free and _MARKS.keys().isdisjoint(self.marks)

    def __str__(self) -> str:
        words = " and ".join([self.state, *(_MARKS[mark] for mark in self.marks if mark in _MARKS)])
        return f"{words} ({self.reason})" if self.reason else words


@dataclass
class Cluster:
    nodes: dict[str, Node] = field(default_factory=dict)
    #: The names of each partition's nodes.
    partitions: dict[str, set[str]] = field(default_factory=dict)
    default_partition: str | None = None
    #: Those that start no job, each with its state.
    closed_partitions: dict[str, str] = field(default_factory=dict)


def cluster(*, hidden: bool) -> Cluster:
    """`hidden` adds the partitions that are hidden from this user, or closed to their groups."""
    return parse_cluster(_ask("sinfo", "--noheader", "--Node", "--format=%N|%P|%a|%T|%E", *["--all"] * hidden))


def parse_cluster(text: str) -> Cluster:
    found = Cluster()
    for line in text.split("\n"):
        if line.count("|") < 4:
            continue
        name, starred, availability, state, reason = line.split("|", 4)
        partition = starred.removesuffix("*")
        _, word, marks, _ = _STATE.split(state, 1)
        node = found.nodes.setdefault(name, Node(word, marks, "" if reason == "none" else reason))
        node.partitions.append(partition)
        found.partitions.setdefault(partition, set()).add(name)
        if partition != starred:
            found.default_partition = partition
        if availability != "up":
            found.closed_partitions[partition] = availability
    return found


def nodes_of_job(job: str) -> list[str]:
    """Those that it has now: a job can shrink, and can outlive a node."""
    nodes = expand(_of_job(job, "%N", "--states=RUNNING,CONFIGURING"))
    if not nodes:
        raise SlurmError(f"Slurm's job {job} is not running")
    return nodes


def why_job_waits(job: str) -> str:
    return _of_job(job, "%r")


def srun_ports() -> range:
    """The site's firewall lets nodes connect to these. Empty if it names none."""
    match = re.search(r"^SrunPortRange\s*= ([1-9]\d*)-(\d+)", _ask("scontrol", "show", "config"), re.MULTILINE)
    return range(int(match[1]), int(match[2]) + 1) if match else range(0)


def expand(folded: str) -> list[str]:
    try:
        return hostlist.expand(folded)
    except ValueError as error:
        raise SlurmError(f"Slurm's list of nodes cannot be read: {error}") from None


def without_prefix(complaint: str) -> str:
    """Without the program's name and `error: `."""
    return _PREFIX.sub("", complaint.strip())[:500]


def _of_job(job: str, fields: str, *options: str) -> str:
    """A heterogeneous job has a line for each part, and an array's first job stands for all its tasks."""
    lines = _ask("squeue", "--noheader", f"--jobs={job}", f"--format=%A|{fields}", *options).splitlines()
    return next((line.partition("|")[2] for line in lines if line.startswith(f"{job}|")), "")


def _ask(*command: str) -> str:
    try:
        done = ask(command, _ANSWER_SECONDS, environment=environment.for_commands())
    except subprocess.TimeoutExpired:
        raise SlurmError(f"Slurm's {command[0]} gave no answer within {_ANSWER_SECONDS} s") from None
    if done.returncode:
        said = (done.stderr.strip() or f"status {done.returncode}").splitlines()[-1]
        raise SlurmError(f"Slurm's {command[0]} failed: {without_prefix(said)}")
    return done.stdout
