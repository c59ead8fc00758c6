"""A queue pair's life: made, ready, failed."""

from __future__ import annotations

import errno
from collections import deque
from typing import TYPE_CHECKING, Callable, Sequence

from ..errors import refusal
from . import opcodes, work
from .packets import MULTICAST_QPN, PSN_MASK, Packet, Route, ip_address, is_multicast
from .requester import Requester
from .responder import Responder
from .work import Address, Completion, Connection, Domain, ReceiveRequest, Receives, SendRequest

if TYPE_CHECKING:
    from .device import Device

PATH_MTUS = (256, 512, 1024, 2048, 4096)
#: Packets that one half of a queue pair sends before the others, and the receive path, get their turn.
_BURST = 64
_CACHED_ROUTES = 256
_UNCONNECTED = Connection(Address(bytes(16)), 0, PATH_MTUS[-1])
_FIELD_LIMITS = {"remote_qpn": PSN_MASK, "timeout": 31, "retry_count": 7, "rnr_retry": 7, "min_rnr_timer": 31}


def _check_fields(connection: Connection) -> None:
    for field, limit in _FIELD_LIMITS.items():
        if not 0 <= getattr(connection, field) <= limit:
            raise refusal(errno.EINVAL, f"{field} is not from 0 to {limit}")


class QueuePair:
    #: The way to the peer, once an RC or UC queue pair is connected.
    route: Route

    def __init__(self, device: Device, domain: Domain, number: int, transport: int, depth: int, qkey: int) -> None:
        self.device = device
        self.domain = domain
        self.number = number
        self.transport = transport
        #: A front end with queues of its own replaces these two.
        self.complete: Callable[[Completion], None] = domain.completions.append
        self.receives: Receives = deque()
        self.qkey = qkey
        #: What the peer may do with memory.
        self.access = work.REMOTE_ACCESS
        self._depth = depth
        self._routes: dict[tuple[bytes, bytes, int, int, int], Route] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the peer and all that was being sent, with no completions."""
        self.requester = Requester(self, _UNCONNECTED)
        self.responder = Responder(self, _UNCONNECTED)
        self._ready = False
        self.failed = False

    def activate(self) -> None:
        self._leave_init(datagram=True)
        self._ready = True

    def connect(self, connection: Connection) -> None:
        self._leave_init(datagram=False)
        if connection.mtu not in PATH_MTUS:
            raise refusal(errno.EINVAL, f"{connection.mtu} is not a path MTU")
        _check_fields(connection)
        address = connection.address
        source, destination = self.device.source_address(address.source_gid_index), ip_address(address.gid)
        if source is None or len(source) != len(destination) or not 0 <= address.traffic_class <= 255:
            raise refusal(errno.EINVAL, f"GID {address.source_gid_index} cannot reach that address")
        port = self.device.driver.connected_port(self.number, connection.remote_qpn, address.flow_label)
        self.route = Route(source, destination, connection.remote_qpn, port, address.traffic_class)
        connection = connection._replace(
            send_psn=connection.send_psn & PSN_MASK, receive_psn=connection.receive_psn & PSN_MASK
        )
        self.requester = Requester(self, connection)
        self.responder = Responder(self, connection)
        self._ready = True
        self.device.expect_traffic(self.route)

    def start_sending(self, connection: Connection) -> None:
        """Take the first PSN, timeout and retries from a client that gives them only after it has begun to receive."""
        _check_fields(connection)
        self.requester = Requester(self, connection._replace(send_psn=connection.send_psn & PSN_MASK))

    def _leave_init(self, datagram: bool) -> None:
        if self._ready or self.failed:
            raise refusal(errno.EINVAL, "the queue pair has left INIT")
        if datagram != (self.transport == opcodes.UD):
            raise refusal(errno.EINVAL, "UD queue pairs are activated, and the others are connected")

    def post_send(self, requests: Sequence[SendRequest]) -> None:
        if not self._ready and not self.failed:
            raise refusal(errno.EINVAL, "the queue pair is not ready to send")
        if not self.device.profile.atomics and any(request.op in work.ATOMICS for request in requests):
            raise refusal(errno.EINVAL, "the device has no atomics")
        if len(self.requester) + len(requests) > self._depth:
            raise refusal(errno.ENOMEM, "the send queue is full")
        self.requester.post(requests)
        if self.failed:
            self.fail()
        else:
            self.device.counters.values["send_requests"] += len(requests)
            self.device.wake(self)

    def post_receive(self, requests: Sequence[ReceiveRequest]) -> None:
        if len(self.receives) + len(requests) > self._depth:
            raise refusal(errno.ENOMEM, "the receive queue is full")
        self.receives.extend(requests)
        if self.failed:
            self.fail()

    def fail(self) -> None:
        """Enter the error state, in which all work completes as flushed."""
        self.failed = True
        self.requester.flush()
        self.responder.flush()
        waiting = len(self.receives)
        self.device.counters.failed_receives[work.FLUSHED] += waiting
        for _ in range(waiting):
            self.complete(Completion(self.number, self.receives.popleft().id, True, work.FLUSHED))

    def route_for(self, request: SendRequest) -> Route | None:
        """The way to the receiver of a UD message, if the request's addresses go together."""
        source, destination = self.device.source_address(request.source_gid_index), ip_address(request.gid)
        if source is None or len(source) != len(destination):
            return None
        forced = self.device.profile.multicast_loopback and is_multicast(destination)
        qpn = MULTICAST_QPN if forced else request.qpn & PSN_MASK
        key = (source, destination, qpn, request.traffic_class, request.flow_label)
        if key not in self._routes:
            if len(self._routes) >= _CACHED_ROUTES:
                self._routes.clear()
            port = self.device.driver.datagram_port(self.number, request.flow_label)
            self._routes[key] = Route(source, destination, qpn, port, request.traffic_class)
        return self._routes[key]

    def accepts(self, packet: Packet) -> bool:
        """Whether a packet passes the checks of type, state, address and keys that come before counting."""
        if not self._ready or packet.pkey & 0x7FFF != 0x7FFF or packet.opcode.transport != self.transport:
            return False
        if self.transport == opcodes.UD:
            return packet.qkey_and_source_qpn[0] == self.qkey
        return packet.source == self.route.destination and packet.destination == self.route.source

    def receive(self, packet: Packet) -> None:
        if packet.opcode.is_request:
            if not self.failed:
                self.responder.receive(packet)
            return
        self.device.counters.values["ack_deferred"] += 1
        if not self.failed:
            self.requester.receive(packet)
            self.device.wake(self)

    def receive_all(self, packets: list[Packet]) -> None:
        """Take packets that share a header. Streams of short messages, and of their ACKs, go a quicker way."""
        code, taken = packets[0].opcode.code, 0
        if code == opcodes.ACKNOWLEDGE:
            taken = self.requester.take_plain_acks(packets)
            self.device.counters.values["ack_deferred"] += taken
            self.device.wake(self)
        elif code in opcodes.SHORT_MESSAGES:
            taken = self.responder.take_short_messages(packets)
        for packet in packets[taken:]:
            self.receive(packet)

    def send(self) -> bool:
        """Send a burst from each half. Return whether either has more that waits for no answer."""
        return self.responder.send(_BURST) | self.requester.send(_BURST)
