"""A queue of events. The program holds a pipe, which has a byte in it while any wait, so that it can poll."""

from __future__ import annotations

import contextlib
import errno
import os
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ...errors import error
from ..broker.call import Call
from . import abi
from .exchange import News

if TYPE_CHECKING:
    from .identifier import Identifier, Membership


class Event(NamedTuple):
    news: News
    owner: Identifier
    #: What it is about, if not its owner: a new connection to a listener, or a group.
    child: Identifier | None = None
    membership: Membership | None = None

    def report(self) -> bytes:
        """Before it destroys anything, the library waits for the program to hand back the events that it was given."""
        self.owner.reported += 1
        if self.membership:
            self.membership.reported += 1
        user, about = (self.membership or self.owner).user, self.membership or self.child or self.owner
        return abi.EVENT.pack(user=user, identifier=about.number, **self.news._asdict())


class Reader(NamedTuple):
    call: Call
    address: int
    room: int


class Channel:
    def __init__(self) -> None:
        #: Whoever passes this end to the program closes it.
        self.theirs, self.ours = os.pipe()
        self.events: deque[Event] = deque()
        self.readers: list[Reader] = []
        self._is_readable = False

    def close(self) -> None:
        os.close(self.ours)
        for reader in self.readers:
            reader.call.fail(errno.EBADF)

    def add(self, *events: Event) -> None:
        self.events += events
        self._settle()

    def take_back(self, owner: Identifier, membership: Membership | None = None) -> list[Event]:
        taken = [each for each in self.events if each.owner is owner and membership in (None, each.membership)]
        self.events = deque(each for each in self.events if not any(each is other for other in taken))
        self._settle()
        return taken

    def read(self, reader: Reader) -> None:
        if not self.events and not reader.call.blocks():
            raise error(errno.EAGAIN)
        self.readers.append(reader)
        self._settle()

    def release_interrupted(self) -> None:
        self.readers = [reader for reader in self.readers if not reader.call.yield_to_signal()]

    def _settle(self) -> None:
        answered = []
        while self.events and self.readers:
            call, address, room = self.readers.pop(0)
            try:
                if not call.is_waiting():
                    raise error(errno.ESRCH)
                # A bad address must not cost the program its event.
                call.store(address, bytes(min(room, abi.EVENT.size)))
                call.store(address, self.events.popleft().report()[:room])
            except OSError:
                call.fail(errno.EFAULT)
            else:
                answered.append(call)
        # The pipe must be right before the program can poll it again.
        self._show(bool(self.events))
        for call in answered:
            call.succeed(call.arguments[2])

    def _show(self, is_readable: bool) -> None:
        if is_readable == self._is_readable:
            return
        self._is_readable = is_readable
        with contextlib.suppress(OSError):
            if is_readable:
                os.write(self.ours, b"!")
            else:
                # A reading end that we kept would hide that the program has closed its own.
                with open(os.open(f"/proc/self/fd/{self.ours}", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
                    pipe.read(1)
