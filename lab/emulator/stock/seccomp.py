"""The filter that sends a program's RDMA system calls to its broker.

A filter sees numbers, never a path or a file. So the broker's files get descriptors from a range of their own, and
of all opens only those with the flags that rdma-core uses are trapped.
"""

from __future__ import annotations

import array
import errno
import os
import socket
import struct
from typing import NamedTuple

from . import linux

#: They end where select() does.
DESCRIPTORS = range(768, 1024)
#: A broker answers an attempt to open this with EALREADY.
BROKER_PROBE = b"/dev/infiniband/.broker"
OPEN_FLAGS = os.O_RDWR | os.O_CLOEXEC

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, (16, 24, 32)
_X86_64 = 0xC000003E
_NOTIFY, _ALLOW = 0x7FC00000, 0x7FFF0000
_SET_NO_NEW_PRIVILEGES = 38
_SET_FILTER = 1
_SPECULATE, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32
_ON_DESCRIPTORS = (linux.WRITE, linux.FSTAT, linux.FSTATAT, linux.SENDTO, linux.SENDMSG, linux.DUP, linux.FCNTL)


class _Step(NamedTuple):
    """An instruction of classic BPF. `yes` and `no` name the block to jump to, if not the next instruction."""

    code: int
    constant: int
    yes: str = ""
    no: str = ""


_BLOCKS = {
    "start": [
        _Step(_LOAD, _ARCHITECTURE),
        _Step(_IF_EQUAL, _X86_64, no="allow"),
        _Step(_LOAD, _NUMBER),
        *(_Step(_IF_EQUAL, number, yes="descriptor") for number in _ON_DESCRIPTORS),
        _Step(_IF_EQUAL, linux.OPENAT, yes="open"),
        _Step(_IF_EQUAL, linux.SOCKET, yes="socket", no="allow"),
    ],
    "descriptor": [
        _Step(_LOAD, _ARGUMENTS[0]),
        _Step(_IF_AT_LEAST, DESCRIPTORS.stop, yes="allow"),
        _Step(_IF_AT_LEAST, DESCRIPTORS.start, yes="notify", no="allow"),
    ],
    "open": [_Step(_LOAD, _ARGUMENTS[2]), _Step(_IF_EQUAL, OPEN_FLAGS, yes="notify", no="allow")],
    "socket": [
        _Step(_LOAD, _ARGUMENTS[0]),
        _Step(_IF_EQUAL, socket.AF_NETLINK, no="allow"),
        _Step(_LOAD, _ARGUMENTS[2]),
        _Step(_IF_EQUAL, linux.NETLINK_RDMA, yes="notify", no="allow"),
    ],
    "notify": [_Step(_RETURN, _NOTIFY)],
    "allow": [_Step(_RETURN, _ALLOW)],
}


def _assemble() -> array.array[int]:
    steps: list[_Step] = []
    starts = {}
    for name, block in _BLOCKS.items():
        starts[name] = len(steps)
        steps += block
    code = array.array("Q")
    for following, step in enumerate(steps, 1):
        yes, no = (starts.get(target, following) - following for target in (step.yes, step.no))
        code.frombytes(struct.pack("HBBI", step.code, yes, no, step.constant))
    return code


def has_broker() -> bool:
    """Whether this process is under the filter already."""
    try:
        os.close(os.open(BROKER_PROBE, OPEN_FLAGS))
    except OSError as error:
        return error.errno == errno.EALREADY
    return False


def install() -> int:
    """Put this process and all its descendants under the filter. Return the descriptor that hears of their calls."""
    code = _assemble()
    program = struct.pack("HP", len(code), code.buffer_info()[0])
    flags = _SPECULATE | _NEW_LISTENER
    linux.syscall(linux.PRCTL, _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    try:
        # This keeps a signal from making a command run twice. Linux has had it since 5.19.
        return linux.syscall(linux.SECCOMP, _SET_FILTER, flags | _WAIT_KILLABLE, program)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return linux.syscall(linux.SECCOMP, _SET_FILTER, flags, program)
