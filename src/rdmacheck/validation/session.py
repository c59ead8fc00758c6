"""The steps of one validation, which Ansible and testinfra take in the same order.

    begin, start (each host), schedule, submit (each), collect (each),
    schedule_retests, submit (each), collect (each), stop (each), finish

Steps share nothing but the run's folder, so each can run in a process of its own. No host's step waits for another
host's step. A host that fails a step is left out of the rest, and the failure becomes evidence.
"""

import contextlib
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.agent.remote import seal
from rdmacheck.engine.bundle import NodeError, UnreachableError
from rdmacheck.errors import InputError
from rdmacheck.evidence.ports import ports_of
from rdmacheck.evidence.run import HostEvidence, HostProblem, Job, Link, PortSurvey, Record, Run
from rdmacheck.evidence.store import RunFolder
from rdmacheck.plan import Plan, parse_plan
from rdmacheck.support.inputs import suggestion
from rdmacheck.support.owner import has_ended
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import deadline_for, schedule

#: The function of `module_utils` behind each state of the `rdma_traffic` module.
ENTRIES = {
    "surveyed": "agent.process:survey",
    "started": "agent.process:start",
    "scheduled": "agent.remote:control",
    "collected": "agent.remote:control",
    "stopped": "agent.remote:control",
}
_COLLECT_SECONDS = 10
_PEER_TIMEOUT_SECONDS = 30

#: Runs one state of `rdma_traffic` on one host, or raises NodeError.
NodeCall = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True)
class HostSettings:
    devices: Sequence[str] = ()
    address: str | None = None
    tcp_port: int = 0

    @classmethod
    def from_variables(cls, variable: Callable[[str], Any]) -> "HostSettings":
        """`variable` gives an inventory variable's value, or None."""
        devices = variable("rdmacheck_devices") or ()
        names = devices.replace(",", " ").split() if isinstance(devices, str) else [str(name) for name in devices]
        port = str(variable("rdmacheck_agent_port") or 0)
        if not (port.isdecimal() and int(port) < 65536):
            raise InputError(f"rdmacheck_agent_port is '{port}'; it must be a TCP port, or 0 for any")
        return cls(names, variable("rdmacheck_management_address") or None, int(port))


class _Shared(msgspec.Struct):
    run: str
    token: str
    owner: str
    idle_timeout: float


class _Agent(msgspec.Struct):
    endpoint: tuple[str, int]
    pad: str
    #: The request that is waiting to be submitted, and when the work that was submitted must have ended.
    request: dict[str, Any] | None = None
    busy_until: float | None = None


class _Survey(msgspec.Struct):
    kernel: str
    ports: list[PortSurvey]


