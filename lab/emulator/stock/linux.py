"""The system calls that Python lacks, or that some builds of it do. The numbers are those of x86-64."""

from __future__ import annotations

import ctypes
import os

from ..errors import error

WRITE, FSTAT, DUP, SOCKET, SENDTO, SENDMSG, FCNTL, OPENAT, FSTATAT = 1, 5, 32, 41, 44, 46, 72, 257, 262
PRCTL, SECCOMP, MEMFD_CREATE, PIDFD_OPEN, PIDFD_GETFD = 157, 317, 319, 434, 438
NETLINK_RDMA = 20
F_DUPFD, F_DUPFD_CLOEXEC = 0, 1030

_libc = ctypes.CDLL(None, use_errno=True)


def is_supported() -> bool:
    return os.uname().machine == "x86_64" and ctypes.sizeof(ctypes.c_void_p) == 8


def syscall(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    result = int(_libc.syscall(*words))
    if result < 0:
        raise error(ctypes.get_errno())
    return result
