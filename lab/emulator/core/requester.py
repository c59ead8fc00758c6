"""The sending half of a queue pair: send work requests in order, match the answers, and go back on loss.

PSNs here count up without wrapping, and are cut to 24 bits only on the wire. A request owns a fixed range of
them, so resending is no more than moving `_next_psn` back to `_unacknowledged`.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Sequence

from . import opcodes, work
from .messages import SENDS, Message, Segmenter, datagram
from .packets import PSN_MASK, Packet, Route, psn_distance
from .work import Completion, Connection, SendRequest, make_completion

if TYPE_CHECKING:
    from .queue_pair import QueuePair

_WINDOW = 129  # rxe pauses when more than 128 PSNs are unacknowledged
_UNLIMITED_RETRIES = 7
_DONE_COUNTS = {
    **dict.fromkeys(SENDS, "sends_done"),
    work.OP_WRITE: "writes_done",
    work.OP_WRITE_IMM: "writes_done",
    work.OP_READ: "reads_done",
}
_NAK_STATUS = {
    opcodes.NAK_INVALID_REQUEST: work.REMOTE_INVALID_REQUEST,
    opcodes.NAK_ACCESS: work.REMOTE_ACCESS_ERROR,
}


def _rnr_seconds(code: int) -> float:
    """The RNR timer's codes run 0.01, 0.02, 0.03, 0.04, 0.06, 0.08 ms and so on, with 0 as the longest."""
    code = code or 32
    return 1e-5 if code == 1 else 1e-5 * (2 + code % 2) * (1 << code // 2 - 1)


class Requester:
    def __init__(self, queue_pair: QueuePair, connection: Connection) -> None:
        self._qp = queue_pair
        self._device = queue_pair.device
        self._counts = queue_pair.device.counters.values
        self._connection = connection
        self._reliable = queue_pair.transport == opcodes.RC
        self._mtu = connection.mtu
        self._unsent: deque[Message] = deque()  # its head may be partly sent
        self._sent: deque[Message] = deque()
        self._unacknowledged = self._next_psn = self._highest_psn = self._unassigned = connection.send_psn
        self._segmenter = Segmenter(queue_pair.transport, connection.mtu)
        self._fetches = 0
        self._refill_retries()
        self._timeout = 4.096e-6 * (1 << connection.timeout) if connection.timeout else None
        self._deadline: float | None = None
        self._rnr_deadline: float | None = None
        self._restart_timer = False
        self._paused = False

    def __len__(self) -> int:
        return len(self._sent) + len(self._unsent)

    def post(self, requests: Sequence[SendRequest]) -> None:
        domain, transport = self._qp.domain, self._qp.transport
        for request in requests:
            message = Message(request, domain, transport, self._mtu, self._unassigned)
            self._unassigned = message.end_psn
            self._unsent.append(message)

    def flush(self) -> None:
        self._device.counters.failed_sends[work.FLUSHED] += len(self)
        for message in (*self._sent, *self._unsent):
            self._qp.complete(Completion(self._qp.number, message.request.id, False, work.FLUSHED))
        self._sent.clear()
        self._unsent.clear()
        self._deadline = self._rnr_deadline = None

    # Sending

    def send(self, budget: int) -> bool:
        """Send up to `budget` packets. Return whether more could go with no answer from the peer."""
        self._paused = False
        try:
            if self._qp.transport == opcodes.UD:
                for _ in range(min(budget, len(self._unsent))):
                    if not self._send_datagram(self._unsent[0]):
                        break
            elif self._may_send():
                self._send_burst(budget)
        except work.MemoryGone:
            self._qp.fail()
        return self._may_send()

    def _may_send(self) -> bool:
        if not self._unsent or (self._reliable and self._next_psn >= self._unacknowledged + _WINDOW):
            return False
        message = self._unsent[0]
        if self._fetches and message.request.fenced:
            return False
        return not message.is_fetch or self._fetches < self._connection.max_fetches

    def _room(self, route: Route, payload_bytes: int) -> int:
        room = self._device.room(route, payload_bytes)
        self._paused, self._restart_timer = not room, True
        return room

    def _send_burst(self, budget: int) -> None:
        route = self._qp.route
        room = min(budget, self._room(route, self._mtu))
        packets = self._short_messages(route, room)
        is_valid = True
        while len(packets) < room and self._may_send():
            message = self._unsent[0]
            if message.buffer is None:
                is_valid = False
                break
            end = message.end_psn
            if message.is_fetch:
                packets.append(self._segmenter.fetch(route, message, message.buffer, self._next_psn))
            elif end == message.first_psn + 1:
                packets.append(self._segmenter.only(route, message, message.buffer))
            else:
                window_end = self._unacknowledged + _WINDOW if self._reliable else end
                end = min(end, window_end, self._next_psn + room - len(packets))
                packets += self._segmenter.data(route, message, message.buffer, range(self._next_psn, end))
            if self._next_psn < self._highest_psn:
                self._count_resent(message, end)
            self._move_on(message, end)
        was_sent = not packets or self._device.transmit(route, packets)
        while was_sent and self._sent and not self._reliable:
            self._retire(work.SUCCESS)
        if not (was_sent and is_valid):
            self._qp.fail()

    def _short_messages(self, route: Route, room: int) -> list[bytes]:
        """Move past the SENDs and WRITEs of one packet that open the queue, if nothing is resent or waited for."""
        if self._fetches or self._next_psn < self._highest_psn:
            return []
        if self._reliable:
            room = min(room, self._unacknowledged + _WINDOW - self._next_psn)
        unsent, sent, only, packets = self._unsent, self._sent, self._segmenter.only, []
        for _ in range(min(room, len(unsent))):
            message = unsent[0]
            if message.is_fetch or message.buffer is None or message.end_psn != message.first_psn + 1:
                break
            packets.append(only(route, message, message.buffer))
            sent.append(unsent.popleft())
        self._next_psn = self._highest_psn = self._next_psn + len(packets)
        return packets

    def _count_resent(self, message: Message, end: int) -> None:
        self._counts["resent_packets"] += 1 if message.is_fetch else min(end, self._highest_psn) - self._next_psn

    def _send_datagram(self, message: Message) -> bool:
        qp, length = self._qp, message.request.length
        route = qp.route_for(message.request)
        if route is None or message.buffer is None:
            qp.fail()
            return False
        # A message that is too long for one packet succeeds, and nothing is sent.
        if length <= self._device.active_mtu:
            if not self._room(route, length):
                return False
            packet = datagram(route, message, message.buffer, qp.number)
            if not self._device.transmit(route, [packet]):
                qp.fail()
                return False
            self._device.groups.loop_back(route, packet, qp)
        self._retire(work.SUCCESS)
        return True

    def _move_on(self, message: Message, psn: int) -> None:
        self._next_psn = psn
        if psn > self._highest_psn:
            self._highest_psn = psn
        if psn == message.end_psn:
            self._sent.append(self._unsent.popleft())
            self._fetches += message.is_fetch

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

    def take_plain_acks(self, packets: list[Packet]) -> int:
        """Take ACKs for as long as each does no more than end the oldest SEND or WRITE. Return how many did."""
        sent, counts, qp, taken = self._sent, self._counts, self._qp, 0
        for packet in packets:
            if not sent or packet.datagram[packet.extension] & opcodes.SYNDROME_TYPE:
                break
            message = sent[0]
            if message.is_fetch or packet.psn != (message.end_psn - 1) & PSN_MASK:
                break
            request = sent.popleft().request
            self._unacknowledged = message.end_psn
            counts["rdma_sends"] += request.op in SENDS
            counts[_DONE_COUNTS[request.op]] += 1
            qp.complete(make_completion((qp.number, request.id, False, work.SUCCESS, request.length, False, 0, 0)))
            taken += 1
        if taken:
            self._restart_timer = True
            self._refill_retries()
        return taken

    def _message_answered(self, psn: int) -> Message | None:
        """The oldest message that an answer leaves open. It also acknowledges every SEND and WRITE before it."""
        while self._sent or self._unsent:
            message = (self._sent or self._unsent)[0]
            if psn < message.end_psn:
                return message if psn >= message.first_psn else None
            if message.is_fetch:
                self._counts["implied_naks"] += not self._retrying
                self._retry()
                return None
            self._acknowledge(message, message.end_psn)
        return None

    def _acknowledge(self, message: Message, up_to: int) -> None:
        self._refill_retries()
        self._advance(message, up_to)
        if up_to == message.end_psn:
            self._retire(work.SUCCESS)

    def _advance(self, message: Message, up_to: int) -> None:
        self._unacknowledged = up_to
        # An answer to the first attempt can overtake a resend.
        if self._next_psn < up_to:
            self._move_on(message, up_to)

    def _take_fetched(self, message: Message, packet: Packet, syndrome: int) -> None:
        request = message.request
        done = (self._unacknowledged - message.first_psn) * self._mtu
        if request.op == work.OP_ATOMIC_WRITE:
            data = b""
            expected = packet.opcode.kind == opcodes.READ_RESPONSE and not packet.payload
        elif packet.opcode.kind == opcodes.READ_RESPONSE:
            data = packet.payload
            expected = request.op == work.OP_READ and len(data) == min(self._mtu, request.length - done)
        else:
            # The original value is big-endian on the wire and in the host's order in memory.
            data = work.NATIVE_U64.pack(int.from_bytes(packet.datagram[packet.extension + 4 :][:8], "big"))
            expected = request.op > work.OP_READ
        buffer = message.buffer
        if buffer is None or not expected or syndrome & opcodes.SYNDROME_TYPE:
            self._give_up(work.BAD_RESPONSE)
            return
        try:
            buffer[request.offset + done : request.offset + done + len(data)] = data
        except work.MemoryGone:
            self._give_up(work.LOCAL_PROTECTION_ERROR)
        else:
            self._acknowledge(message, self._unacknowledged + 1)

    def _take_nak(self, message: Message, psn: int, syndrome: int) -> None:
        is_rnr = syndrome & opcodes.SYNDROME_TYPE == opcodes.RNR_NAK
        if not is_rnr and syndrome != opcodes.NAK_SEQUENCE:
            self._give_up(_NAK_STATUS.get(syndrome, work.REMOTE_OPERATION_ERROR))
        elif psn < self._unacknowledged or (message.is_fetch and psn > self._unacknowledged):
            return
        elif is_rnr:
            self._wait_for_receiver(syndrome & ~opcodes.SYNDROME_TYPE)
        else:
            self._counts["sequence_naks"] += 1
            # rxe counts a sequence NAK only if it acknowledges something.
            if psn > self._unacknowledged:
                self._counts["rcvd_seq_err"] += 1
                self._advance(message, psn)
            self._retry()

    def _retire(self, status: int) -> None:
        message = (self._sent or self._unsent).popleft()
        request = message.request
        self._fetches -= message.is_fetch
        if request.op in SENDS:
            self._counts["rdma_sends"] += 1
        if status:
            self._device.counters.failed_sends[status] += 1
        elif request.op in _DONE_COUNTS:
            self._counts[_DONE_COUNTS[request.op]] += 1
        length = 0 if status else request.length
        self._qp.complete(make_completion((self._qp.number, request.id, False, status, length, False, 0, 0)))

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
            self._counts["ack_timeouts"] += 1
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
