"""One open device file: it frames each command and its answer, and owns all that the commands make."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING, Callable
from weakref import WeakValueDictionary

from ...callers import Caller
from ...errors import error
from .. import line
from . import abi
from .commands import COMMANDS, GET_CONTEXT, Answer, Command
from .events import EventPipe, Events
from .memory import Process
from .objects import Objects
from .rings import Arena

if TYPE_CHECKING:
    from ...daemon import Daemon


class Context:
    """It lasts until the program closes its file of asynchronous events, as it does with the device or by dying."""

    def __init__(self, daemon: Daemon, caller: Caller, hang_up: Callable[[], None]) -> None:
        self.daemon, self.device, self.caller = daemon, daemon.device, caller
        self.arena = Arena()
        self.objects = Objects()
        #: The program's `mem` and `maps`, during a command that registers memory.
        self.process_files: list[int] = []
        self.processes: WeakValueDictionary[int, Process] = WeakValueDictionary()
        self._hang_up = hang_up
        self._events: EventPipe | None = None
        #: Completion channels, with the numbers of their descriptors in the program, newest last.
        self._channels: dict[EventPipe, int | None] = {}

    def open(self) -> int:
        """The program's descriptor, for the caller to pass on and close."""
        return self.arena.descriptor

    def close(self) -> None:
        # The kernel would have counted the packets that have arrived.
        self.daemon.drain()
        self.objects.destroy_all()
        self.daemon.port_watchers.discard(self._tell_port_state)
        for pipe in filter(None, (self._events, *self._channels)):
            pipe.close()
        self.arena.close()

    # Events

    def open_events(self) -> int:
        if self._events:
            raise error(errno.EINVAL)
        self._events = EventPipe(self.daemon, abi.ASYNCHRONOUS_EVENT.size, lambda _: self._hang_up())
        self.daemon.port_watchers.add(self._tell_port_state)
        return self._events.theirs

    def events_of(self, user: int) -> Events:
        if self._events is None:
            raise error(errno.EINVAL)
        return Events(self._events, user)

    def _tell_port_state(self, active: bool) -> None:
        self.events_of(1).tell(abi.PORT_ACTIVE if active else abi.PORT_ERROR)

    def open_channel(self) -> int:
        pipe = EventPipe(self.daemon, abi.COMPLETION_EVENT.size, self._channels.__delitem__)
        self._channels[pipe] = None
        return pipe.theirs

    def channel(self, number: int) -> EventPipe:
        for pipe in reversed(self._channels):
            if self._channels[pipe] == number:
                return pipe
        raise error(errno.EBADF)

    # The line

    def serve(self, kind: int, body: bytes, descriptors: list[int]) -> tuple[bytes, list[int]]:
        if kind == line.INSTALLED and len(body) == line.NUMBER.size:
            for pipe in list(self._channels)[-1:]:
                (self._channels[pipe],) = line.NUMBER.unpack(body)
            return b"", []
        if kind != line.COMMAND:
            raise error(errno.EINVAL)
        self.process_files = descriptors
        stores, answer = self._execute(body)
        records = (line.STORE.pack(address, len(data)) + data for address, data in (*stores, *answer.stores) if data)
        return b"".join(records), list(answer.descriptors)

    def _execute(self, data: bytes) -> tuple[list[tuple[int, bytes]], Answer]:
        header = abi.HEADER.unpack(data)
        if header.command & ~(abi.EXTENDED | 0xFF):
            raise error(errno.EINVAL)
        command = COMMANDS.get(header.command)
        if command is None:
            raise error(errno.EOPNOTSUPP)
        if self._events is None and header.command != GET_CONTEXT:
            raise error(errno.EINVAL)
        if header.command & abi.EXTENDED:
            return self._execute_extended(command, data, header.in_words * 8, header.out_words * 8)
        if header.in_words * 4 != len(data):
            raise error(errno.EINVAL)
        return self._execute_plain(command, data, header.out_words * 4)

    def _execute_plain(self, command: Command, data: bytes, room: int) -> tuple[list[tuple[int, bytes]], Answer]:
        start = abi.HEADER.size + (abi.POINTER.size if command.answer.size else 0)
        if len(data) < start + command.request.size or room < command.answer.size:
            raise error(errno.ENOSPC)
        answer = command.run(self, command.request.unpack(data, start))
        if not command.answer.size:
            return [], answer
        (address,) = abi.POINTER.unpack_from(data, abi.HEADER.size)
        return [(address, (answer.core + answer.driver)[:room])], answer

    def _execute_extended(
        self, command: Command, data: bytes, request_bytes: int, room: int
    ) -> tuple[list[tuple[int, bytes]], Answer]:
        header = abi.EXTENDED_HEADER.unpack(data)
        if header.reserved or len(data) != abi.EXTENDED_HEADER.size + request_bytes + header.driver_in_words * 8:
            raise error(errno.EINVAL)
        if request_bytes < command.request.size or room < command.answer.size + abi.EXTENSION.size:
            raise error(errno.ENOSPC)
        answer = command.run(self, command.request.unpack(data, abi.EXTENDED_HEADER.size))
        length = min(room, len(answer.core) + abi.EXTENSION.size + len(answer.extension))
        core = answer.core + abi.EXTENSION.pack(length=length) + answer.extension
        driver = answer.driver[: header.driver_out_words * 8]
        return [(header.answer, core[:length]), ((header.answer + room) % 2**64, driver)], answer
