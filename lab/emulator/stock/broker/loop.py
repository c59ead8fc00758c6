"""Take each trapped call, and answer it or leave it to the kernel."""

from __future__ import annotations

import errno
import os
import resource
import select
import socket
import stat
import struct
from functools import partial
from typing import TYPE_CHECKING, Callable

from ...errors import error
from ...places import DEVICE_FILES
from .. import line, linux
from ..layout import Layout
from ..seccomp import BROKER_PROBE
from . import devices, netlink_file
from .call import Call, inode_of
from .file import File
from .verbs_file import VerbsFile

if TYPE_CHECKING:
    from ..cm.manager import Manager

_LONGEST_PATH = 128
_MOST_PIECES = 1024
_MESSAGE_HEADER = Layout("16x pieces:Q count:Q")
_PIECE = struct.Struct("=QQ")  # address, length
_STAT = Layout("device:Q inode:Q links:Q mode:I 12x character_device:Q 96x")


class Broker:
    def __init__(self, listener: int) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._listener = listener
        self._poller = select.poll()
        self._poller.register(listener, select.POLLIN)
        self._handlers: dict[int, Callable[[], None]] = {}
        self._files: dict[tuple[int, int], File] = {}
        self._netlink = netlink_file.NetlinkFile()
        self._cm: Manager | None = None
        self._calls: dict[int, Callable[[Call, File], None]] = {
            linux.WRITE: self._write,
            linux.SENDTO: self._send_to,
            linux.SENDMSG: self._send_message,
            linux.FSTAT: partial(self._stat, 1),
            linux.FSTATAT: self._stat_at,
            linux.DUP: self._duplicate,
            linux.FCNTL: self._control,
        }

    def serve(self) -> None:
        """Until the last process under the filter has ended."""
        while True:
            wait = self._cm.work() if self._cm else None
            ready = dict(self._poller.poll(None if wait is None else wait * 1000))
            # A file that has been closed goes before the call that follows its closing.
            for descriptor in ready:
                if descriptor in self._handlers:
                    self._handlers[descriptor]()
            if ready.get(self._listener, 0) & select.POLLIN:
                self._take_call()
            elif self._listener in ready:
                break
        if self._cm:
            self._cm.close()

    def watch(self, descriptor: int, handler: Callable[[], None]) -> None:
        self._handlers[descriptor] = handler
        self._poller.register(descriptor, select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self._poller.unregister(descriptor)

    def _file_of(self, call: Call) -> File | None:
        try:
            return self._files.get(call.inode(call.descriptor))
        except OSError:
            return None

    def _take_call(self) -> None:
        try:
            call = Call(self._listener)
        except FileNotFoundError:
            return
        try:
            if call.number == linux.OPENAT:
                self._open(call)
            elif call.number == linux.SOCKET:
                self._make_socket(call)
            elif file := self._file_of(call):
                self._calls[call.number](call, file)
            else:
                call.leave_to_kernel()
        except OSError as failure:
            call.fail(failure.errno or errno.EIO)
        except Exception:
            # Such as a late import from a zipapp that has been replaced. Other programs may depend on this broker.
            call.fail(errno.EIO)

    # New files

    def _hand_out(self, call: Call, file: File, descriptor: int, flags: int = os.O_CLOEXEC) -> None:
        self._files[inode_of(descriptor)] = file
        call.succeed(call.give(descriptor, trapped=True, flags=flags))

    def _open(self, call: Call) -> None:
        try:
            path = call.read_some(call.arguments[1], _LONGEST_PATH).partition(b"\0")[0]
        except OSError:
            path = b""  # The process is not ours to look into. Its ordinary files must still open.
        if path == BROKER_PROBE:
            raise error(errno.EALREADY)
        known = devices.published() if path.startswith(DEVICE_FILES.encode()) else []
        if known and os.fsdecode(path) == os.path.join(DEVICE_FILES, devices.CM_NAME):
            self._open_cm(call)
            return
        for device in known:
            if os.fsdecode(path) == device.verbs_path:
                file = VerbsFile(device)
                self.watch(file.line.socket.fileno(), partial(self._close_line, file.line.socket))
                self._hand_out(call, file, file.open())
                return
        call.leave_to_kernel()

    def _open_cm(self, call: Call) -> None:
        # Imported late, because a zipapp is compiled on each run and most programs do without it.
        from ..cm.manager import Manager

        self._cm = self._cm or Manager(self)
        file = self._cm.open()
        self._hand_out(call, file, file.channel.theirs)

    def _close_line(self, sock: socket.socket) -> None:
        """A daemon says nothing unasked, so it has hung up."""
        self.unwatch(sock.fileno())
        sock.close()

    def _make_socket(self, call: Call) -> None:
        if not devices.published():
            call.leave_to_kernel()
            return
        kind = call.arguments[1]
        sock = netlink_file.new_socket(kind & socket.SOCK_NONBLOCK)
        self._hand_out(call, self._netlink, sock.detach(), kind & socket.SOCK_CLOEXEC)

    # Calls on them

    def _write(self, call: Call, file: File) -> None:
        self._write_pieces(call, file, [(call.arguments[1], call.arguments[2])])

    def _send_to(self, call: Call, file: File) -> None:
        if file is not self._netlink:
            raise error(errno.ENOTSOCK)
        self._write(call, file)

    def _send_message(self, call: Call, file: File) -> None:
        if file is not self._netlink:
            raise error(errno.ENOTSOCK)
        header = _MESSAGE_HEADER.unpack(call.read(call.arguments[1], _MESSAGE_HEADER.size))
        if header.count > _MOST_PIECES:
            raise error(errno.EMSGSIZE)
        self._write_pieces(call, file, list(_PIECE.iter_unpack(call.read(header.pieces, header.count * _PIECE.size))))

    def _write_pieces(self, call: Call, file: File, pieces: list[tuple[int, int]]) -> None:
        if sum(length for _, length in pieces) > line.LARGEST_REQUEST:
            raise error(errno.EINVAL)
        file.write(call, b"".join(call.read(*piece) for piece in pieces))

    def _stat(self, argument: int, call: Call, file: File) -> None:
        if file.character_device is None:
            call.leave_to_kernel()
            return
        device, inode = call.inode(call.descriptor)
        mode = stat.S_IFCHR | 0o666
        answer = _STAT.pack(device=device, inode=inode, links=1, mode=mode, character_device=file.character_device)
        call.store(call.arguments[argument], answer)
        call.succeed(0)

    def _stat_at(self, call: Call, file: File) -> None:
        if call.read_some(call.arguments[1], 1).strip(b"\0"):
            call.leave_to_kernel()
        else:
            self._stat(2, call, file)

    def _duplicate(self, call: Call, file: File, flags: int = 0) -> None:
        """The copy has to be among the descriptors that the filter knows."""
        self._hand_out(call, file, call.borrow(), flags)

    def _control(self, call: Call, file: File) -> None:
        flags = {linux.F_DUPFD: 0, linux.F_DUPFD_CLOEXEC: os.O_CLOEXEC}.get(call.arguments[1] & 0xFFFFFFFF)
        if flags is None:
            call.leave_to_kernel()
        else:
            self._duplicate(call, file, flags)
