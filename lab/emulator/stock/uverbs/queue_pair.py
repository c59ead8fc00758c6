"""A program's queue pair: it turns entries of rings into the core's work requests, and completions back."""

from __future__ import annotations

import errno
from collections import deque
from typing import TYPE_CHECKING, Any

from ...callers import CAP_NET_RAW, CONTROLLED_QKEY
from ...core import opcodes, work
from ...core.packets import Packet
from ...core.work import Address, Buffer, Completion, Connection, Domain, SendRequest
from ...errors import error
from . import abi, limits, states
from .addresses import AddressHandle, address_of
from .memory import ProtectionDomain, Scattered
from .objects import Object
from .queues import HELD, CompletionQueue, PostedReceives, ReceiveQueue
from .rings import Ring

if TYPE_CHECKING:
    from .context import Context

_TRANSPORTS = {2: "rc", 3: "uc", 4: "ud"}
_FENCE, _SIGNALLED, _SOLICITED, _INLINE = 1, 2, 4, 8
# `enum ibv_wc_opcode` and `enum ibv_wc_flags`
_DONE = {
    work.OP_SEND: 0,
    work.OP_SEND_IMM: 0,
    work.OP_WRITE: 1,
    work.OP_WRITE_IMM: 1,
    work.OP_READ: 2,
    work.OP_COMPARE_SWAP: 3,
    work.OP_FETCH_ADD: 4,
    work.OP_ATOMIC_WRITE: 9,
}
_RECEIVED, _WRITTEN_TO = 128, 129
_HAS_GRH, _HAS_IMMEDIATE = 1, 2
#: The core finds no source address for it, and fails the request in its turn.
_NOWHERE = Address(bytes(16), -1)
_CONNECTION_FIELDS = ("send_psn", "receive_psn", "timeout", "retry_count", "rnr_retry", "min_rnr_timer", "max_fetches")


