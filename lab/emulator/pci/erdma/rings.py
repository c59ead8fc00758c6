"""The rings in the guest's memory: those of requests, which the card reads, and those that it fills."""

from __future__ import annotations

import contextlib
import errno
import struct

from ...errors import refusal
from ..ram import BadAddress, Pages
from .fields import bits

BLOCK_BYTES = 32
LARGEST_DEPTH_SHIFT = 16
#: Which queue a completion is of.
SEND_QUEUE, RECEIVE_QUEUE, COMMAND_QUEUE = range(3)

_EVENT_BYTES = 16
_INDEX_MASK = 0xFFFF
_OWNER_SHIFT = 31


def _check(pages: Pages, depth: int, entry_bytes: int) -> None:
    if not 0 < depth <= 1 << LARGEST_DEPTH_SHIFT or depth & depth - 1:
        raise refusal(errno.EINVAL, f"a ring has a power of two entries, up to {1 << LARGEST_DEPTH_SHIFT}")
    pages.read(0, depth * entry_bytes)


class RequestRing:
    """Its indexes count blocks, and wrap at 16 bits."""

    def __init__(self, pages: Pages, depth: int) -> None:
        _check(pages, depth, BLOCK_BYTES)
        self._pages, self.depth = pages, depth
        self.produced = self.consumed = 0

    @property
    def waiting(self) -> int:
        return self.produced - self.consumed & _INDEX_MASK

    def ring(self, doorbell: int) -> None:
        self.produced = doorbell & _INDEX_MASK
        if self.waiting > self.depth:
            self.skip_all()
            raise refusal(errno.EINVAL, "the doorbell announces more than the ring holds")

    def skip_all(self) -> None:
        self.consumed = self.produced

    def take_block(self) -> tuple[int, bytes]:
        """Its index, and its bytes."""
        index, self.consumed = self.consumed, self.consumed + 1 & _INDEX_MASK
        return index, self._pages.read(index % self.depth * BLOCK_BYTES, BLOCK_BYTES)

    def take_request(self) -> tuple[int, bytes]:
        """As many blocks as the first one's header says, or as have been announced."""
        index, request = self.take_block()
        further = min(bits(int.from_bytes(request[:8], "little"), 54, 52), self.waiting)
        return index, request + b"".join(self.take_block()[1] for _ in range(further))


class _FilledRing:
    """The driver knows a new entry by the top bit of its first word: 1 on the first lap, and then alternating."""

    def __init__(self, pages: Pages, depth: int, entry_bytes: int, word: str) -> None:
        _check(pages, depth, entry_bytes)
        self._pages, self._depth, self._entry_bytes, self._word = pages, depth, entry_bytes, struct.Struct(word)
        self._produced = 0

    def _put(self, first_word: int, rest: bytes) -> None:
        offset = self._produced % self._depth * self._entry_bytes
        owner = not self._produced & self._depth
        self._produced += 1
        with contextlib.suppress(BadAddress):
            self._pages.write(offset + 4, rest.ljust(self._entry_bytes - 4, b"\0"))
            # Last, because the guest may be polling it.
            self._pages.write(offset, self._word.pack(owner << _OWNER_SHIFT | first_word))

    def _has_unread(self, doorbell: int, index_bits: int) -> bool:
        return bool(bits(self._produced ^ doorbell, index_bits - 1, 0))


class EventQueue(_FilledRing):
    def __init__(self, pages: Pages, depth: int, interrupts: set[int], vector: int) -> None:
        super().__init__(pages, depth, _EVENT_BYTES, "<I")
        self._interrupts, self._vector = interrupts, vector

    def add(self, completion_queue: int) -> None:
        self._put(completion_queue, b"")
        self._interrupts.add(self._vector)

    def arm(self, doorbell: int) -> None:
        """The driver takes only so many events for each interrupt, and counts on another for the rest."""
        if self._has_unread(doorbell, 16):
            self._interrupts.add(self._vector)


class CompletionQueue(_FilledRing):
    def __init__(self, pages: Pages, depth: int, number: int, events: EventQueue) -> None:
        super().__init__(pages, depth, BLOCK_BYTES, ">I")
        self._number, self._events = number, events
        self._wants_any = self._wants_solicited = False

    def add(self, queue: int, opcode: int, syndrome: int, rest: bytes, is_solicited: bool = False) -> None:
        self._put(opcode << 16 | queue << 8 | syndrome, rest)
        if self._wants_any or (self._wants_solicited and (is_solicited or syndrome)):
            self._notify()

    def arm(self, doorbell: int) -> None:
        self._wants_solicited = True
        self._wants_any |= not bits(doorbell, 30, 30)
        if self._wants_any and self._has_unread(doorbell, 24):
            self._notify()

    def _notify(self) -> None:
        self._wants_any = self._wants_solicited = False
        self._events.add(self._number)
