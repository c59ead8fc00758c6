"""The steps of one validation, which are the same whatever reaches the hosts.

    begin, start, schedule, submit, collect, schedule_retests, submit, collect, stop, finish

Steps share nothing but the run's folder, so each can run in a process of its own. No host's step waits for another
host's step. A host that fails a step is left out of the rest, and the failure becomes evidence.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.agent.remote import seal
from rdmacheck.engine.fleet import Fleet, NodeError, Reply, Requests
from rdmacheck.evidence.run import HostEvidence, Job, Run
from rdmacheck.plan import Plan, parse_plan
from rdmacheck.support.batches import batches
from rdmacheck.support.owner import has_ended
from rdmacheck.validation.agents import (
    CONTROL,
    PEER_TIMEOUT_SECONDS,
    START,
    SURVEY,
    Agent,
    HostSettings,
    Presence,
    Progress,
    Survey,
)
from rdmacheck.validation.folder import SessionFolder, Shared
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import schedule
from rdmacheck.validation.shares import shares

#: All that a host which hangs may cost the run, with some seconds to spare below a minute.
_CALL_SECONDS = 55
#: For ssh and Python, beyond the time that an agent is given.
_CALL_OVERHEAD_SECONDS = 20
_COLLECT_SECONDS = 10
#: How late an agent may answer; and one that its peers or an earlier call have waited for in vain.
_PATIENCE_SECONDS, _SHORT_PATIENCE_SECONDS = 25, 6
#: A share of eight rails takes over 1 MB of memory, so a large fleet's are not all read together.
_SHARES_AT_ONCE = 512
_STUCK = "its agent is stuck past the run's deadline, probably in a call to the driver."


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Session:
    def __init__(self, path: Path, say: Callable[[str], None] = lambda _text: None) -> None:
        self.path = path
        #: Takes what the user should hear at once, such as whom the run waits for.
        self.say = say
        self._folder = SessionFolder(path)

    @property
    def has_begun(self) -> bool:
        return self._folder.run_file.exists()

    def begin(self, plan: Plan, hosts: Sequence[str], owner: str) -> None:
        plan.require_hosts(hosts)
        self._folder.make()
        run = Run(
            id=secrets.token_hex(8), started=now(), plan=plan.to_json(), hosts=dict.fromkeys(hosts, HostEvidence())
        )
        # Long enough for one fork to visit every other host, since an agent is idle meanwhile.
        idle_timeout = min(120 + 5 * len(hosts), max(30.0, plan.deadline or float("inf")))
        self._folder.write(self._folder.shared_file, Shared(run.id, secrets.token_hex(32), owner, idle_timeout))
        self._folder.write(self._folder.run_file, run)

    def survey(self, fleet: Fleet) -> None:
        """What `start` learns, without leaving an agent: for a dry run."""
        settings = {host: HostSettings.of(fleet, host) for host in fleet.hosts}
        requests = {host: {"state": "surveyed", **own.for_survey} for host, own in settings.items()}
        for reply in fleet.run(SURVEY, requests, _CALL_SECONDS):
            with self._folder.changing_evidence(reply.host) as evidence:
                reply.read(Survey).keep(evidence, settings[reply.host])

    def start(self, fleet: Fleet) -> None:
        shared = self._folder.shared
        request = {"state": "started", "run": shared.run, "owner": shared.owner, "idle_timeout": shared.idle_timeout}
        requests = {}
        for host in fleet.hosts:
            own = HostSettings.of(fleet, host)
            requests[host] = {**request, **own.for_survey, "address": own.address, "tcp_port": own.tcp_port}
        self._start(fleet, self._start(fleet, requests))

    def _start(self, fleet: Fleet, requests: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Returns the requests that would replace the agents of runs whose controllers have died."""
        replacing = {}
        for reply in fleet.run(START, requests, _CALL_SECONDS):
            request = requests[reply.host]
            with self._folder.changing_evidence(reply.host) as evidence:
                other = reply.read(Presence).busy
                if other is None:
                    agent = reply.read(Agent)
                    agent.gives_up_at = time.time() + request["idle_timeout"]
                    self._folder.save_agent(reply.host, agent)
                    reply.read(Survey).keep(evidence, HostSettings.of(fleet, reply.host))
                elif has_ended(other.owner) and "replace" not in request:
                    replacing[reply.host] = {**request, "replace": other.run}
                else:
                    raise NodeError(
                        "another rdmacheck run is using it, and two at once would count each other's packets. "
                        f"That run ends within {other.seconds_left} s."
                    )
        return replacing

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
        agents = self._folder.agents(run.hosts)
        for share in shares(plan, run, jobs, agents, every_host):
            self._folder.save_share(share)
        run.jobs += jobs
        run.hosts = dict.fromkeys(run.hosts, HostEvidence())
        self._folder.write(self._folder.run_file, run)
        return jobs

    def submit(self, fleet: Fleet) -> None:
        for hosts in batches(fleet.hosts, _SHARES_AT_ONCE):
            self._submit(fleet, hosts)

    def _submit(self, fleet: Fleet, hosts: Sequence[str]) -> None:
        shared, agents = self._folder.shared, self._folder.agents(hosts)
        requests: dict[str, dict[str, Any]] = {}
        for host, agent in agents.items():
            share = self._folder.share_of(host)
            if share is None:
                continue
            sealed = seal(bytes.fromhex(shared.token), bytes.fromhex(agent.pad)).hex()
            request = {"state": "scheduled", "run": shared.run, "sealed_token": sealed, "patience": _PATIENCE_SECONDS}
            requests[host] = request | msgspec.structs.asdict(share)
            # Noted first, because an interrupt may come between the request and its answer.
            agent.gives_up_at = time.time() + share.deadline
            self._folder.save_agent(host, agent)
        for reply in fleet.run(CONTROL, requests, _CALL_SECONDS):
            agent = agents[reply.host]
            agent.peers = list(requests[reply.host]["peers"])
            self._folder.remove_share(reply.host)
            if reply.error:
                self._folder.mark(reply.host, "unscheduled")
            with self._folder.changing_evidence(reply.host):
                reply.read(Presence)
                agent.gives_up_at = time.time() + requests[reply.host]["deadline"]
                agent.busy_until = agent.gives_up_at + 2 * PEER_TIMEOUT_SECONDS
            self._folder.save_agent(reply.host, agent)

    def collect(self, fleet: Fleet) -> None:
        """Wait for the agents, saving their evidence as it comes so that an interrupted run keeps it."""
        agents = self._folder.agents(fleet.hosts)
        while working := {host: agent.busy_until for host, agent in agents.items() if agent.busy_until}:
            requests = {
                host: self._request(host, "collected", _COLLECT_SECONDS) | {"given_up": self._unscheduled(agents[host])}
                for host in working
            }
            for reply in _ask(fleet, requests):
                agent = agents[reply.host]
                agent.busy_until = None
                with self._folder.changing_evidence(reply.host) as evidence:
                    if not self._keep_progress(evidence, reply):
                        if time.time() > working[reply.host]:
                            raise NodeError(_STUCK)
                        agent.busy_until = working[reply.host]
                self._folder.save_agent(reply.host, agent)

    def stop(self, fleet: Fleet) -> None:
        """An agent that cannot be told to stop does so at its own deadline."""
        if not self.has_begun:
            return
        hosts = filter(self._folder.may_have_agent, fleet.hosts)
        for reply in _ask(fleet, {host: self._request(host, "stopped") for host in hosts}):
            with self._folder.changing_evidence(reply.host) as evidence:
                self._keep_progress(evidence, reply)
                self._folder.mark(reply.host, "stopped")

    def still_running(self) -> str | None:
        return self._folder.still_running()

    def discard(self) -> None:
        self._folder.discard()

    def finish(self, *, interrupted: bool = False) -> Run:
        run = self._folder.assemble()
        run.finished = None if interrupted else now()
        return run

    def _request(self, host: str, state: str, wait: float = 0) -> dict[str, Any]:
        """For the records that have not been fetched yet."""
        evidence = self._folder.evidence_of(host)
        request = {"state": state, "run": self._folder.shared.run, "cursor": len(evidence.records)}
        if evidence.problem or self._folder.is_marked(host, "silent"):
            return {**request, "wait": min(wait, 1), "patience": _SHORT_PATIENCE_SECONDS}
        return {**request, "wait": wait, "patience": _PATIENCE_SECONDS}

    def _unscheduled(self, agent: Agent) -> list[str]:
        """Their agents answer, so this one would wait for them until the deadline."""
        return [peer for peer in agent.peers if self._folder.is_marked(peer, "unscheduled")]

    def _keep_progress(self, evidence: HostEvidence, reply: Reply) -> bool:
        """Whether the agent has nothing more to give."""
        if reply.read(Presence).absent:
            return True
        progress = reply.read(Progress)
        evidence.records += progress.records
        evidence.links, evidence.kernel_complaints = progress.links, progress.kernel_complaints
        for name in progress.awaited:
            self.say(f"Waiting for an answer from {name}")
        failures = (record.failure for record in progress.records if record.failure)
        for peer in {each.peer for each in failures if each.peer and each.kind == "peer_lost"}:
            # With few forks its own turn may come only now, and must not cost the whole wait again.
            self._folder.mark(peer, "silent")
        return progress.done


def _ask(fleet: Fleet, requests: Requests) -> Iterator[Reply]:
    longest = max((each["wait"] + each["patience"] for each in requests.values()), default=0)
    return fleet.run(CONTROL, requests, longest + _CALL_OVERHEAD_SECONDS)
