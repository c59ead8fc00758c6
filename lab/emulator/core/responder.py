"""The receiving half of a queue pair: check each request's order and rights, carry it out, and answer."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from . import opcodes, work
from .packets import ATOMIC_ETH, PSN_MASK, RETH, WORD, Packet, packet_count, psn_distance
from .work import Buffer, Completion, Connection, ReceiveRequest, make_completion

if TYPE_CHECKING:
    from .queue_pair import QueuePair

_REMEMBERED_FETCHES = 128
_BACKLOG_PACKETS = 1024
_RECEIVE_STATUS = {
    opcodes.NAK_INVALID_REQUEST: work.REMOTE_INVALID_REQUEST,
    opcodes.NAK_ACCESS: work.REMOTE_ACCESS_ERROR,
    opcodes.NAK_OPERATION: work.LOCAL_OPERATION_ERROR,
}


class _Refused(Exception):
    """A request cannot be carried out. `syndrome` is what RC answers."""

    def __init__(self, syndrome: int) -> None:
        self.syndrome = syndrome


class _Fetch(NamedTuple):
    """A READ or an atomic that was served, kept in case its answer is lost. `original` is an atomic's."""

    first_psn: int
    packets: int
    address: int
    key: int
    length: int
    original: int | None = None


class _Span:
    """What is left of a range of memory that is being filled or read."""

    __slots__ = ("buffer", "end", "offset", "start")

    def __init__(self, buffer: Buffer, offset: int, length: int) -> None:
        self.buffer = buffer
        self.start = self.offset = offset
        self.end = offset + length


