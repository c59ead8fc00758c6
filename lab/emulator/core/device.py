"""One device with one port: checks and counts every packet, and shares the link among its queue pairs."""

from __future__ import annotations

import errno
import random
from collections import deque
from typing import Iterable, Protocol, Sequence

from ..errors import refusal
from . import management, opcodes
from .counters import Counters
from .driver import ROCE_V2, Profile
from .faults import CORRUPT_PAYLOAD, CRC_ERRORS
from .limiter import Gate
from .multicast import Groups
from .packets import (
    LARGEST_OVERHEAD,
    MULTICAST_QPN,
    Packet,
    Route,
    datagram_source_port,
    decode_runs,
    ip_address,
    is_multicast,
)
from .queue_pair import PATH_MTUS, QueuePair
from .work import Domain

_FIRST_QPN = 17
_LAST_QPN = 1 << 20
_MAX_DEPTH = 1 << 20
_ROCE_HEADROOM = 80
_ANSWER_BATCH = 32
_LOOPBACK_ROOM = 1 << 16
_CONGESTION_EXPERIENCED = 3
_DAMAGED_ONE_IN = 50
#: A cable that goes bad makes noise at once, which even an idle port takes for damaged frames.
_FRAMES_OF_NOISE = 25
_CONNECTED = (opcodes.RC, opcodes.UC)
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL)


class Link(Protocol):
    """Where the device's packets go. Addresses are 4 or 16 bytes."""

    def room(self, destination: bytes, size: int) -> int:
        """How many datagrams of up to `size` bytes may be sent now."""

    def send(self, destination: bytes, datagrams: Sequence[bytes]) -> tuple[int, int]:
        """Return how many were taken and, if not all, the errno of the next."""

    def greet(self, destination: bytes) -> None:
        """Traffic to this address is coming."""

    def join(self, group: bytes) -> None: ...

    def leave(self, group: bytes) -> None: ...