class _Progress(msgspec.Struct):
    done: bool
    records: list[Record]
    links: list[Link]
    kernel_complaints: list[str]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Session:
    def __init__(self, path: Path) -> None:
        self._folder = RunFolder(path)
        self._shared_file = path / "session.json"

    @property
    def has_begun(self) -> bool:
        return self._folder.run_file.exists()

    @property
    def _shared(self) -> _Shared:
        return self._folder.read(self._shared_file, _Shared)

    def begin(self, plan: Plan, hosts: Sequence[str], owner: str) -> None:
        for name in (name for workload in plan.workloads for name in (workload.source, workload.destination)):
            if name is not None and name not in hosts:
                raise InputError(f"'{name}' is not among the hosts of this run{suggestion(name, hosts)}")
        self._make_folder()
        run = Run(
            id=secrets.token_hex(8), started=now(), plan=plan.to_json(), hosts=dict.fromkeys(hosts, HostEvidence())
        )
        # Long enough for one fork to visit every other host, since an agent is idle meanwhile.
        idle_timeout = min(120 + 5 * len(hosts), max(30.0, plan.deadline or float("inf")))
        self._folder.write(self._shared_file, _Shared(run.id, secrets.token_hex(32), owner, idle_timeout))
        self._folder.write(self._folder.run_file, run)

    def _make_folder(self) -> None:
        path = self._folder.path
        try:
            path.mkdir(parents=True, exist_ok=True)
            # Evidence left by another run would be taken for this one's.
            if any(path.iterdir()):
                raise InputError(f"{path}: a run needs an empty folder for its evidence")
            # The folder holds the run's token.
            path.chmod(0o700)
        except OSError as error:
            raise InputError(f"{path}: cannot keep evidence there: {error.strerror}") from error

    def survey(self, host: str, call: NodeCall, settings: HostSettings) -> None:
        """What `start` learns, without leaving an agent: for a dry run."""
        with self._evidence(host) as evidence:
            _keep_survey(evidence, call({"state": "surveyed", "devices": list(settings.devices)}), settings)

    def start(self, host: str, call: NodeCall, settings: HostSettings) -> None:
        shared = self._shared
        request = {"state": "started", "run": shared.run, "owner": shared.owner, "idle_timeout": shared.idle_timeout}
        request |= {"devices": list(settings.devices), "address": settings.address, "tcp_port": settings.tcp_port}
        with self._evidence(host) as evidence:
            answer = call(request)
            if "busy" in answer and has_ended(answer["busy"]["owner"]):
                answer = call({**request, "replace": answer["busy"]["run"]})
            if "busy" in answer:
                raise NodeError(
                    "another rdmacheck run is using it, and two at once would count each other's packets. "
                    f"That run ends within {answer['busy']['seconds_left']} s."
                )
            self._save_agent(host, msgspec.convert(answer, _Agent))
            _keep_survey(evidence, answer, settings)

    def schedule(self) -> list[Job]:
        run = self._folder.assemble()
        plan = parse_plan(run.plan)
        jobs, run.omissions = schedule(plan, run)
        # An agent with no job must learn the deadline too, or it would be gone when a retest needs it.
        return self._add_jobs(plan, run, jobs, every_host=True)

    def schedule_retests(self) -> list[Job]:
        run = self._folder.assemble()
        plan = parse_plan(run.plan)
        return self._add_jobs(plan, run, schedule_retests(plan, run))

    def _add_jobs(self, plan: Plan, run: Run, jobs: list[Job], every_host: bool = False) -> list[Job]:
        """Write each host's share where `submit` finds it, so that no host's step reads the whole run."""
        agents = {host: agent for host in run.hosts if (agent := self._agent(host))}
        shares: dict[str, list[Job]] = defaultdict(list, {host: [] for host in agents if every_host})
        for job in jobs:
            for host in dict.fromkeys(end.host for end in job.ends if end.host in agents):
                shares[host].append(job)
        ports = ports_of(run)
        deadline = deadline_for(plan, jobs)
        for host, share in shares.items():
            ends = {end for job in share for end in job.ends}
            uncounted = [end for end in ends if end.host == host and not ports[end].has_byte_counters]
            agents[host].request = {
                "host": host,
                "jobs": [{**msgspec.to_builtins(job), "seed": run.id} for job in share],
                "peers": {end.host: agents[end.host].endpoint for end in ends if end.host in agents},
                "deadline": deadline,
                "peer_timeout": _PEER_TIMEOUT_SECONDS,
                "nftables": [f"{end.device}/{end.port}" for end in uncounted if plan.nftables],
                "optional_counters": list(plan.optional_counters),
            }
            self._save_agent(host, agents[host])
        run.jobs += jobs
        run.hosts = dict.fromkeys(run.hosts, HostEvidence())
        self._folder.write(self._folder.run_file, run)
        return jobs

    def submit(self, host: str, call: NodeCall) -> None:
        agent = self._agent(host)
        if agent is None or agent.request is None:
            return
        request, shared = agent.request, self._shared
        sealed = seal(bytes.fromhex(shared.token), bytes.fromhex(agent.pad)).hex()
        agent.request = None
        with self._evidence(host):
            call({"state": "scheduled", "run": shared.run, "sealed_token": sealed, **request})
            agent.busy_until = time.time() + request["deadline"] + 2 * _PEER_TIMEOUT_SECONDS
        self._save_agent(host, agent)

    def collect(self, host: str, call: NodeCall) -> None:
        """Wait for the host's agent, saving its evidence as it comes so that an interrupted run keeps it."""
        agent = self._agent(host)
        while agent is not None and agent.busy_until is not None:
            busy_until, agent.busy_until = agent.busy_until, None
            with self._evidence(host) as evidence:
                if not self._fetch(evidence, call, state="collected", wait=_COLLECT_SECONDS):
                    if time.time() > busy_until:
                        raise NodeError("its agent is stuck past the run's deadline, probably in a call to the driver.")
                    agent.busy_until = busy_until
            self._save_agent(host, agent)

    def stop(self, host: str, call: NodeCall) -> None:
        """An agent that cannot be told to stop does so at its own deadline."""
        if not self.has_begun:
            return
        problem = self._folder.evidence_of(host).problem
        # With no problem and no agent on record, the run was interrupted while this host's agent was starting.
        if problem is None or (problem.kind != "unreachable" and self._agent(host)):
            with self._evidence(host) as evidence:
                self._fetch(evidence, call, state="stopped")

    def finish(self, *, interrupted: bool = False) -> Run:
        run = self._folder.assemble()
        run.finished = None if interrupted else now()
        return run

    def discard(self) -> None:
        """Remove what the steps wrote, and the folder too if nothing else is in it."""
        shutil.rmtree(self._folder.path / "hosts", ignore_errors=True)
        for path in (self._folder.run_file, self._shared_file):
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._folder.path.rmdir()

    def _fetch(self, evidence: HostEvidence, call: NodeCall, **request: Any) -> bool:
        answer = call({"run": self._shared.run, "cursor": len(evidence.records), **request})
        if answer.get("absent"):
            return True
        progress = msgspec.convert(answer, _Progress)
        evidence.records += progress.records
        evidence.links, evidence.kernel_complaints = progress.links, progress.kernel_complaints
        return progress.done

    @contextlib.contextmanager
    def _evidence(self, host: str) -> Iterator[HostEvidence]:
        """The host's evidence, saved afterwards with whatever went wrong."""
        evidence = self._folder.evidence_of(host)
        try:
            yield evidence
        except UnreachableError as error:
            evidence.problem = HostProblem("unreachable", str(error))
        except (NodeError, msgspec.ValidationError) as error:
            evidence.problem = evidence.problem or HostProblem("error", str(error))
        self._folder.write(self._folder.host_file(host, "evidence"), evidence)

    def _agent(self, host: str) -> _Agent | None:
        path = self._folder.host_file(host, "agent")
        return self._folder.read(path, _Agent) if path.exists() else None

    def _save_agent(self, host: str, agent: _Agent) -> None:
        self._folder.write(self._folder.host_file(host, "agent"), agent)


def _keep_survey(evidence: HostEvidence, answer: Any, settings: HostSettings) -> None:
    survey = msgspec.convert(answer, _Survey)
    evidence.kernel, evidence.ports, evidence.devices_named = survey.kernel, survey.ports, bool(settings.devices)
    present = {name for port in survey.ports for name in (port.device, f"{port.device}/{port.port}")}
    evidence.devices_missing = [
        name for name in settings.devices if name not in present and set(name).isdisjoint("*?[")
    ]
