"""Process descriptors. Portable builds of Python, such as conda's, lack `os.pidfd_open` whatever the kernel has."""

import ctypes
import os

# Calls as new as these have the same number on every architecture but Alpha and MIPS.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


def _call(*arguments: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_process(pid: int) -> int:
    return _call(_PIDFD_OPEN, pid, 0)


def send_signal(process: int, number: int) -> None:
    _call(_PIDFD_SEND_SIGNAL, process, number, 0, 0)
