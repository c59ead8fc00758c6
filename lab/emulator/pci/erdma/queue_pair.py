"""A guest's queue pair: it turns entries of rings into the core's work requests, and completions back."""

from __future__ import annotations

import contextlib
import struct
from collections import deque
from typing import Iterator, Mapping, NamedTuple

from ...core import opcodes, work
from ...core.device import Device
from ...core.packets import PSN_MASK, Packet
from ...core.work import Address, Buffer, Completion, Connection, Domain, ReceiveRequest
from ..ram import BadAddress
from . import regions, requests
from .regions import Protection
from .requests import Posted, SendReader
from .rings import RECEIVE_QUEUE, SEND_QUEUE, CompletionQueue, RequestRing

RESET, INITIALISED, RECEIVING, SENDING, DRAINED, SEND_ERROR, ERROR = range(7)

# The driver keeps a program's timers to itself. 4.3 s outlasts a peer that is starved of CPU, and no completion
# could say that a receiver was never ready, so the card waits for one without end.
_TIMERS = {"timeout": 20, "retry_count": 6, "rnr_retry": 7}
_BEING_POSTED = -1
_RECEIVED, _WRITTEN_WITH_IMMEDIATE, _RECEIVED_WITH_IMMEDIATE = 4, 5, 12
_GENERAL_ERROR, _BAD_REMOTE_KEY = 1, 3
_SYNDROMES = {
    work.SUCCESS: 0,
    work.REMOTE_ACCESS_ERROR: _BAD_REMOTE_KEY,
    work.LOCAL_PROTECTION_ERROR: requests.BAD_LOCAL_KEY,
    work.FLUSHED: 15,
    work.RETRIES_EXCEEDED: 16,
}
_REMOTE_RIGHTS = {
    work.REMOTE_WRITE: regions.REMOTE_WRITE,
    work.REMOTE_READ: regions.REMOTE_READ,
    work.REMOTE_ATOMIC: regions.REMOTE_ATOMIC,
}
_COMPLETION = struct.Struct(">II4sI8xI")  # index, queue pair, immediate, length, a datagram's sender
_FROM_IPV6 = 1 << 31


class Queue(NamedTuple):
    ring: RequestRing
    completions: CompletionQueue


class Attributes(NamedTuple):
    qkey: int = 0
    address: Address = Address(bytes(16))
    send_psn: int = 0
    receive_psn: int = 0
    remote_qpn: int = 0


