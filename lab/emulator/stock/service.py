"""The daemon's end of the stock socket."""

from __future__ import annotations

import errno
import os
import socket
import traceback
from typing import TYPE_CHECKING

from ..callers import Caller
from ..errors import error
from . import line, linux
from .cm.switchboard import Subscriber
from .uverbs.context import Context

if TYPE_CHECKING:
    from ..daemon import Daemon


class Served:
    """One line from a broker."""

    def __init__(self, daemon: Daemon, connection: socket.socket) -> None:
        self._daemon = daemon
        self._connection = connection
        self._caller = Caller(connection)
        self._file: Context | Subscriber | None = None
        daemon.watch(connection.fileno(), self._read)

    def _read(self) -> None:
        try:
            request, descriptors = line.receive(self._connection)
        except BlockingIOError:
            return
        except OSError:
            request, descriptors = b"", []
        try:
            if not request or not self._reply(request, descriptors):
                self._hang_up()
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _reply(self, request: bytes, descriptors: list[int]) -> bool:
        status = 0
        try:
            body, gifts = self._serve(request[0], request[1:], descriptors)
        except OSError as failure:
            status, body, gifts = failure.errno or errno.EIO, b"", []
        except Exception:
            # A fault of ours costs one program its device, and not the whole node.
            traceback.print_exc()
            return False
        try:
            line.send(self._connection, line.STATUS.pack(status) + body, gifts)
        except OSError:
            return False
        finally:
            for descriptor in gifts:
                os.close(descriptor)
        return True

    def _serve(self, kind: int, body: bytes, descriptors: list[int]) -> tuple[bytes, list[int]]:
        if self._file is not None:
            return self._file.serve(kind, body, descriptors)
        if kind == line.OPEN_VERBS and linux.is_supported():
            self._file = Context(self._daemon, self._caller, self._hang_up)
        elif kind == line.OPEN_CM:
            self._file = Subscriber(self._daemon.switchboard)
        else:
            raise error(errno.EINVAL)
        return b"", [self._file.open()]

    def _hang_up(self) -> None:
        self._daemon.unwatch(self._connection.fileno())
        self._connection.close()
        if self._file is not None:
            self._file.close()
