"""What the steps of a validation leave for each other, beside the evidence: its secrets, and each host's agent."""

import contextlib
import shutil
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from rdmacheck.engine.fleet import NodeError, UnreachableError
from rdmacheck.engine.waiting import in_short
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import HostEvidence, HostProblem
from rdmacheck.evidence.store import RunFolder
from rdmacheck.validation.agents import Agent, Share

#: Its jobs did not reach it; a peer gave its agent up; its agent has confirmed that it stopped.
Mark = Literal["unscheduled", "silent", "stopped"]


class Shared(msgspec.Struct):
    run: str
    token: str
    owner: str
    idle_timeout: float


class _Hosts(msgspec.Struct):
    hosts: dict[str, msgspec.Raw]


class SessionFolder(RunFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.shared_file = path / "session.json"

    @property
    def shared(self) -> Shared:
        return self.read(self.shared_file, Shared)

    def make(self) -> None:
        path = self.path
        try:
            path.mkdir(parents=True, exist_ok=True)
            # Evidence left by another run would be taken for this one's.
            if any(path.iterdir()):
                raise InputError(f"{path}: a run needs an empty folder for its evidence")
            # The folder holds the run's token.
            path.chmod(0o700)
        except OSError as error:
            raise InputError(f"{path}: cannot keep evidence there: {error.strerror}") from error

    @contextlib.contextmanager
    def changing_evidence(self, host: str) -> Iterator[HostEvidence]:
        """The host's evidence, saved afterwards with whatever went wrong."""
        evidence = self.evidence_of(host)
        try:
            yield evidence
        except UnreachableError as error:
            evidence.problem = HostProblem("unreachable", str(error))
        except NodeError as error:
            evidence.problem = evidence.problem or HostProblem("error", str(error))
        self.write(self.host_file(host, "evidence"), evidence)

    def agents(self, hosts: Iterable[str]) -> dict[str, Agent]:
        paths = {host: self.host_file(host, "agent") for host in hosts}
        return {host: self.read(path, Agent) for host, path in paths.items() if path.exists()}

    def save_agent(self, host: str, agent: Agent) -> None:
        self.write(self.host_file(host, "agent"), agent)

    def share_of(self, host: str) -> Share | None:
        """The one that is waiting to be submitted."""
        path = self._share_file(host)
        return self.read(path, Share) if path.exists() else None

    def save_share(self, share: Share) -> None:
        self.write(self._share_file(share.host), share)

    def remove_share(self, host: str) -> None:
        self._share_file(host).unlink(missing_ok=True)

    def _share_file(self, host: str) -> Path:
        """Gzipped, since the shares of 10,000 hosts would put 2 GB in the temporary folder."""
        return self.host_file(host, "share").with_suffix(".json.gz")

    def mark(self, host: str, mark: Mark) -> None:
        self.write(self.host_file(host, mark), True)

    def is_marked(self, host: str, mark: Mark) -> bool:
        return self.host_file(host, mark).exists()

    def still_running(self) -> str | None:
        """What the user must be told, where an agent has not confirmed that it stopped."""
        hosts = self.read(self.run_file, _Hosts).hosts
        unstopped = [host for host in hosts if not self.is_marked(host, "stopped")]
        agents = self.agents(unstopped)
        # An agent that was just starting is on no record.
        running = [host for host in unstopped if host in agents or not self.evidence_of(host).problem]
        if not running:
            return None
        if_idle = time.time() + self.shared.idle_timeout
        ends = [agents[host].gives_up_at if host in agents else if_idle for host in running]
        until = datetime.fromtimestamp(max(ends)).astimezone()
        return (
            f"Agents may still be running on {in_short(running)}. "
            f"By {until:%H:%M:%S %Z} they stop sending, and undo their rules and settings."
        )

    def may_have_agent(self, host: str) -> bool:
        if self.is_marked(host, "stopped"):
            return False
        problem = self.evidence_of(host).problem
        # With no problem and no agent on record, the run was interrupted while this host's agent was starting.
        return problem is None or (problem.kind != "unreachable" and bool(self.agents([host])))

    def discard(self) -> None:
        """Remove what the steps wrote, and the folder too if nothing else is in it."""
        shutil.rmtree(self.path / "hosts", ignore_errors=True)
        for path in (self.run_file, self.shared_file):
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.path.rmdir()
