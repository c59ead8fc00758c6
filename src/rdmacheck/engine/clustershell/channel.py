"""One connection to a gateway, for one `Fleet.run`. All of this runs in the thread of ClusterShell's event loop.

The gateway runs ClusterShell's own relay, and this is ClusterShell's own channel to it. Its `TreeWorker` is not used:
that writes the same input to all hosts, waits for ever for a gateway that hangs, and loses the input when it reroutes.
"""

import os
from collections import Counter, deque
from collections.abc import Container
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Protocol

from ClusterShell.Communication import StdErrMessage
from ClusterShell.NodeSet import NodeSet
from ClusterShell.Propagation import PropagationChannel
from ClusterShell.Topology import TopologyError
from ClusterShell.Worker.Worker import FANOUT_UNLIMITED

from rdmacheck.engine.clustershell.connections import Call, Transcript, whole_input
from rdmacheck.engine.clustershell.relay import PYTHON_VARIABLE, RELAY_SETTINGS, relay_command
from rdmacheck.engine.clustershell.ssh import SshWorker, failure
from rdmacheck.engine.fleet import NodeError, Reply, UnreachableError
from rdmacheck.evidence.silence import cause_of_silence
from rdmacheck.results import Cause

SILENT_SECONDS = 20
#: A gateway that has stood still for this long may have used up a host's time itself.
_STALL_SECONDS = 5
#: Places that come free within this time are filled together, so that hosts with equal requests share one copy.
_REFILL_SECONDS = 0.02
#: The relay keeps two files open for each command that it has ever run, and may be allowed only 1,024.
_MOST_COMMANDS = 200


@dataclass
class Gateway:
    name: str
    #: For each host that it does not log in to itself, the further gateways that lead there.
    branches: dict[str, str]
    waiting: deque[Call] = field(default_factory=deque)
    has_reached_a_host: bool = False

    def take_waiting(self, branches: Container[str]) -> list[Call]:
        calls, self.waiting = self.waiting, deque()
        taken: list[Call] = []
        for call in calls:
            (taken if self.branches.get(call.host, "") in branches else self.waiting).append(call)
        return taken


@dataclass(frozen=True)
class Loss:
    """Calls that a gateway did not see through."""

    reason: str
    #: Their hosts may have run them.
    sent: list[Call]
    unsent: list[Call]
    seconds_lost: int


class Owner(Protocol):
    task: Any
    tree: Any
    fanout: int
    remote_command: str

    def open(self, gateway: Gateway) -> None: ...
    def lose(self, gateway: Gateway, loss: Loss) -> None: ...
    def bypass(self, loss: Loss) -> None: ...


@dataclass
class _Errand:
    call: Call
    #: Empty for a host that the gateway logs in to itself.
    branch: str
    transcript: Transcript = field(default_factory=Transcript)
    age: int = 0
    #: Those of its seconds in which the gateway itself did not answer.
    stalled: int = 0


class _RelayWorker(SshWorker):
    SNAME_STDIN = PropagationChannel.SNAME_WRITER
    SNAME_STDOUT = PropagationChannel.SNAME_READER
    SNAME_STDERR = PropagationChannel.SNAME_ERROR