class QueuePair(Object, Domain):
    """To the core it is also the domain. A request's key there is its place among those being posted, or HELD."""

    _sends: Ring
    _attributes: dict[str, Any]
    _tells_drained: bool

    def __init__(self, context: Context, request: Any) -> None:
        Domain.__init__(self)
        objects = context.objects
        if request.kind not in _TRANSPORTS:
            raise error(errno.EOPNOTSUPP)
        self._context, self._device = context, context.device
        self._transport = _TRANSPORTS[request.kind]
        self._signal_all = request.signal_all
        self._protection = objects.get(request.domain, ProtectionDomain)
        self._send_cq = objects.get(request.send_cq, CompletionQueue)
        self._receive_cq = objects.get(request.receive_cq, CompletionQueue)
        self._shared = objects.get(request.srq, ReceiveQueue) if request.has_srq else None
        self._events = context.events_of(request.user)
        self._make_rings(request)
        try:
            self.core = self._device.create_queue_pair(self, self._transport, self._sends.capacity or 1)
        except OSError:
            self._close_rings()
            raise
        self.core.complete = self._complete
        self._posting: list[Buffer | None] = []
        self._reset()
        objects.add(self, self._protection, self._send_cq, self._receive_cq, *filter(None, [self._shared]))

    def _make_rings(self, request: Any) -> None:
        depth, pieces = (0, 0) if self._shared else (request.receives, request.receive_pieces)
        if max(request.sends, depth) > limits.DEPTH or max(request.send_pieces, pieces) > limits.PIECES:
            raise error(errno.EINVAL)
        if request.inline > limits.INLINE_BYTES:
            raise error(errno.EINVAL)
        arena = self._context.arena
        room = max(request.send_pieces * abi.PIECE.size, request.inline)
        self._sends = Ring(arena, request.sends, abi.SEND_SIZES.size + max(room, work.NATIVE_U64.size))
        self._receives = self._shared or ReceiveQueue(arena, self._protection, depth, pieces, self._events)
        self.capacities = {
            "sends": self._sends.capacity,
            "receives": 0 if self._shared else self._receives.ring.capacity,
            "send_pieces": room // abi.PIECE.size,
            "receive_pieces": pieces,
            "inline": room,
        }

    @property
    def mappings(self) -> bytes:
        return (bytes(abi.MAPPING.size) if self._shared else self._receives.ring.mapping) + self._sends.mapping

    def _close_rings(self) -> None:
        self._sends.close()
        if not self._shared:
            self._receives.ring.close()

    def destroy(self) -> bytes:
        self._device.destroy_queue_pair(self.core)
        self._close_rings()
        return abi.DESTROYED.pack(events=self._events.finish())

    # States

    @property
    def _state(self) -> int:
        return states.ERROR if self.core.failed else int(self._attributes["state"])

    def describe(self) -> bytes:
        now = {"state": self._state, "current_state": self._state, "signal_all": self._signal_all}
        draining = self._state == states.DRAINED and bool(self._outstanding)
        return abi.QP.pack(**{**self._attributes, **self.capacities, **now}, draining=draining)

    def modify(self, request: Any) -> None:
        before = self._state
        changes = states.changes(request, self._transport, before)
        if changes.get("qkey", 0) & CONTROLLED_QKEY and not self._context.caller.has(CAP_NET_RAW):
            raise error(errno.EPERM)
        self._tells_drained = changes.pop("notify_drained", self._tells_drained)
        attributes = {**self._attributes, **changes}
        self._enter(before, attributes)
        self._attributes = attributes
        self.core.qkey, self.core.access = attributes.get("qkey", 0), attributes.get("access", 0)
        self.core.responder.set_rnr_timer(attributes.get("min_rnr_timer", 0))
        if self._state == states.RESET:
            self._reset()
        elif self._state == states.DRAINED:
            self._tell_if_drained()
        elif self._state >= states.SENDING:
            self.take_sends()

    def _enter(self, before: int, attributes: dict[str, Any]) -> None:
        after = attributes["state"]
        if after == states.RESET:
            self.core.reset()
        elif after == states.ERROR:
            self.core.fail()
            if self._shared and before != states.ERROR:
                self._events.tell(abi.LAST_REQUEST_REACHED)
        elif after == states.RECEIVING and self._transport == "ud":
            self.core.activate()
        elif after == states.RECEIVING:
            self._address = address_of(self._device, abi.PATH.unpack(attributes["path"]))
            self.core.connect(self._connection(attributes))
        elif (before, after) == (states.RECEIVING, states.SENDING):
            self.core.start_sending(self._connection(attributes))

    def _connection(self, attributes: dict[str, Any]) -> Connection:
        given = {name: attributes[name] for name in _CONNECTION_FIELDS if name in attributes}
        return Connection(self._address, attributes.get("remote_qpn", 0), 128 << attributes["mtu"], **given)

    def _reset(self) -> None:
        self._attributes = {"state": states.RESET, "mtu": 1}
        self._address = _NOWHERE
        self._tells_drained = False
        #: The opcode of each request that the core has, and whether it is signalled.
        self._outstanding: deque[tuple[int, bool]] = deque()
        self._sends.reset()
        if not self._shared:
            self._receives.ring.reset()
        self.core.receives = self._posted = PostedReceives(self._receives, is_flushed=not self._shared)

    def _tell_if_drained(self) -> None:
        if self._tells_drained and not self._outstanding:
            self._tells_drained = False
            self._events.tell(abi.SEND_QUEUE_DRAINED)

    # Work requests

    def take_sends(self) -> None:
        """The doorbell."""
        if self._state < states.SENDING:
            raise error(errno.EINVAL)
        if self._state == states.DRAINED:
            return
        requests = [self._request(self._sends.take()) for _ in range(self._sends.waiting())]
        try:
            self.core.post_send(requests)
        except OSError:
            # They are in the ring already, so it is too late to refuse them.
            self.core.fail()
            for request in requests:
                self._complete(Completion(self.core.number, request.id, False, work.FLUSHED))
        self._posting.clear()

    def _request(self, entry: bytes) -> SendRequest:
        identifier, op, flags, immediate = abi.SEND.unpack_from(entry)
        memory = self._memory(entry, op, flags)
        self._outstanding.append((op, bool(flags & _SIGNALLED or self._signal_all)))
        self._posting.append(memory)
        return SendRequest(
            identifier,
            op,
            len(self._posting) - 1,
            0,
            len(memory or ()),
            immediate=int.from_bytes(immediate, "big"),
            solicited=bool(flags & _SOLICITED),
            fenced=bool(flags & _FENCE),
            **self._target(entry, op),
        )

    def _memory(self, entry: bytes, op: int, flags: int) -> Buffer | None:
        inline_bytes, count = abi.SEND_SIZES.unpack_from(entry)
        rest = entry[abi.SEND_SIZES.size :]
        if op == work.OP_ATOMIC_WRITE:
            return bytearray(rest[:8])
        is_fetch = op == work.OP_READ or op in work.ATOMICS
        if not flags & _INLINE:
            return self._protection.gather(rest, count, work.LOCAL_WRITE if is_fetch else 0)
        return bytearray(rest[:inline_bytes]) if inline_bytes <= len(rest) and not is_fetch else None

    def _target(self, entry: bytes, op: int) -> dict[str, Any]:
        if self._transport == "ud":
            qpn, qkey, number = abi.SEND_DATAGRAM.unpack_from(entry)
            handle = self._context.objects.find(number, AddressHandle)
            address = handle.address if handle and self._protection in handle.uses else _NOWHERE
            return {"qpn": qpn, "qkey": qkey, **address._asdict()}
        if op in (work.OP_COMPARE_SWAP, work.OP_FETCH_ADD):
            return dict(zip(("remote_address", "compare_add", "swap", "rkey"), abi.SEND_ATOMIC.unpack_from(entry)))
        return dict(zip(("remote_address", "rkey"), abi.SEND_RDMA.unpack_from(entry)))

    # The core's `Domain`

    def local(self, key: int, offset: int, length: int) -> Buffer | None:
        return self._posted.memory if key == HELD else self._posting[key]

    def remote(self, key: int, address: int, length: int, access: int) -> tuple[Buffer, int] | None:
        if not length:
            return bytearray(), 0
        piece = self._protection.piece(address, length, key, access)
        return None if piece is None else (Scattered([piece]), 0)

    def deliver(self, completion: Completion, last_packet: Packet) -> None:
        opcode = _WRITTEN_TO if last_packet.opcode.kind == opcodes.WRITE else _RECEIVED
        flags = _HAS_GRH | _HAS_IMMEDIATE * completion.has_immediate
        self._receive_cq.add(_entry(completion, opcode, flags), last_packet.is_solicited)

    def _complete(self, completion: Completion) -> None:
        if completion.is_receive:
            self._receive_cq.add(_entry(completion, _RECEIVED))
            return
        op, is_signalled = self._outstanding.popleft()
        self._sends.release()
        if is_signalled or completion.status:
            flags = _HAS_IMMEDIATE if op in (work.OP_SEND_IMM, work.OP_WRITE_IMM) else 0
            self._send_cq.add(_entry(completion, _DONE.get(op, 0), flags))
        self._tell_if_drained()


def _entry(completion: Completion, opcode: int, flags: int = 0) -> bytes:
    qpn, identifier, _, status, length, _, immediate, source_qpn = completion
    word = immediate.to_bytes(4, "big")
    return abi.COMPLETION.pack(identifier, status, opcode, length & 0xFFFFFFFF, word, qpn, source_qpn, flags, 1)