class Responder:
    def __init__(self, queue_pair: QueuePair, connection: Connection) -> None:
        self._qp = queue_pair
        self._device = queue_pair.device
        self._counts = queue_pair.device.counters.values
        self._reliable = queue_pair.transport == opcodes.RC
        self._mtu = connection.mtu
        self.set_rnr_timer(connection.min_rnr_timer)
        self._expected_psn = connection.receive_psn
        self._last_acknowledged = (connection.receive_psn - 1) & PSN_MASK
        self._messages = 0
        self._ack_runs = queue_pair.device.profile.ack_runs
        self._run_left = 0  # packets until an ACK is volunteered
        self._gap_reported = False
        self._skipping = False  # the rest of a broken UC message
        self._unfinished: int | None = None  # SEND or WRITE, between a message's first and last packets
        self._holds_receive = False
        self._target = _Span(bytearray(), 0, 0)
        self._fetches: deque[_Fetch] = deque(maxlen=_REMEMBERED_FETCHES)
        self._reply: _Span | None = None
        self._reply_psn = 0
        self._reply_opens = False
        # Answers leave in order, so requests wait here while a READ is being answered.
        self._backlog: deque[Packet] = deque()

    def set_rnr_timer(self, code: int) -> None:
        self._rnr_syndrome = opcodes.RNR_NAK | code

    def flush(self) -> None:
        self._reply = None
        self._backlog.clear()

    def receive(self, packet: Packet) -> None:
        if self._reply is not None:
            if len(self._backlog) < _BACKLOG_PACKETS:
                self._backlog.append(packet)
            return
        try:
            if self._qp.transport == opcodes.UD:
                self._take_datagram(packet)
            elif self._is_next_reliable(packet) if self._reliable else self._is_next_unreliable(packet):
                self._execute(packet)
        except _Refused as refused:
            self._refuse(packet.psn, refused.syndrome)
        except work.MemoryGone:
            self._refuse(packet.psn, opcodes.NAK_OPERATION)

    # Streams of short messages

    def take_short_messages(self, packets: list[Packet]) -> int:
        """Serve RC SENDs, or WRITEs, of one packet each for as long as nothing is amiss. Return how many it served.

        `receive` would do the same with them, more slowly. It takes the rest, and decides what is wrong with them.
        """
        is_busy = self._reply is not None or self._unfinished is not None
        if is_busy or self._ack_runs or len(packets[0].payload) > self._mtu:
            return 0
        is_send = packets[0].opcode.kind == opcodes.SEND
        serve = self._serve_short_send if is_send else self._serve_short_write
        qp, psn, served = self._qp, self._expected_psn, 0
        with contextlib.suppress(work.MemoryGone):
            for packet in packets:
                if packet.psn != psn or not packet.ack_request or qp.failed or not serve(packet):
                    break
                psn, served = (psn + 1) & PSN_MASK, served + 1
        if served:
            acks = qp.route.acknowledgements(self._expected_psn, self._messages + 1, served)
            self._expected_psn, self._last_acknowledged = psn, (psn - 1) & PSN_MASK
            self._messages += served
            self._gap_reported = False
            self._counts["sends_served" if is_send else "writes_served"] += served
            self._device.answer(qp.route, acks, may_wait=True)
        return served

    def _serve_short_send(self, packet: Packet) -> bool:
        qp, size = self._qp, len(packet.payload)
        if not qp.receives:
            return False
        identifier, key, offset, length = qp.receives[0]
        buffer = qp.domain.local(key, offset, length)
        if buffer is None or size > length:
            return False
        buffer[offset : offset + size] = packet.payload
        qp.receives.popleft()
        self._holds_receive = False
        self._counts["rdma_recvs"] += 1
        qp.domain.deliver(make_completion((qp.number, identifier, True, work.SUCCESS, size, False, 0, 0)), packet)
        return True

    def _serve_short_write(self, packet: Packet) -> bool:
        address, key, length = RETH.unpack_from(packet.datagram, packet.extension)
        if length != len(packet.payload) or not self._qp.access & work.REMOTE_WRITE:
            return False
        place = self._qp.domain.remote(key, address, length, work.REMOTE_WRITE)
        if place is None:
            return False
        buffer, offset = place
        buffer[offset : offset + length] = packet.payload
        return True

    # Order

    def _is_next_reliable(self, packet: Packet) -> bool:
        if packet.psn == self._expected_psn:
            self._gap_reported = False
            if self._unfinished != (None if packet.opcode.first else packet.opcode.kind):
                raise _Refused(opcodes.NAK_INVALID_REQUEST)
            return True
        if psn_distance(packet.psn, self._expected_psn) < 0:
            self._counts["duplicate_request"] += 1
            self._answer_again(packet)
            return False
        self._counts["early_packets"] += 1
        if not self._gap_reported:
            self._gap_reported = True
            self._counts["out_of_seq_request"] += 1
            self._answer(opcodes.NAK_SEQUENCE, self._expected_psn)
        return False

    def _is_next_unreliable(self, packet: Packet) -> bool:
        opcode = packet.opcode
        if self._skipping or packet.psn != self._expected_psn:
            self._skipping = not opcode.first
            if self._skipping:
                return False
        if self._unfinished == (None if opcode.first else opcode.kind):
            return True
        if self._unfinished is None:
            self._skipping = True
        elif self._holds_receive:
            # rxe drops the message that follows a broken one too. After a broken WRITE it never recovers.
            self._unfinished = None
        return False

    def _answer_again(self, packet: Packet) -> None:
        kind = packet.opcode.kind
        if kind == opcodes.ATOMIC_WRITE:
            self._answer_atomic_write(packet.psn)
            return
        if kind not in (opcodes.READ, opcodes.ATOMIC):
            self._answer(opcodes.ACK_UNLIMITED, self._last_acknowledged)
            return
        fetch = next((old for old in self._fetches if (packet.psn - old.first_psn) & PSN_MASK < old.packets), None)
        if fetch is None:
            return
        if kind == opcodes.ATOMIC and fetch.original is not None:
            self._answer_atomic(packet.psn, fetch.original)
        elif kind == opcodes.READ and fetch.original is None:
            address, key, length = RETH.unpack_from(packet.datagram, packet.extension)
            if key == fetch.key and fetch.address <= address <= fetch.address + fetch.length - length:
                span = self._remote_span(address, key, length, work.REMOTE_READ)
                self._start_reply(span, packet.psn, packet.psn == fetch.first_psn)

    # Requests

    def _execute(self, packet: Packet) -> None:
        opcode = packet.opcode
        kind = opcode.kind
        if kind == opcodes.SEND:
            self._take_send(packet)
        elif kind == opcodes.WRITE:
            self._take_write(packet)
        else:
            self._take_fetch(packet)
            return
        self._last_acknowledged = packet.psn
        self._expected_psn = (packet.psn + 1) & PSN_MASK
        self._unfinished = None if opcode.last else kind
        if opcode.last:
            self._messages += 1
            self._counts["sends_served" if kind == opcodes.SEND else "writes_served"] += 1
            if kind == opcodes.SEND or opcode.immediate:
                self._complete(packet, self._target.offset - self._target.start)
        if not self._reliable:
            return
        if self._ack_runs:
            self._acknowledge_run(packet, self._ack_runs)
        elif packet.ack_request:
            # The ACKs of short messages go in batches. Any other may be what reopens the peer's window.
            self._answer(opcodes.ACK_UNLIMITED, packet.psn, may_wait=opcode.first)

    def _acknowledge_run(self, packet: Packet, lengths: range) -> None:
        """One ACK for each run of packets. One that is asked for waits for the turn's end, unless overtaken."""
        self._run_left = (self._run_left or self._device.dice.choice(lengths)) - 1
        if packet.ack_request or not self._run_left:
            self._device.withdraw_answers(self._qp.route)
            self._answer(opcodes.ACK_UNLIMITED, packet.psn, may_wait=self._run_left > 0)

    def _take_send(self, packet: Packet) -> None:
        if packet.opcode.first:
            self._target = self._receive_span()
        self._store(packet)

    def _take_write(self, packet: Packet) -> None:
        if packet.opcode.immediate:
            self._next_receive()
        if packet.opcode.first:
            address, key, length = RETH.unpack_from(packet.datagram, packet.extension)
            self._target = self._remote_span(address, key, length, work.REMOTE_WRITE)
        if len(packet.payload) != min(self._mtu, self._target.end - self._target.offset):
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        self._store(packet)

    def _store(self, packet: Packet) -> None:
        target, opcode, size = self._target, packet.opcode, len(packet.payload)
        end = target.offset + size
        may_be_short = opcode.last and (size or opcode.first)
        if end > target.end or not (size == self._mtu or (size < self._mtu and may_be_short)):
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        target.buffer[target.offset : end] = packet.payload
        target.offset = end

    def _take_datagram(self, packet: Packet) -> None:
        target = self._receive_span()
        data = packet.network_header + packet.payload
        if len(data) <= target.end - target.start:
            target.buffer[target.start : target.start + len(data)] = data
            self._counts["sends_served"] += 1
            self._complete(packet, len(data), packet.qkey_and_source_qpn[1])

    def _take_fetch(self, packet: Packet) -> None:
        if packet.opcode.kind == opcodes.READ:
            address, key, length = RETH.unpack_from(packet.datagram, packet.extension)
            self._start_reply(self._remote_span(address, key, length, work.REMOTE_READ), packet.psn, opens=True)
            fetch = _Fetch(packet.psn, packet_count(length, self._mtu), address, key, length)
            self._counts["reads_served"] += 1
        elif packet.opcode.kind == opcodes.ATOMIC and self._device.profile.atomics:
            fetch = self._do_atomic(packet)
            self._counts["atomics_served"] += 1
        elif packet.opcode.kind == opcodes.ATOMIC_WRITE and self._device.profile.atomics:
            fetch = self._do_atomic_write(packet)
        else:
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        self._fetches.append(fetch)
        self._messages += 1
        self._expected_psn = (packet.psn + fetch.packets) & PSN_MASK
        if fetch.original is not None:
            self._last_acknowledged = packet.psn
            self._answer_atomic(packet.psn, fetch.original)

    def _do_atomic(self, packet: Packet) -> _Fetch:
        address, key, operand, compare = ATOMIC_ETH.unpack_from(packet.datagram, packet.extension)
        span = self._remote_span(address, key, 8, work.REMOTE_ATOMIC)
        if address % 8:
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        word = slice(span.start, span.end)
        (original,) = work.NATIVE_U64.unpack(span.buffer[word])
        if packet.opcode.code == opcodes.FETCH_ADD:
            span.buffer[word] = work.NATIVE_U64.pack((original + operand) % 2**64)
        elif original == compare:
            span.buffer[word] = work.NATIVE_U64.pack(operand)
        return _Fetch(packet.psn, 1, address, key, 8, original)

    def _do_atomic_write(self, packet: Packet) -> _Fetch:
        address, key, length = RETH.unpack_from(packet.datagram, packet.extension)
        if address % 8 or not length == len(packet.payload) == 8:
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        span = self._remote_span(address, key, length, work.REMOTE_WRITE)
        span.buffer[span.start : span.end] = packet.payload
        self._answer_atomic_write(packet.psn)
        return _Fetch(packet.psn, 1, address, key, length)

    def _answer_atomic_write(self, psn: int) -> None:
        """It is answered as a READ of nothing."""
        self._start_reply(_Span(bytearray(), 0, 0), psn, opens=True)

    def _next_receive(self) -> ReceiveRequest:
        if not self._qp.receives:
            self._counts["no_receive_posted"] += 1
            raise _Refused(self._rnr_syndrome)
        self._holds_receive = True
        return self._qp.receives[0]

    def _receive_span(self) -> _Span:
        request = self._next_receive()
        buffer = self._qp.domain.local(request.key, request.offset, request.length)
        if buffer is None:
            raise _Refused(opcodes.NAK_OPERATION)
        return _Span(buffer, request.offset, request.length)

    def _remote_span(self, address: int, key: int, length: int, access: int) -> _Span:
        if length > work.LARGEST_MESSAGE or not self._qp.access & access:
            raise _Refused(opcodes.NAK_INVALID_REQUEST)
        place = self._qp.domain.remote(key, address, length, access)
        if place is None:
            self._counts["access_refused"] += 1
            raise _Refused(opcodes.NAK_ACCESS)
        return _Span(*place, length)

    def _complete(self, packet: Packet, length: int, source_qpn: int = 0) -> None:
        qp, immediate = self._qp, packet.immediate
        self._holds_receive = False
        self._counts["rdma_recvs"] += 1
        details = (length, immediate is not None, immediate or 0, source_qpn)
        qp.domain.deliver(Completion(qp.number, qp.receives.popleft().id, True, work.SUCCESS, *details), packet)

    def _refuse(self, psn: int, syndrome: int) -> None:
        qp = self._qp
        if self._reliable:
            self._answer(syndrome, psn)
        elif syndrome != opcodes.NAK_OPERATION:
            self._skipping = True
            return
        if syndrome == self._rnr_syndrome:
            self._counts["send_rnr_err"] += 1
            return
        if self._holds_receive:
            self._device.counters.failed_receives[_RECEIVE_STATUS[syndrome]] += 1
            qp.complete(Completion(qp.number, qp.receives.popleft().id, True, _RECEIVE_STATUS[syndrome]))
        qp.fail()

    # Answers

    def _aeth(self, syndrome: int) -> bytes:
        return WORD.pack(syndrome << 24 | self._messages & PSN_MASK)

    def _answer(self, syndrome: int, psn: int, may_wait: bool = False) -> None:
        route = self._qp.route
        self._device.answer(route, [route.encode(opcodes.ACKNOWLEDGE, psn, self._aeth(syndrome))], may_wait)

    def _answer_atomic(self, psn: int, original: int) -> None:
        route, body = self._qp.route, self._aeth(opcodes.ACK_UNLIMITED) + original.to_bytes(8, "big")
        self._device.answer(route, [route.encode(opcodes.ATOMIC_ACKNOWLEDGE, psn, body)], may_wait=False)

    def _start_reply(self, span: _Span, psn: int, opens: bool) -> None:
        self._reply, self._reply_psn, self._reply_opens = span, psn, opens
        self._device.wake(self._qp)

    def send(self, budget: int) -> bool:
        """Send up to `budget` packets of READ responses. Return whether more are waiting."""
        while self._reply is not None and budget > 0:
            reply, route = self._reply, self._qp.route
            left = reply.end - reply.offset
            remaining = packet_count(left, self._mtu)
            count = min(budget, remaining, self._device.room(route, min(left, self._mtu)))
            if not count:
                break
            budget -= count
            first_psn = self._reply_psn
            try:
                packets = [self._reply_packet(reply) for _ in range(count)]
            except work.MemoryGone:
                self._refuse(first_psn, opcodes.NAK_ACCESS)
                break
            if not self._device.transmit(route, packets) or count == remaining:
                self._reply = None
                while self._backlog and self._reply is None:
                    self.receive(self._backlog.popleft())
                self._device.send_answers()
        return self._reply is not None

    def _reply_packet(self, reply: _Span) -> bytes:
        end = min(reply.offset + self._mtu, reply.end)
        body = bytes(reply.buffer[reply.offset : end])
        if end == reply.end:
            code = opcodes.READ_ONLY if self._reply_opens else opcodes.READ_LAST
        else:
            code = opcodes.READ_FIRST if self._reply_opens else opcodes.READ_MIDDLE
        if code != opcodes.READ_MIDDLE:
            body = self._aeth(opcodes.ACK_UNLIMITED) + body
        psn = self._reply_psn
        reply.offset, self._reply_psn, self._reply_opens = end, (psn + 1) & PSN_MASK, False
        return self._qp.route.encode(code, psn, body)