class QueuePair(Domain):
    """To the core it is also the domain. `handles` are those of a UD queue pair, and None makes an RC one."""

    _state: int
    attributes: Attributes

    def __init__(
        self,
        device: Device,
        number: int,
        queues: tuple[Queue, Queue],
        protection: Protection,
        handles: Mapping[int, Address] | None,
        is_kernels: bool,
    ) -> None:
        super().__init__()
        self._sends, self._receives = queues
        self._protection, self._reader, self._is_kernels = protection, SendReader(protection, handles), is_kernels
        depth = max(queue.ring.depth for queue in queues)
        self.core = device.create_queue_pair(self, "rc" if handles is None else "ud", depth, number=number)
        self.core.complete = self._complete
        self._reset()

    # States

    @property
    def state(self) -> int:
        return ERROR if self.core.failed else self._state

    def modify(self, state: int, attributes: Attributes) -> None:
        """The driver has checked that the step is allowed."""
        core = self.core
        if state == RESET:
            self._reset()
            return
        if state == ERROR:
            core.fail()
        elif state == RECEIVING and core.transport == opcodes.UD:
            core.activate()
        elif state == RECEIVING:
            core.connect(self._connection(attributes))
        elif (self._state, state) == (RECEIVING, SENDING):
            core.start_sending(self._connection(attributes))
        self._state, self.attributes, core.qkey = state, attributes, attributes.qkey
        with self._failing_on_nonsense():
            self._take_sends()

    def _connection(self, attributes: Attributes) -> Connection:
        """The driver passes on no path MTU either, and tells programs that it is the port's."""
        psns = attributes.send_psn & PSN_MASK, attributes.receive_psn & PSN_MASK
        return Connection(attributes.address, attributes.remote_qpn, self.core.device.active_mtu, *psns, **_TIMERS)

    def _reset(self) -> None:
        self._state, self.attributes = RESET, Attributes()
        self._outstanding: deque[Posted] = deque()
        #: The memory of each receive that the core has, by its index.
        self._buffers: dict[int, Buffer | None] = {}
        self.core.reset()
        self.core.receives = deque()
        for ring, _ in self._sends, self._receives:
            # The kernel starts its rings again from the top. libibverbs goes on where it was.
            ring.produced *= not self._is_kernels
            ring.skip_all()

    # Doorbells

    @contextlib.contextmanager
    def _failing_on_nonsense(self) -> Iterator[None]:
        """Nothing can refuse a doorbell."""
        try:
            yield
        except (OSError, BadAddress):
            self.core.fail()

    def ring_sends(self, doorbell: int) -> None:
        with self._failing_on_nonsense():
            self._sends.ring.ring(doorbell)
            self._take_sends()

    def _take_sends(self) -> None:
        ring = self._sends.ring
        while ring.waiting and self.state in (SENDING, ERROR):
            if len(self._outstanding) >= ring.depth:
                self.core.fail()
            self._outstanding.append(self._reader.read(*ring.take_request(), _BEING_POSTED))
            self.core.post_send([self._outstanding[-1].request])

    def ring_receives(self, doorbell: int) -> None:
        ring = self._receives.ring
        with self._failing_on_nonsense():
            ring.ring(doorbell)
            while ring.waiting:
                index, entry = ring.take_block()
                address, length, key = requests.RANGE.unpack_from(entry, requests.RANGE.size)
                self._buffers[index] = self._protection.gather([(address, length, key)], regions.LOCAL_WRITE)
                self.core.post_receive([ReceiveRequest(index, index, 0, length)])

    # The core's `Domain`

    def local(self, key: int, offset: int, length: int) -> Buffer | None:
        return self._outstanding[-1].memory if key == _BEING_POSTED else self._buffers.get(key)

    def remote(self, key: int, address: int, length: int, access: int) -> tuple[Buffer, int] | None:
        memory = self._protection.gather([(address, length, key)], _REMOTE_RIGHTS[access])
        return None if memory is None else (memory, 0)

    def deliver(self, completion: Completion, last_packet: Packet) -> None:
        opcode = _RECEIVED_WITH_IMMEDIATE if completion.has_immediate else _RECEIVED
        if last_packet.opcode.kind == opcodes.WRITE:
            opcode = _WRITTEN_WITH_IMMEDIATE
        self._buffers.pop(completion.id, None)
        entry = _entry(completion, _FROM_IPV6 * (len(last_packet.source) == 16))
        self._receives.completions.add(RECEIVE_QUEUE, opcode, 0, entry, last_packet.is_solicited)

    def _complete(self, completion: Completion) -> None:
        syndrome = _SYNDROMES.get(completion.status, _GENERAL_ERROR)
        if completion.is_receive:
            self._buffers.pop(completion.id, None)
            self._receives.completions.add(RECEIVE_QUEUE, _RECEIVED, syndrome, _entry(completion))
            return
        posted = self._outstanding.popleft()
        if posted.is_signalled or syndrome:
            self._sends.completions.add(SEND_QUEUE, posted.opcode, posted.syndrome or syndrome, _entry(completion))


def _entry(completion: Completion, flags: int = 0) -> bytes:
    immediate, sender = completion.immediate.to_bytes(4, "little"), flags | completion.source_qpn & 0xFFFFF
    return _COMPLETION.pack(completion.id, completion.qpn, immediate, completion.length & 0xFFFFFFFF, sender)
