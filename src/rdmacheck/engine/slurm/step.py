"""Start the task on each of some nodes of a job, with one srun."""

import contextlib
import queue
import re
import time
from collections.abc import Collection
from importlib import resources

from rdmacheck.engine.bundle import PYTHON_FLAGS
from rdmacheck.engine.fleet import NodeError
from rdmacheck.engine.slurm import environment
from rdmacheck.engine.slurm.jobs import JOB_NAME, Job, Notify
from rdmacheck.engine.slurm.queries import without_prefix
from rdmacheck.engine.slurm.switchboard import Switchboard
from rdmacheck.engine.slurm.tied import TiedProcess
from rdmacheck.engine.variables import PYTHON
from rdmacheck.support import hostlist

#: A prolog runs within this time. Slurm by default gives a silent slurmd up sooner.
LAUNCH_SECONDS = 45

_QUIET_SECONDS = 10
#: Longer than a task waits for its agent.
_END_SECONDS = 7
_OPTIONS = (
    f"--job-name={JOB_NAME}",
    "--ntasks-per-node=1",
    # Take nothing from the user's own steps, and wait for none of them.
    "--overlap",
    "--mem=0",
    "--gres=none",
    "--mpi=none",
    # One node's end is not the others'.
    "--no-kill",
    "--kill-on-bad-exit=0",
    "--wait=0",
    # A login node's limit on locked memory is too low for RDMA.
    "--propagate=NONE",
    "--export=ALL",
    "--chdir=/",
    "--input=none",
)
#: It holds the passwords, for which a command line is no place.
_CODE = "RDMACHECK_TASK"
#: Each node names itself, in a line so short that Slurm never splits it. A job's checkpoint signals are not for us.
_SHELL = f"""
trap '' USR1 USR2
said=$("$0" {PYTHON_FLAGS} -c 'import os; exec(eval(os.environ.pop("{_CODE}")))' 2>&1)
printf 'rdmacheck-ended %s %s %.500s\\n' "$SLURMD_NODENAME" $? "$(printf '%s\\n' "$said" | tail -n 1)"
"""
_ENDED = re.compile(r"rdmacheck-ended (?P<host>\S+) (?P<status>\d+) (?P<said>.*)")
_NOT_LAUNCHED = re.compile(r"Task launch for \S+ failed on node (?P<host>\S+): (?P<said>.*)")
_ABORTED = "Application launch failed"
_NOT_FOUND = "127"


class StepEndedError(NodeError):
    """The step or its job ended for a reason that Slurm lays on no node, or on another."""


def launch(
    job: Job, hosts: Collection[str], python: str, board: Switchboard, notify: Notify, lifetime: contextlib.ExitStack
) -> dict[str, NodeError]:
    """Returns why each host that did not connect did not.

    Slurm ends a whole step if one node fails to launch it, so the others then get a step without that node.
    """
    failures: dict[str, NodeError] = {}
    while left := set(hosts) - failures.keys():
        step = _Step(job, left, python, board)
        lifetime.callback(step.close)
        is_sound = step.wait(notify)
        failures |= step.failures
        if is_sound:
            break
        step.release()
    return failures


class _Step:
    def __init__(self, job: Job, hosts: set[str], python: str, board: Switchboard) -> None:
        self.failures: dict[str, NodeError] = {}
        self._missing = set(hosts)
        self._is_refused = False
        self._complaints: list[str] = []
        #: Whether it is a host that has connected or a line from srun, and its text.
        self._news: queue.SimpleQueue[tuple[bool, str | None]] = queue.SimpleQueue()
        self._board = board
        self._invitation = board.invite(hosts, lambda host: self._news.put((True, host)))
        source = resources.files(__package__).joinpath("task.py").read_text(encoding="utf-8")
        code = f"{source}\nmain({board.port}, {self._invitation.knock!r}, {self._invitation.welcome!r})"
        where = (
            f"--nodelist={hostlist.fold(hosts, suffixes=False)}",
            f"--nodes={len(hosts)}",
            f"--ntasks={len(hosts)}",
        )
        self._srun = TiedProcess(
            ["srun", *job.srun_options, *where, *_OPTIONS, "/bin/sh", "-c", _SHELL, python],
            environment.for_commands() | {_CODE: ascii(code)},
            lambda line: self._news.put((False, line)),
            grace=_END_SECONDS,
        )

    def wait(self, notify: Notify) -> bool:
        """Until each host has connected or failed. False if the step cannot last; at least one host has then failed."""
        deadline = time.monotonic() + LAUNCH_SECONDS
        while self._missing:
            try:
                is_arrival, text = self._news.get(timeout=min(_QUIET_SECONDS, max(0.0, deadline - time.monotonic())))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return self._give_up(NodeError, f"Slurm started no task on it within {LAUNCH_SECONDS} s")
                notify(f"Waiting for Slurm to start a task on {hostlist.fold(self._missing)}")
                continue
            if is_arrival:
                self._missing.discard(str(text))
            elif text is None or _ABORTED in text:
                if self._is_refused:
                    return False
                return self._give_up(StepEndedError, "Slurm's srun ended")
            else:
                self._read(text)
        return True

    def release(self) -> None:
        self._board.dismiss(self._invitation)
        self._srun.release()

    def close(self) -> None:
        self.release()
        self._srun.close(is_stuck=self._board.has_silent_task(self._invitation))

    def _read(self, line: str) -> None:
        if refused := _NOT_LAUNCHED.search(line):
            # It stays missing, since the step is about to be ended.
            self._is_refused = True
            self.failures[refused["host"]] = NodeError(f"Slurm could not start a task on it: {refused['said']}")
        elif (ended := _ENDED.match(line)) and ended["host"] in self._missing:
            self._missing.remove(ended["host"])
            said = ended["said"] or f"its Python ended with status {ended['status']}"
            advice = f"; name its Python with -e {PYTHON}=PATH" if ended["status"] == _NOT_FOUND else ""
            self.failures[ended["host"]] = NodeError(said + advice)
        elif line.startswith("srun: "):
            self._complaints.append(line)

    def _give_up(self, kind: type[NodeError], what: str) -> bool:
        errors = [line for line in self._complaints if "error: " in line]
        error = kind(": ".join([what, *map(without_prefix, errors[:1] or self._complaints[-1:])]))
        self.failures = dict.fromkeys(self._missing, error) | self.failures
        return False
