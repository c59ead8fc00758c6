"""Completion queues and receive queues."""

from __future__ import annotations

import errno
from typing import Iterable

from ...core import work
from ...core.work import ReceiveRequest
from ...errors import error
from . import abi
from .events import Events
from .memory import ProtectionDomain, Scattered
from .objects import Object
from .rings import Arena, Ring

#: Stands for the memory of the receive request that a queue pair holds.
HELD = -1


class CompletionQueue(Object):
    def __init__(self, arena: Arena, entries: int, events: Events, channel: Events | None) -> None:
        self.ring = Ring(arena, entries, abi.COMPLETION.size)
        self._events, self._channel = events, channel
        self._wants_any = self._wants_solicited = False

    def arm(self, solicited_only: bool) -> None:
        self._wants_solicited = True
        self._wants_any |= not solicited_only

    def add(self, entry: bytes, solicited: bool = False) -> None:
        if not self.ring.put(entry):
            self._events.tell(abi.CQ_ERROR)
        elif self._wants_any or (solicited and self._wants_solicited):
            self._wants_any = self._wants_solicited = False
            if self._channel:
                self._channel.tell_completion()

    def destroy(self) -> bytes:
        self.ring.close()
        completion_events = self._channel.finish() if self._channel else 0
        return abi.DESTROYED_CQ.pack(completion_events=completion_events, events=self._events.finish())


class ReceiveQueue(Object):
    """A queue pair's own, or one that is shared. Only a shared one has a handle, and a `limit` to warn at."""

    def __init__(self, arena: Arena, domain: ProtectionDomain, depth: int, pieces: int, events: Events) -> None:
        self.ring = Ring(arena, depth, abi.RECEIVE.size + pieces * abi.PIECE.size)
        self.pieces = pieces
        self.limit = 0
        self._domain, self._events = domain, events

    def take(self) -> tuple[ReceiveRequest, Scattered | None]:
        entry = self.ring.take()
        self.ring.release()
        if self.limit and self.ring.waiting() < self.limit:
            self.limit = 0
            self._events.tell(abi.SRQ_LIMIT_REACHED)
        identifier, count = abi.RECEIVE.unpack_from(entry)
        memory = self._domain.gather(entry[abi.RECEIVE.size :], count, work.LOCAL_WRITE)
        return ReceiveRequest(identifier, HELD, 0, len(memory or ())), memory

    def resize(self, depth: int) -> None:
        self.ring = self.ring.resized(depth)
        self.ring.rewind()

    def destroy(self) -> bytes:
        self.ring.close()
        return abi.DESTROYED.pack(events=self._events.finish())


class PostedReceives:
    """The core's view of a receive queue. Posting rings no bell, so it looks into the ring when a packet needs it."""

    def __init__(self, queue: ReceiveQueue, is_flushed: bool) -> None:
        self._queue = queue
        self._is_flushed = is_flushed
        self._held: ReceiveRequest | None = None
        self.memory: Scattered | None = None

    def __bool__(self) -> bool:
        return self._held is not None or self._queue.ring.waiting() > 0

    def __len__(self) -> int:
        """How many complete as flushed if the queue pair fails. A shared queue keeps its own for the others."""
        return (self._held is not None) + (self._queue.ring.waiting() if self._is_flushed else 0)

    def __getitem__(self, index: int) -> ReceiveRequest:
        if self._held is None:
            self._held, self.memory = self._queue.take()
        return self._held

    def popleft(self) -> ReceiveRequest:
        request, self._held = self[0], None
        return request

    def extend(self, requests: Iterable[ReceiveRequest]) -> None:
        raise error(errno.EOPNOTSUPP)
