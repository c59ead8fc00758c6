"""Send each call the way that ClusterShell's router chooses, and another way if a gateway fails.

That is another gateway of the same route, or else directly. A host that is out of reach for want of a gateway gets a
plain NodeError, since nothing shows that it is down. All of this runs in the thread of ClusterShell's event loop.
"""

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.Propagation import PropagationTreeRouter, RouteResolvingError

from rdmacheck.engine.clustershell.channel import SILENT_SECONDS, Channel, Gateway, Loss
from rdmacheck.engine.clustershell.connections import Call, Connections
from rdmacheck.engine.clustershell.relay import relay_command
from rdmacheck.engine.clustershell.topology import this_host
from rdmacheck.engine.fleet import NodeError, Reply, UnreachableError

#: With the silence of two gateways before it, this comes to less than a minute.
DETOUR_SECONDS = 15
#: A watch may last for days, and outlast the repair of a gateway.
_WATCH_FORGETS_SECONDS = 300

_log = logging.getLogger(__name__)


class Gateways:
    def __init__(
        self, tree: Any, direct: Connections, remote_command: str, ssh_command: Callable[[str, str], list[str]]
    ) -> None:
        self.task, self.fanout, self.remote_command = direct.task, direct.fanout, remote_command
        self.tree, self._direct, self._ssh_command = tree, direct, ssh_command
        self._gateways: dict[str, Gateway] = {}
        self._channels: dict[Channel, Gateway] = {}
        self._detours: list[_Detour] = []
        self._seconds_lost: Counter[str] = Counter()
        self._forget_failures()

    def _forget_failures(self) -> None:
        self._router = PropagationTreeRouter(this_host(), self.tree)
        self._behind_gateways = {host for hosts, _ in self._router.table for host in hosts}
        self._gateway_of: dict[str, str] = {}
        #: By gateway.
        self._failures: dict[str, str] = {}
        #: By host: why it is no longer sent through a gateway that works for others.
        self._bypassed: dict[str, str] = {}
        #: By host: those that have no gateway left, and no direct way either.
        self._stranded: dict[str, NodeError] = {}
        self._remembers_since = time.monotonic()

    def begin(self, calls: list[Call]) -> None:
        """Calls that are still unanswered were interrupted, and are dropped."""
        self._drop_calls()
        if self._direct.keep_open and time.monotonic() > self._remembers_since + _WATCH_FORGETS_SECONDS:
            self._forget_failures()
        self._direct.begin([call for call in calls if call.host not in self._behind_gateways])
        self._route([call for call in calls if call.host in self._behind_gateways])

    def close(self) -> None:
        self._drop_calls()
        self._direct.close()

    def _drop_calls(self) -> None:
        for channel in self._channels:
            channel.hang_up()
        for detour in self._detours:
            detour.timer.invalidate()
        for gateway in self._gateways.values():
            gateway.waiting.clear()
        self._channels, self._detours = {}, []
        self._seconds_lost.clear()

    def _route(self, calls: list[Call]) -> None:
        strays: dict[str, list[Call]] = {}
        for call in calls:
            if call.host in self._stranded:
                call.deliver(Reply(call.host, error=self._stranded[call.host]))
            elif call.host in self._bypassed:
                strays.setdefault(self._bypassed[call.host], []).append(call)
            elif gateway := self._choose_gateway(call.host):
                gateway.waiting.append(call)
            else:
                strays.setdefault(self._failures[self._gateway_of[call.host]], []).append(call)
        for gateway in self._gateways.values():
            if gateway.waiting:
                self.open(gateway)
        for reason, group in strays.items():
            self._detours.append(_Detour(self._direct, group, reason, self._stranded))

    def _choose_gateway(self, host: str) -> Gateway | None:
        name = self._gateway_of.get(host)
        if name is None or name in self._failures:
            if self._seconds_lost[host] > SILENT_SECONDS + 1:
                return None
            try:
                name = self._gateway_of[host] = str(self._router.next_hop(host))
            except RouteResolvingError:
                self._gateway_of.setdefault(host, self._first_gateway_of(host))
                return None
        if name not in self._gateways:
            routes = [(hosts, str(further)) for hosts, further in PropagationTreeRouter(name, self.tree).table]
            self._gateways[name] = Gateway(name, {each: further for hosts, further in routes for each in hosts})
        return self._gateways[name]

    def _first_gateway_of(self, host: str) -> str:
        return next(str(gateways[0]) for hosts, gateways in self._router.table if host in hosts)

    def open(self, gateway: Gateway) -> None:
        """Have a channel take the gateway's waiting calls."""
        for channel, its_gateway in self._channels.items():
            if its_gateway is gateway and channel.takes_calls:
                channel.wake()
                return
        command = self._ssh_command(gateway.name, relay_command())
        self._channels[Channel(self, gateway, command)] = gateway

    def lose(self, gateway: Gateway, loss: Loss) -> None:
        if gateway.name not in self._failures:
            _log.warning("Going without a gateway: %s", loss.reason.removeprefix("its gateway "))
            self._failures[gateway.name] = loss.reason
            self._router.mark_unreachable(gateway.name)
        calls = [*_to_repeat(loss), *gateway.waiting]
        gateway.waiting.clear()
        for call in calls:
            self._seconds_lost[call.host] += loss.seconds_lost
        self._route(calls)

    def bypass(self, loss: Loss) -> None:
        self._bypassed |= {call.host: loss.reason for call in loss.sent + loss.unsent}
        self._route(_to_repeat(loss))


def _to_repeat(loss: Loss) -> list[Call]:
    """Those that a host must not run twice are answered here."""
    for call in loss.sent:
        if not call.is_repeatable:
            call.deliver(Reply(call.host, error=NodeError(loss.reason)))
    return [*loss.unsent, *(call for call in loss.sent if call.is_repeatable)]


class _Detour(EventHandler):  # type: ignore[misc]
    """Hosts that are tried directly. Many sites allow no such thing, so if none is reached soon, all are given up."""

    def __init__(self, direct: Connections, calls: list[Call], reason: str, stranded: dict[str, NodeError]) -> None:
        self._direct, self._reason, self._stranded = direct, reason, stranded
        self._unanswered = {call.host: call for call in calls}
        self._has_answer = False
        self.timer = direct.task.timer(DETOUR_SECONDS, self)
        direct.add([dataclasses.replace(call, deliver=self._deliver) for call in calls])

    def _deliver(self, reply: Reply) -> None:
        if isinstance(reply.error, UnreachableError):
            reply = Reply(reply.host, error=NodeError(f"{self._reason}; and directly: {reply.error}"))
        else:
            self._has_answer = True
        self._unanswered.pop(reply.host).deliver(reply)

    def ev_timer(self, timer: Any) -> None:
        hosts = list(self._unanswered)
        if not hosts or self._has_answer or any(map(self._direct.is_logged_in, hosts)):
            return
        if not any(map(self._direct.has_started, hosts)):  # Other hosts have taken up the fan-out.
            self.timer = self._direct.task.timer(DETOUR_SECONDS, self)
            return
        self._direct.drop(hosts)
        error = NodeError(f"{self._reason}; and directly: no login within {DETOUR_SECONDS} s")
        for host in hosts:
            self._stranded[host] = error
            self._unanswered.pop(host).deliver(Reply(host, error=error))