class Device:
    """Set `now`, `receive` what came, `work` until it has no more, then sleep until `deadline` or a packet."""

    def __init__(self, profile: Profile, link: Link) -> None:
        self.profile = profile
        self.link = link
        self._now = 0.0
        #: For what hardware does unpredictably. It is seeded, so that a test can be repeated.
        self.dice = random.Random(0)
        #: Rises whenever the device does something of its own accord.
        self.activity = 0
        self.faults: set[str] = set()
        self._frames_over_bad_cable = 0
        self.counters = Counters(profile, self.faults)
        self.transmit_gate, self.receive_gate = Gate(), Gate()
        self.groups = Groups(self)
        self.agent = management.ManagementAgent(self)
        self.queue_pairs: dict[int, QueuePair] = {}
        self.active = False
        self.active_mtu = PATH_MTUS[0]
        #: The GID table: a GID and its type by index.
        self.gids: dict[int, tuple[bytes, str]] = {}
        self.addresses: frozenset[bytes] = frozenset()
        self._sources: dict[int, bytes] = {}
        self._administratively_up: bool | None = None
        self._last_qpn = _FIRST_QPN - 1
        self._awake: dict[QueuePair, None] = {}
        self._timed: dict[QueuePair, None] = {}
        self._looped: deque[bytes] = deque()
        self._answers: list[bytes] = []
        self._answer_route: Route | None = None
        self.driver = profile.driver(self)

    @property
    def now(self) -> float:
        return self._now

    @now.setter
    def now(self, now: float) -> None:
        self._now = now
        self.driver.clock_moved()

    # The port

    def set_gids(self, gids: dict[int, bytes]) -> None:
        """Takes one GID for each address, by its place among the netdev's. Only RoCE v2 entries can send."""
        types = self.profile.gid_types
        self.gids = {}
        for place, gid in gids.items():
            for index, kind in enumerate(types, place * len(types)):
                self.gids[index] = (gid, kind)
        self._sources = {index: ip_address(gid) for index, (gid, kind) in self.gids.items() if kind == ROCE_V2}
        self.addresses = frozenset(self._sources.values())

    def source_address(self, gid_index: int) -> bytes | None:
        return self._sources.get(gid_index)

    def set_link(self, up: bool, carrier: bool, mtu: int) -> None:
        """Follow the netdev. The first call is its state when the device is made."""
        self.active_mtu = max((size for size in PATH_MTUS if size <= mtu - _ROCE_HEADROOM), default=PATH_MTUS[0])
        active, taken_down = up and carrier, bool(self._administratively_up and not up)
        created_down = self._administratively_up is None and not active and self.profile.counts_created_down
        if taken_down or created_down or (self.active and not active):
            self.counters.values["link_downed"] += 1
        if taken_down and self.profile.down_fails_queue_pairs:
            self.agent.fail()
            for queue_pair in self.queue_pairs.values():
                queue_pair.fail()
        self.active, self._administratively_up = active, up

    def inject(self, fault: str) -> None:
        if fault not in self.profile.faults:
            known = ", ".join(sorted(self.profile.faults))
            raise OSError(errno.EINVAL, f"{self.profile.name} cannot rehearse {fault}; it has {known}")
        if fault == CRC_ERRORS and fault not in self.faults:
            self.counters.values["damaged_frames"] += _FRAMES_OF_NOISE
        self.faults.add(fault)
        self.driver.apply_faults()

    def heal(self) -> None:
        self.faults.clear()
        self.driver.apply_faults()

    # Queue pairs

    def create_queue_pair(
        self, domain: Domain, transport: str, depth: int, qkey: int = 0, number: int | None = None
    ) -> QueuePair:
        """`number` is for a front end whose driver chooses them. Number 1 takes the place of the agent."""
        if transport not in opcodes.TRANSPORTS or not 0 < depth <= _MAX_DEPTH:
            raise refusal(errno.EINVAL, f"a queue pair is rc, uc or ud, with a depth from 1 to {_MAX_DEPTH}")
        if transport == "uc" and self.profile.uc_refusal:
            raise refusal(self.profile.uc_refusal, "the device has no UC")
        if number is None:
            number = self._free_number()
        elif number in self.queue_pairs:
            raise refusal(errno.EEXIST, f"there is a queue pair {number}")
        self.queue_pairs[number] = QueuePair(self, domain, number, opcodes.TRANSPORTS[transport], depth, qkey)
        self.driver.queue_pair_created()
        return self.queue_pairs[number]

    def _free_number(self) -> int:
        if len(self.queue_pairs) > _LAST_QPN - _FIRST_QPN:
            raise refusal(errno.ENOMEM, "every queue pair number is taken")
        # Numbers go round, so that a late packet does not find a new queue pair under an old number.
        number = self._last_qpn
        while number == self._last_qpn or number in self.queue_pairs:
            number = number + 1 if number < _LAST_QPN else _FIRST_QPN
        self._last_qpn = number
        return number

    def destroy_queue_pair(self, queue_pair: QueuePair) -> None:
        self.groups.detach_everywhere(queue_pair)
        self._awake.pop(queue_pair, None)
        self._timed.pop(queue_pair, None)
        del self.queue_pairs[queue_pair.number]

    def wake(self, queue_pair: QueuePair) -> None:
        self._awake[queue_pair] = None

    def work(self) -> bool:
        """Act on timers and give each queue pair a turn. Return whether to come back without waiting."""
        before = self.activity
        self.send_answers()
        for queue_pair in self._timed:
            if queue_pair.requester.expire(self.now):
                self.activity += 1
                self.wake(queue_pair)
        turn, self._awake = self._awake, {}
        for queue_pair in turn:
            waiting = len(queue_pair.requester)
            if queue_pair.send():
                self.wake(queue_pair)
            self.activity += waiting - len(queue_pair.requester)
        self._timed.update(turn)
        self.finish_receiving()
        return self.activity != before and bool(self._awake or self._looped)

    def finish_receiving(self) -> None:
        """Take the packets that the device has sent to itself, and send every answer that is owed."""
        self.activity += len(self._looped)
        for _ in range(len(self._looped)):
            self.receive(self._looped.popleft())
        self.send_answers()

    def deadline(self, now: float) -> float | None:
        """When `work` is next due, if no packet or request comes first."""
        deadlines = {queue_pair: queue_pair.requester.deadline(now) for queue_pair in self._timed}
        running = {queue_pair: due for queue_pair, due in deadlines.items() if due is not None}
        self._timed = dict.fromkeys(running)
        return min(running.values(), default=None)

    # Packets out

    def expect_traffic(self, route: Route) -> None:
        if route.destination not in self.addresses:
            self.link.greet(route.destination)

    def room(self, route: Route, payload_bytes: int) -> int:
        if route.destination in self.addresses:
            return _LOOPBACK_ROOM
        return self.link.room(route.destination, payload_bytes + LARGEST_OVERHEAD)

    def answer(self, route: Route, datagrams: list[bytes], may_wait: bool) -> None:
        """Send acknowledgements, behind those that wait and no later than the end of the turn."""
        if route is not self._answer_route:
            self.send_answers()
            self._answer_route = route
        self._answers += datagrams
        if not may_wait or len(self._answers) >= _ANSWER_BATCH:
            self.send_answers()

    def withdraw_answers(self, route: Route) -> None:
        """Drop the ACKs that wait, because one that covers them is coming."""
        if route is self._answer_route:
            self._answers.clear()

    def send_answers(self) -> None:
        if self._answers and self._answer_route is not None:
            answers, self._answers = self._answers, []
            self.transmit(self._answer_route, answers)

    def transmit(self, route: Route, datagrams: list[bytes]) -> bool:
        """Send and count. Return False if the IP stack refused a packet; one that is merely lost was sent."""
        self.activity += 1
        if self.transmit_gate.restricted:
            datagrams = [each for each in datagrams if self.transmit_gate.admits(len(each), self.now)]
        if route.destination in self.addresses:
            self._looped.extend(datagrams)
            taken, error = len(datagrams), 0
        else:
            taken, error = self.link.send(route.destination, datagrams)
        self.counters.count_sent(route.destination, taken, sum(map(len, datagrams[:taken])))
        # rxe looks for a route before it builds a packet, and counts only what fails later.
        if error and error not in _NO_ROUTE:
            self.counters.values["send_err"] += 1
        return not error

    # Packets in

    def receive(self, datagram: bytes) -> None:
        """Take an IP datagram for UDP port 4791. One that fails a check moves no counter."""
        self.receive_all((datagram,))

    def receive_all(self, datagrams: Iterable[bytes]) -> None:
        """The same as `receive` on each, but packets that share a header are checked and counted together."""
        for run in decode_runs(datagrams):
            if len(run) > 1 and self._header_admits(run[0]):
                first = run[0]
                self.counters.count_received(first.destination, len(run), len(run) * len(first.datagram))
                self.queue_pairs[first.qpn].receive_all(run)
            else:
                for packet in run:
                    self._take(packet)

    def _header_admits(self, packet: Packet) -> bool:
        """Whether every packet with this header goes to a connected queue pair, with nothing else to do on the way."""
        if self.faults or self.receive_gate.restricted or self._is_marked(packet):
            return False
        if packet.opcode.transport not in _CONNECTED or packet.destination not in self.addresses:
            return False
        return packet.qpn in self.queue_pairs and self.queue_pairs[packet.qpn].accepts(packet)

    def _is_marked(self, packet: Packet) -> bool:
        return self.profile.congestion and packet.traffic_class & 3 == _CONGESTION_EXPERIENCED

    def _take(self, packet: Packet) -> None:
        if self.faults and self._is_damaged(packet):
            return
        if packet.destination not in self.addresses and not (
            self.profile.multicast and is_multicast(packet.destination)
        ):
            return
        if packet.opcode.kind == opcodes.NOTIFICATION:
            if packet.qpn in self.queue_pairs:
                self.counters.count_optional("cc_rx_cnp_pkts")
        elif packet.qpn == MULTICAST_QPN:
            if self._admit(packet):
                self.groups.deliver(packet)
        else:
            receiver = self.queue_pairs.get(packet.qpn) or (self.agent if packet.qpn == management.QPN else None)
            if receiver is not None and receiver.accepts(packet) and self._admit(packet):
                receiver.receive(packet)

    def _is_damaged(self, packet: Packet) -> bool:
        """A bad cable spoils a share of the frames that cross it, which the port counts and throws away."""
        if CRC_ERRORS not in self.faults or packet.source in self.addresses:
            return False
        self._frames_over_bad_cable += 1
        if self._frames_over_bad_cable % _DAMAGED_ONE_IN:
            return False
        self.counters.values["damaged_frames"] += 1
        return True

    def _admit(self, packet: Packet) -> bool:
        size = len(packet.datagram)
        if self.receive_gate.restricted and not self.receive_gate.admits(size, self.now):
            return False
        self.counters.count_received(packet.destination, 1, size)
        if self._is_marked(packet):
            self.counters.count_optional("cc_rx_ce_pkts")
            self._notify_congestion(packet)
        if self.faults and CORRUPT_PAYLOAD in self.faults and packet.payload:
            packet.payload = packet.payload[:-1] + bytes([packet.payload[-1] ^ 0xFF])
        return True

    def _notify_congestion(self, marked: Packet) -> None:
        """Answer a marked unicast packet with a CNP, which moves none of the ordinary counters."""
        queue_pair = self.queue_pairs.get(marked.qpn)
        if queue_pair is None or marked.destination not in self.addresses:
            return
        if queue_pair.transport == opcodes.UD:
            sender = marked.qkey_and_source_qpn[1]
            route = Route(marked.destination, marked.source, sender, datagram_source_port(queue_pair.number))
        else:
            route = queue_pair.route
        notification = route.encode(opcodes.CNP, 0, bytes(opcodes.CNP_RESERVED_BYTES))
        if route.destination in self.addresses:
            self._looped.append(notification)
        elif self.link.send(route.destination, [notification])[1]:
            return
        self.counters.count_optional("cc_tx_cnp_pkts")
