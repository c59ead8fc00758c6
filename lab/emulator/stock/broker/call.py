"""One trapped system call, and the process that waits in it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import struct

from ...errors import error
from .. import linux
from ..seccomp import DESCRIPTORS

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_NOTICE = struct.Struct("=QI4xi12x6Q")  # id, thread, call number, arguments
_ANSWER = struct.Struct("=QqiI")  # id, result, negated errno, flags
_NEW_DESCRIPTOR = struct.Struct("=QIIII")  # id, whether the number is set, ours, theirs, its flags
_CONTINUE = 1
#: On its way to the handler, the kernel turns this into EINTR or a second try.
_RESTART_OR_INTERRUPT = 512


class Call:
    def __init__(self, listener: int) -> None:
        """Takes the next call. Raises FileNotFoundError if its process has been interrupted meanwhile."""
        notice = bytearray(_NOTICE.size)
        fcntl.ioctl(listener, _RECEIVE, notice)
        self._listener = listener
        self._memory: int | None = None
        self._id: int
        self.thread: int
        self.number: int
        self.arguments: list[int]
        self._id, self.thread, self.number, *self.arguments = _NOTICE.unpack(notice)

    @property
    def descriptor(self) -> int:
        """The first argument, where that is one."""
        return self.arguments[0] & 0xFFFFFFFF

    # The answer

    def is_waiting(self) -> bool:
        try:
            fcntl.ioctl(self._listener, _IS_VALID, struct.pack("=Q", self._id))
        except OSError:
            return False
        return True

    def succeed(self, result: int) -> None:
        self._answer(result, 0, 0)

    def fail(self, code: int) -> None:
        self._answer(0, -code, 0)

    def yield_to_signal(self) -> bool:
        """End a wait, as the kernel would, for a signal or a stop. Return whether the call is over."""
        try:
            status = self.facts("status")
            # The kernel wakes a process's first thread for a signal to the whole of it.
            shared = int(status["ShdPnd"], 16) if status["Pid"] == status["Tgid"] else 0
            has_signal = bool((int(status["SigPnd"], 16) | shared) & ~int(status["SigBlk"], 16))
            # The other threads are told to stop with no signal, and a shell waits until all have.
            is_over = has_signal or self.facts(f"task/{status['Tgid']}/status")["State"].startswith("T")
        except OSError:
            is_over = True
        if is_over:
            self.fail(_RESTART_OR_INTERRUPT)
        return is_over

    def leave_to_kernel(self) -> None:
        self._answer(0, 0, _CONTINUE)

    def _answer(self, *fields: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(self._id, *fields))
        if self._memory is not None:
            os.close(self._memory)
            self._memory = None

    # The process

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        """One of the process's files in /proc, and never that of another which has been given its id since."""
        descriptor = os.open(f"/proc/{self.thread}/{name}", flags)
        if not self.is_waiting():
            os.close(descriptor)
            raise error(errno.ESRCH)
        return descriptor

    def facts(self, name: str) -> dict[str, str]:
        """A file of `key: value` lines, such as `status`."""
        with open(self.open(name), encoding="utf-8", errors="replace") as file:
            return {key: value.strip() for key, _, value in (line.partition(":") for line in file)}

    @property
    def memory(self) -> int:
        if self._memory is None:
            self._memory = self.open("mem", os.O_RDWR)
        return self._memory

    def read_some(self, address: int, length: int) -> bytes:
        """Up to the end of what is mapped."""
        memory = self.memory
        try:
            return os.pread(memory, length, address)
        except (OSError, OverflowError):
            return b""

    def read(self, address: int, length: int) -> bytes:
        data = self.read_some(address, length)
        if len(data) < length:
            raise error(errno.EFAULT)
        return data

    def store(self, address: int, data: bytes) -> None:
        with contextlib.suppress(OSError, OverflowError):
            if os.pwrite(self.memory, data, address) == len(data):
                return
        raise error(errno.EFAULT)

    # Its descriptors

    def inode(self, descriptor: int) -> tuple[int, int]:
        return inode_of(f"/proc/{self.thread}/fd/{descriptor}")

    def blocks(self) -> bool:
        return not int(self.facts(f"fdinfo/{self.descriptor}")["flags"], 8) & os.O_NONBLOCK

    def borrow(self) -> int:
        """Our own descriptor of the file that the call is about."""
        process = linux.syscall(linux.PIDFD_OPEN, int(self.facts("status")["Tgid"]), 0)
        try:
            return linux.syscall(linux.PIDFD_GETFD, process, self.descriptor, 0)
        finally:
            os.close(process)

    def give(self, descriptor: int, trapped: bool, flags: int = os.O_CLOEXEC) -> int:
        """Move a descriptor to the process, and return its number there. Calls on a `trapped` one come back here."""
        try:
            number = self._free_number() if trapped else 0
            request = bytearray(_NEW_DESCRIPTOR.pack(self._id, trapped, descriptor, number, flags))
            return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))
        finally:
            os.close(descriptor)

    def _free_number(self) -> int:
        free = set(DESCRIPTORS).difference(map(int, os.listdir(f"/proc/{self.thread}/fd")))
        if not free:
            raise error(errno.EMFILE)
        return max(free)


def inode_of(file: int | str) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino
