"""Nodes of a Slurm cluster as a fleet."""

import concurrent.futures
import contextlib
import functools
import ipaddress
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from rdmacheck.engine.bundle import build_script, read_answer
from rdmacheck.engine.fleet import NodeError, NodeFunction, Reply, Requests
from rdmacheck.engine.node_set_fleet import NodeSetFleet, allow_connections
from rdmacheck.engine.slurm import environment, jobs, queries, step
from rdmacheck.engine.slurm.switchboard import Switchboard
from rdmacheck.engine.target import DEFAULT_FORKS, Event, Target
from rdmacheck.errors import RdmacheckError

_PROGRAMS = ("srun", "salloc", "sinfo", "squeue", "scontrol")


class SlurmFleet(NodeSetFleet):
    """Holds its nodes from when it is made until it is closed, with `keep_open` or without.

    No error is an UnreachableError, which would convict the host. Slurm may keep a healthy one from us at any time:
    it can cancel, preempt or suspend the job.
    """

    def __init__(
        self, target: Target, on_event: Callable[[Event], None] | None = None, *, keep_open: bool = True
    ) -> None:
        super().__init__(target, on_event)
        _require_slurm()
        self._failures: dict[str, NodeError] = {}
        self._lifetime = contextlib.ExitStack()
        self._board: Switchboard | None = None
        allow_connections(len(self.hosts))
        try:
            self._start(target.forks or DEFAULT_FORKS)
        except queries.SlurmError as error:
            self._failures = dict.fromkeys(self.hosts, NodeError(str(error)))
        except BaseException:
            self.close()
            raise

    def _start(self, fanout: int) -> None:
        self._board = board = Switchboard(queries.srun_ports(), fanout)
        if own := environment.own_job():
            self._launch(jobs.in_own_job(own, self.hosts), board)
            return
        self._launch(jobs.in_new_jobs(self.hosts, self._notify, self._lifetime), board)
        # A prolog that fails on one node drains it, and ends the job on all.
        blamed = {host: why for host, why in self._failures.items() if not isinstance(why, step.StepEndedError)}
        if len(blamed) < len(self._failures):
            self._lifetime.close()
            self._failures = blamed
            others = [host for host in self.hosts if host not in blamed]
            self._launch(jobs.in_new_jobs(others, self._notify, self._lifetime), board)

    def _launch(self, placement: jobs.Placement, board: Switchboard) -> None:
        self._failures |= {host: NodeError(why) for host, why in placement.refusals.items()}
        for job, hosts in placement.jobs.items():
            self._failures |= step.launch(job, hosts, self._python, board, self._notify, self._lifetime)

    def variable(self, host: str, name: str) -> Any:
        if name == "rdmacheck_management_address":
            return self._address_of(host)
        return super().variable(host, name)

    def _address_of(self, host: str) -> str | None:
        """As with ssh, an agent listens on the network by which it is controlled, unless that is the loopback."""
        address = self._board.address_of(host) if self._board else None
        with contextlib.suppress(ValueError):
            if not ipaddress.ip_address(address or "").is_loopback:
                return address
        return None

    def _replies(self, function: NodeFunction, requests: Requests, seconds: float) -> Iterator[Reply]:
        calls = {}
        try:
            for host, arguments in requests.items():
                if self._board and host not in self._failures:
                    script = functools.partial(build_script, function.entry, arguments, bytecode=True)
                    calls[self._board.call(host, script, seconds)] = host
            yield from (Reply(host, error=self._failures[host]) for host in requests if host in self._failures)
            for call in concurrent.futures.as_completed(calls):
                yield _reply(calls.pop(call), call)
        finally:
            for call in calls:
                call.cancel()

    def close(self) -> None:
        """The tasks end with their connections, each srun with its tasks, and only then its job."""
        try:
            self._lifetime.close()
        finally:
            if self._board:
                self._board.close()


def _require_slurm() -> None:
    for program in _PROGRAMS:
        if not shutil.which(program):
            raise RdmacheckError(f"--via slurm needs Slurm's program {program}, which is not in PATH")


def _reply(host: str, call: concurrent.futures.Future[str]) -> Reply:
    try:
        return Reply(host, read_answer(call.result(), ""))
    except NodeError as error:
        return Reply(host, error=error)
