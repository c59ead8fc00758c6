"""The files from which a program reads its events. They are pipes, so that reading and polling need no help."""

from __future__ import annotations

import contextlib
import os
import select
from typing import TYPE_CHECKING, Callable

from . import abi

if TYPE_CHECKING:
    from ...daemon import Daemon

_PIPE_BYTES = 1 << 20


class EventPipe:
    """Every record has the same size, and opens with the program's name for the object that it is about."""

    def __init__(self, daemon: Daemon, record_bytes: int, on_abandoned: Callable[[EventPipe], None]) -> None:
        #: Whoever passes this end to the program closes it.
        self.theirs, self._ours = os.pipe()
        self._daemon, self._record_bytes, self._on_abandoned = daemon, record_bytes, on_abandoned
        self._is_open = True
        os.set_blocking(self._ours, False)
        daemon.watch(self._ours, self._check_reader)

    def _check_reader(self) -> None:
        poller = select.poll()
        poller.register(self._ours, select.POLLERR)
        if poller.poll(0):
            self.close()
            self._on_abandoned(self)

    def tell(self, record: bytes) -> bool:
        """Return False if the program has stopped reading."""
        try:
            return self._is_open and bool(os.write(self._ours, record))
        except OSError:
            return False

    def take_back(self, user: int) -> int:
        """Remove an object's unread events, and return how many there were."""
        unread = b""
        if self._is_open:
            # With a description of our own, the program's stays as blocking as it is.
            with contextlib.suppress(OSError):
                reader = os.open(f"/proc/self/fd/{self._ours}", os.O_RDONLY | os.O_NONBLOCK)
                try:
                    unread = os.read(reader, _PIPE_BYTES)
                finally:
                    os.close(reader)
        records = [unread[start : start + self._record_bytes] for start in range(0, len(unread), self._record_bytes)]
        others = [record for record in records if not record.startswith(abi.POINTER.pack(user))]
        self.tell(b"".join(others))
        return len(records) - len(others)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._daemon.unwatch(self._ours)
            os.close(self._ours)


class Events:
    """One object's events on one pipe. Before it destroys the object, the library waits for all that it was told of."""

    def __init__(self, pipe: EventPipe, user: int) -> None:
        self._pipe, self._user = pipe, user
        self._told = 0

    def tell_completion(self) -> None:
        self._told += self._pipe.tell(abi.COMPLETION_EVENT.pack(self._user))

    def tell(self, kind: int) -> None:
        self._told += self._pipe.tell(abi.ASYNCHRONOUS_EVENT.pack(self._user, kind))

    def finish(self) -> int:
        """Return how many the program has read."""
        return (self._told - self._pipe.take_back(self._user)) % 2**32 if self._told else 0
