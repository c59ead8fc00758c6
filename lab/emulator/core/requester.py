"""The sending half of a queue pair: cut work requests into packets, match the answers, and go back on loss.

PSNs here count up without wrapping, and are cut to 24 bits only on the wire. A request owns a fixed range of
them, so resending is no more than moving `_next_psn` back to `_unacknowledged`.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from . import opcodes, work
from .packets import ACK_REQUEST, ATOMIC_ETH, DETH, PSN_MASK, RETH, WORD, Packet, Route, packet_count, psn_distance
from .work import Completion, Connection, SendRequest

if TYPE_CHECKING:
    from .queue_pair import QueuePair

_WINDOW = 129  # rxe pauses when more than 128 PSNs are unacknowledged
_PACKETS_PER_ACK = 66
_UNLIMITED_RETRIES = 7
_OUTSTANDING_FETCHES = 16

_SENDS = (work.OP_SEND, work.OP_SEND_IMM)
_WITH_IMMEDIATE = (work.OP_SEND_IMM, work.OP_WRITE_IMM)
_ALLOWED = {opcodes.RC: range(7), opcodes.UC: range(work.OP_READ), opcodes.UD: _SENDS}
_NAK_STATUS = {
    opcodes.NAK_INVALID_REQUEST: work.REMOTE_INVALID_REQUEST,
    opcodes.NAK_ACCESS: work.REMOTE_ACCESS_ERROR,
}


def _rnr_seconds(code: int) -> float:
    """The RNR timer's codes run 0.01, 0.02, 0.03, 0.04, 0.06, 0.08 ms and so on, with 0 as the longest."""
    code = code or 32
    return 1e-5 if code == 1 else 1e-5 * (2 + code % 2) * (1 << code // 2 - 1)


class _Message:
    """A work request and its PSNs. A fetch is a READ or an atomic: only its own answer completes it."""

    __slots__ = ("end_psn", "first_psn", "is_fetch", "request")

    def __init__(self, request: SendRequest, first_psn: int, packets: int) -> None:
        self.request = request
        self.first_psn = first_psn
        self.end_psn = first_psn + packets
        self.is_fetch = request.op >= work.OP_READ


class Requester:
    def __init__(self, queue_pair: QueuePair, connection: Connection) -> None:
        self._qp = queue_pair
        self._device = queue_pair.device
        self._counts = queue_pair.device.counters.values
        self._connection = connection
        self._reliable = queue_pair.transport == opcodes.RC
        self._mtu = connection.mtu
        self._unsent: deque[_Message] = deque()  # its head may be partly sent
        self._sent: deque[_Message] = deque()
        self._unacknowledged = self._next_psn = self._highest_psn = self._unassigned = connection.send_psn
        self._since_ack_request = 0
        self._fetches = 0
        self._refill_retries()
        self._timeout = 4.096e-6 * (1 << connection.timeout) if connection.timeout else None
        self._deadline: float | None = None
        self._rnr_deadline: float | None = None
        self._restart_timer = False
        self._paused = False

    def __len__(self) -> int:
        return len(self._sent) + len(self._unsent)

    def post(self, request: SendRequest) -> None:
        one_packet = request.op > work.OP_READ or self._qp.transport == opcodes.UD
        message = _Message(request, self._unassigned, 1 if one_packet else packet_count(request.length, self._mtu))
        self._unassigned = message.end_psn
        self._unsent.append(message)

    def flush(self) -> None:
        for message in (*self._sent, *self._unsent):
            self._qp.complete(Completion(self._qp.number, message.request.id, False, work.FLUSHED))
        self._sent.clear()
        self._unsent.clear()
        self._deadline = self._rnr_deadline = None

    # Sending

    def send(self, budget: int) -> bool:
        """Send up to `budget` packets. Return whether more could go with no answer from the peer."""
        self._paused = False
        while self._unsent and budget > 0:
            message = self._unsent[0]
            window = self._unacknowledged + _WINDOW - self._next_psn if self._reliable else budget
            if window <= 0 or (message.is_fetch and self._fetches >= _OUTSTANDING_FETCHES):
                return False
            sent = self._send_part(message, min(window, budget))
            if not sent:
                break
            budget -= sent
        return bool(self._unsent)

    def _send_part(self, message: _Message, limit: int) -> int:
        qp, request = self._qp, message.request
        route = qp.route_for(request)
        buffer = qp.domain.local(request.key, request.offset, request.length)
        if route is None or buffer is None or not self._is_valid(request):
            qp.fail()
            return 0
        limit = min(limit, self._device.room(route, 0 if message.is_fetch else min(request.length, self._mtu)))
        if not limit:
            self._paused = self._restart_timer = True
            return 0
        if message.is_fetch:
            packets, end = [self._fetch_packet(message, route)], message.end_psn
        elif qp.transport == opcodes.UD:
            return self._send_datagram(message, route, buffer)
        else:
            end = min(message.end_psn, self._next_psn + limit)
            packets = self._data_packets(message, route, buffer, end)
        if not self._device.transmit(route, packets):
            qp.fail()
            return 0
        self._move_on(message, end)
        return len(packets)

    def _is_valid(self, request: SendRequest) -> bool:
        fits = request.length >= 8 if request.op > work.OP_READ else request.length <= work.LARGEST_MESSAGE
        return fits and request.op in _ALLOWED[self._qp.transport]

    def _move_on(self, message: _Message, psn: int) -> None:
        self._next_psn = psn
        self._highest_psn = max(self._highest_psn, psn)
        self._restart_timer = True
        if psn == message.end_psn:
            self._sent.append(self._unsent.popleft())
            self._fetches += message.is_fetch
            if not self._reliable:
                self._retire(work.SUCCESS)

    def _send_datagram(self, message: _Message, route: Route, buffer: work.Buffer) -> int:
        request = message.request
        # A message that is too long for one packet succeeds, and nothing is sent.
        if request.length <= self._device.active_mtu:
            immediate = request.op == work.OP_SEND_IMM
            body = DETH.pack(request.qkey, self._qp.number) + (WORD.pack(request.immediate) if immediate else b"")
            body += buffer[request.offset : request.offset + request.length]
            packet = route.encode(opcodes.UD_SEND + immediate, self._next_psn & PSN_MASK, body)
            if not self._device.transmit(route, [packet]):
                self._qp.fail()
                return 0
            self._device.groups.loop_back(route, packet, self._qp)
        self._device.activity += 1
        self._move_on(message, message.end_psn)
        return 1

    def _data_packets(self, message: _Message, route: Route, buffer: work.Buffer, end: int) -> list[bytes]:
        request, mtu, encode = message.request, self._mtu, route.encode
        first, last = message.first_psn, message.end_psn - 1
        base = self._qp.transport + (opcodes.SEND_FIRST if request.op in _SENDS else opcodes.WRITE_FIRST)
        offset = request.offset + (self._next_psn - first) * mtu
        packets = []
        for psn in range(self._next_psn, end):
            if first < psn < last:
                code, body = base + opcodes.MIDDLE, bytes(buffer[offset : offset + mtu])
            else:
                step, headers = self._edge(request, psn == first, psn == last)
                code, body = base + step, headers + buffer[offset : min(offset + mtu, request.offset + request.length)]
            offset += mtu
            word = psn & PSN_MASK
            if self._reliable:
                self._since_ack_request += 1
                if psn == last or self._since_ack_request == _PACKETS_PER_ACK:
                    self._since_ack_request = 0
                    word |= ACK_REQUEST
            packets.append(encode(code, word, body))
        return packets

    @staticmethod
    def _edge(request: SendRequest, first: bool, last: bool) -> tuple[int, bytes]:
        """The opcode step and extension headers of a message's first or last packet."""
        headers = b""
        if first and request.op not in _SENDS:
            headers = RETH.pack(request.remote_address, request.rkey, request.length)
        if not last:
            return 0, headers
        step = opcodes.ONLY if first else opcodes.LAST
        if request.op in _WITH_IMMEDIATE:
            return step + 1, headers + WORD.pack(request.immediate)
        return step, headers

    def _fetch_packet(self, message: _Message, route: Route) -> bytes:
        request = message.request
        address, key = request.remote_address, request.rkey
        if request.op == work.OP_READ:
            done = (self._next_psn - message.first_psn) * self._mtu
            code, body = opcodes.READ_REQUEST, RETH.pack((address + done) % 2**64, key, request.length - done)
        elif request.op == work.OP_FETCH_ADD:
            code, body = opcodes.FETCH_ADD, ATOMIC_ETH.pack(address, key, request.compare_add, 0)
        else:
            code, body = opcodes.COMPARE_SWAP, ATOMIC_ETH.pack(address, key, request.swap, request.compare_add)
        self._since_ack_request = 0
        return route.encode(code, self._next_psn & PSN_MASK | ACK_REQUEST, body)

    # Answers

    def receive(self, packet: Packet) -> None:
        self._restart_timer = True
        psn = self._unacknowledged + psn_distance(packet.psn, self._unacknowledged)
        message = self._message_answered(psn) if psn < self._highest_psn else None
        if message is None:
            return
        syndrome = packet.datagram[packet.extension] if packet.opcode.extension else opcodes.ACK_UNLIMITED
        if packet.opcode.kind != opcodes.ACK:
            if psn == self._unacknowledged:
                self._take_fetched(message, packet, syndrome)
        elif syndrome & opcodes.SYNDROME_TYPE:
            self._take_nak(message, psn, syndrome)
        elif psn >= self._unacknowledged and not message.is_fetch:
            self._acknowledge(message, psn + 1)

    def _message_answered(self, psn: int) -> _Message | None:
        """The oldest message that an answer leaves open. It also acknowledges every SEND and WRITE before it."""
        while self._sent or self._unsent:
            message = (self._sent or self._unsent)[0]
            if psn < message.end_psn:
                return message if psn >= message.first_psn else None
            if message.is_fetch:
                self._retry()
                return None
            self._acknowledge(message, message.end_psn)
        return None

    def _acknowledge(self, message: _Message, up_to: int) -> None:
        self._refill_retries()
        self._advance(message, up_to)
        if up_to == message.end_psn:
            self._retire(work.SUCCESS)

    def _advance(self, message: _Message, up_to: int) -> None:
        self._unacknowledged = up_to
        # An answer to the first attempt can overtake a resend.
        if self._next_psn < up_to:
            self._move_on(message, up_to)

    def _take_fetched(self, message: _Message, packet: Packet, syndrome: int) -> None:
        request = message.request
        done = (self._unacknowledged - message.first_psn) * self._mtu
        if packet.opcode.kind == opcodes.READ_RESPONSE:
            data = packet.payload
            expected = request.op == work.OP_READ and len(data) == min(self._mtu, request.length - done)
        else:
            # The original value is big-endian on the wire and in the host's order in memory.
            data = work.NATIVE_U64.pack(int.from_bytes(packet.datagram[packet.extension + 4 :][:8], "big"))
            expected = request.op > work.OP_READ
        buffer = self._qp.domain.local(request.key, request.offset, request.length)
        if buffer is None or not expected or syndrome & opcodes.SYNDROME_TYPE:
            self._give_up(work.BAD_RESPONSE)
            return
        buffer[request.offset + done : request.offset + done + len(data)] = data
        self._acknowledge(message, self._unacknowledged + 1)

    def _take_nak(self, message: _Message, psn: int, syndrome: int) -> None:
        is_rnr = syndrome & opcodes.SYNDROME_TYPE == opcodes.RNR_NAK
        if not is_rnr and syndrome != opcodes.NAK_SEQUENCE:
            self._give_up(_NAK_STATUS.get(syndrome, work.REMOTE_OPERATION_ERROR))
        elif psn < self._unacknowledged or (message.is_fetch and psn > self._unacknowledged):
            return
        elif is_rnr:
            self._wait_for_receiver(syndrome & ~opcodes.SYNDROME_TYPE)
        else:
            # rxe counts a sequence NAK only if it acknowledges something.
            if psn > self._unacknowledged:
                self._counts["rcvd_seq_err"] += 1
                self._advance(message, psn)
            self._retry()

    def _retire(self, status: int) -> None:
        message = (self._sent or self._unsent).popleft()
        request = message.request
        self._fetches -= message.is_fetch
        if request.op in _SENDS:
            self._counts["rdma_sends"] += 1
        self._qp.complete(Completion(self._qp.number, request.id, False, status, 0 if status else request.length))

    # Recovery

    def _refill_retries(self) -> None:
        self._retries = self._connection.retry_count
        self._rnr_retries = self._connection.rnr_retry
        self._retrying = False

    def _give_up(self, status: int) -> None:
        self._retire(status)
        self._qp.fail()

    def _wait_for_receiver(self, timer_code: int) -> None:
        self._counts["rcvd_rnr_err"] += 1
        if not self._rnr_retries:
            self._counts["retry_rnr_exceeded_err"] += 1
            self._give_up(work.RNR_RETRIES_EXCEEDED)
            return
        self._rnr_retries -= self._rnr_retries != _UNLIMITED_RETRIES
        self._rnr_deadline = self._device.now + max(_rnr_seconds(timer_code), work.KERNEL_TICK)

    def _retry(self) -> None:
        """Start a round of resending, unless one is under way."""
        if self._retrying:
            return
        if not self._retries:
            self._counts["retry_exceeded_err"] += 1
            self._give_up(work.RETRIES_EXCEEDED)
            return
        self._retries -= self._retries != _UNLIMITED_RETRIES
        self._counts["completer_retry_err"] += 1
        self._retrying = True
        if self._rnr_deadline is None:
            self._rewind()

    def _rewind(self) -> None:
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._fetches = 0
        self._next_psn = self._unacknowledged

    def expire(self, now: float) -> bool:
        """Act on a timer that has run out, and return whether there was one."""
        if self._rnr_deadline is not None:
            if now < self._rnr_deadline:
                return False
            self._rnr_deadline = None
            self._rewind()
        elif self._deadline is None or now < self._deadline or self._restart_timer or self._paused:
            return False
        else:
            self._retrying = False
            self._retry()
        self._restart_timer = True
        return True

    def deadline(self, now: float) -> float | None:
        """When `expire` is next due. The ACK timer restarts here, so that time spent sending is not waiting."""
        if self._restart_timer:
            self._restart_timer = False
            waiting = self._reliable and len(self) and self._next_psn > self._unacknowledged
            self._deadline = now + self._timeout if waiting and self._timeout else None
        return self._deadline if self._rnr_deadline is None else self._rnr_deadline