class Channel(PropagationChannel):  # type: ignore[misc]
    """Takes the gateway's waiting calls, a fan-out at a time.

    Time is counted in ticks of a second, so that a pause of the controller is not held against the gateway.
    """

    def __init__(self, owner: Owner, gateway: Gateway, command: list[str]) -> None:
        # Of its task it takes only these two, to send on.
        super().__init__(SimpleNamespace(topology=owner.tree, _info=RELAY_SETTINGS), gateway.name)
        self._owner, self._gateway = owner, gateway
        self._errands: dict[str, _Errand] = {}
        #: Hosts that seem down. A dying gateway says that of healthy ones, so it must outlive the claim.
        self._doubts: list[tuple[Call, NodeError]] = []
        self._complaints: list[str] = []
        self._commands = self._ticks = self._silent_seconds = 0
        #: The tick, by branch.
        self._last_login: Counter[str] = Counter()
        self._is_settling = self.is_closed = False
        self._refill: Any = None
        self._tick = self._owner.task.timer(1, self)
        self.worker = _RelayWorker("gateway", self, command=command, stderr=True)
        self.worker._fanout = FANOUT_UNLIMITED
        self._owner.task.schedule(self.worker)

    @property
    def takes_calls(self) -> bool:
        return not self.is_closed and self._commands < _MOST_COMMANDS

    def hang_up(self) -> None:
        """The relay ends when its input does, and ends its own ssh processes."""
        self.is_closed = True
        self._errands, self._doubts = {}, []
        for timer in filter(None, (self._tick, self._refill)):
            timer.invalidate()
        self.worker.abort()

    def wake(self) -> None:
        if not self._refill and not self.is_closed:
            self._refill = self._owner.task.timer(_REFILL_SECONDS, self)

    def ev_timer(self, timer: Any) -> None:
        if timer is self._tick:
            self._tick = self._owner.task.timer(1, self)
            self._check_on_gateway()
        else:
            self._refill = None
            self._send_waiting()
            if self._is_idle and not self._doubts:
                self.hang_up()

    @property
    def _has_more_to_send(self) -> bool:
        return self.takes_calls and bool(self._gateway.waiting)

    @property
    def _is_idle(self) -> bool:
        return not self._errands and not self._has_more_to_send

    def _send_waiting(self) -> None:
        if not self.setup or not self.takes_calls:
            return
        waiting = self._gateway.waiting
        alike: dict[str, list[Call]] = {}
        while waiting and len(self._errands) < self._owner.fanout:
            call = waiting.popleft()
            self._errands[call.host] = _Errand(call, self._gateway.branches.get(call.host, ""))
            alike.setdefault(call.script(bytecode=True), []).append(call)
        for script, calls in alike.items():
            self._send(script, calls)
        if waiting and not self.takes_calls:
            self._owner.open(self._gateway)

    def _send(self, script: str, calls: list[Call]) -> None:
        """The relay gives input to the hosts of its latest command, so nothing may come between these three."""
        hosts = NodeSet.fromlist(call.host for call in calls)
        self.shell(hosts, self._owner.remote_command, self, calls[0].seconds, True, relay_command(), True)
        self.write(hosts, whole_input(script), self)
        self.set_write_eof(hosts, self)
        self._commands += 1

    def _check_on_gateway(self) -> None:
        self._ticks += 1
        self._silent_seconds += 1
        for errand in self._errands.values():
            errand.age += 1
            errand.stalled += self._silent_seconds > 1
        if self._silent_seconds > SILENT_SECONDS:
            self._fail(f"no answer within {SILENT_SECONDS} s")
        elif self._reaches_nobody():
            self._fail("it reached none of its hosts" + "".join(f" ({error})" for _, error in self._doubts[:1]))
        elif self._commands:
            self._give_up_overdue()
            self._is_settling = self._is_idle
            # The relay has no ping. It acknowledges this, which changes nothing the second time.
            self.set_write_eof(NodeSet(self.gateway), self)

    def _reaches_nobody(self) -> bool:
        """All of several hosts have been tried in vain, which says more of the gateway than of them."""
        if self._gateway.has_reached_a_host or self._gateway.waiting or len(self._errands) + len(self._doubts) < 2:
            return False
        return all(errand.age > SILENT_SECONDS for errand in self._errands.values())

    def _give_up_overdue(self) -> None:
        """A further gateway cannot be asked whether it is alive. Only a login beyond it shows that."""
        unseen = {
            host: each for host, each in self._errands.items() if each.branch and not each.transcript.is_logged_in
        }
        late = {host: each for host, each in unseen.items() if each.age > SILENT_SECONDS}
        dead = {each.branch for each in late.values() if self._ticks - self._last_login[each.branch] > SILENT_SECONDS}
        overdue = [host for host, each in self._errands.items() if each.age > SILENT_SECONDS + each.call.seconds]
        cut_off = [host for host, each in unseen.items() if each.branch in dead]
        self._bypass([*late, *overdue, *cut_off], self._gateway.take_waiting(dead) if dead else [])

    def _bypass(self, hosts: list[str], unsent: list[Call]) -> None:
        sent = [self._errands.pop(host).call for host in hosts if host in self._errands]
        if sent or unsent:
            self.wake()
            self._owner.bypass(Loss(f"its gateway {self.gateway}, or one beyond that, lost it", sent, unsent, 0))

    def _fail(self, problem: str) -> None:
        calls = [errand.call for errand in self._errands.values()]
        never_logged_in = not self._gateway.has_reached_a_host and not self._errands
        doubted = [call for call, _ in self._doubts]
        sent, unsent = ([], doubted) if never_logged_in else (calls + doubted, [])
        # A gateway that has never reached a host has wasted all the time that it was given.
        seconds_lost = self._silent_seconds if self._gateway.has_reached_a_host else self._ticks
        self.hang_up()
        self._owner.lose(
            self._gateway, Loss(f"its gateway {self.gateway} failed: {problem}", sent, unsent, seconds_lost)
        )

    def recv(self, msg: Any) -> None:
        if self.is_closed:
            return
        if msg.type == StdErrMessage.ident and not msg.srcid:
            self._complaints = [*self._complaints[-20:], msg.data_decode().decode(errors="replace")]
            return
        self._silent_seconds = 0
        self.worker.is_logged_in = True
        try:
            super().recv(msg)
        except TopologyError as error:
            self._fail(str(error))
        if self._is_settling and self._is_idle:
            self._settle()

    def recv_cfg(self, msg: Any) -> None:
        super().recv_cfg(msg)
        self._send_waiting()

    def _settle(self) -> None:
        doubts, self._doubts, self._is_settling = self._doubts, [], False
        for call, error in doubts:
            call.deliver(Reply(call.host, error=error))
        self.wake()

    def ev_close(self, worker: Any, timedout: bool) -> None:
        if not self.is_closed:
            said = [line for line in self._complaints if line.strip()]
            self._fail(
                str(failure(self._rc, said, hint=f"name its Python in {PYTHON_VARIABLE}")) if said else "it hung up"
            )

    # The rest is what the channel calls on a TreeWorker.

    def _on_remote_node_msgline(self, node: str, line: bytes, stream: str, gateway: str) -> None:
        if errand := self._errands.get(node):
            is_complaint = stream == "stderr"
            if not is_complaint:
                self._gateway.has_reached_a_host = True
                self._last_login[errand.branch] = self._ticks
            if errand.transcript.add(line, is_complaint=is_complaint):
                self._finish(node).call.deliver(errand.transcript.reply(node))

    def _on_remote_node_close(self, node: str, status: int, gateway: str) -> None:
        if status == os.EX_PROTOCOL:  # A further gateway has died.
            self._bypass([node], [])
        elif errand := self._errands.get(node):
            self._report(node, errand.transcript.failure(status))

    def _on_remote_node_timeout(self, node: str, gateway: str) -> None:
        errand = self._errands.get(node)
        if errand and errand.stalled >= max(_STALL_SECONDS, errand.call.seconds / 2):
            self._bypass([node], [])
        elif errand:
            self._report(node, errand.call.no_answer())

    def _on_routing_event(self, event: dict[str, Any]) -> None:
        self._bypass(list(NodeSet(event["targets"])), [])

    def _on_written(self, node: str, size: int, stream: str) -> None:
        pass

    def _emit_pickup(self, node: str) -> None:
        pass

    def _finish(self, host: str) -> _Errand:
        self.wake()
        return self._errands.pop(host)

    def _report(self, host: str, error: NodeError) -> None:
        call = self._finish(host).call
        if not isinstance(error, UnreachableError):
            call.deliver(Reply(host, error=error))
        elif cause_of_silence(str(error)) is Cause.HOST_DOWN:
            self._doubts.append((call, error))
        else:
            call.deliver(Reply(host, error=UnreachableError(f"on its gateway {self.gateway}: {error}")))
