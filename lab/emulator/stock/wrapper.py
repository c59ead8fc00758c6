"""Become a command that sees the emulated devices. It keeps this process's id, signals and exit status."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import socket
import sys
from typing import NoReturn, Sequence

from ..errors import EmulatorError, describe
from . import line, linux, seccomp

_NAME = "with-rdma"
_USAGE = f"usage: {_NAME} COMMAND [ARGUMENT...]\nRun a command, and all that it starts, on the emulated RDMA devices."
_BAD_USAGE, _CANNOT_RUN, _NOT_FOUND = 2, 126, 127
_SET_PTRACER = 0x59616D61
_BROKER_SECONDS = 60


def main(command: Sequence[str]) -> int:
    """Returns only if the command was not run, with a shell's exit status for that."""
    if command[:1] == ["--"]:
        command = command[1:]
    elif command[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if not command or not command[0]:
        print(_USAGE, file=sys.stderr)
        return _BAD_USAGE
    try:
        if not seccomp.has_broker():
            _enter_filter()
    except (EmulatorError, OSError) as error:
        print(f"{_NAME}: stock programs cannot use the emulator here: {describe(error)}", file=sys.stderr)
        return _CANNOT_RUN
    try:
        _become(command)
    except OSError as error:
        print(f"{_NAME}: {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _enter_filter() -> None:
    if not linux.is_supported():
        raise EmulatorError(f"that needs x86-64, and this machine is {os.uname().machine}")
    _allow_reserved_descriptors()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        with theirs:
            broker = _start_broker(theirs, ours)
        # Yama otherwise lets only ancestors read a process's memory. A kernel without it refuses the call.
        with contextlib.suppress(OSError):
            linux.syscall(linux.PRCTL, _SET_PTRACER, broker, 0, 0, 0)
        try:
            listener = seccomp.install()
        except OSError as error:
            raise EmulatorError(f"the kernel refuses a seccomp filter with a listener ({error.strerror})") from None
        line.send(ours, b"listener", [listener])
        os.close(listener)


def _allow_reserved_descriptors() -> None:
    needed = seccomp.DESCRIPTORS.stop
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise EmulatorError(f"that needs a limit of {needed} open files, and `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def _start_broker(theirs: socket.socket, ours: socket.socket) -> int:
    """Return its process id. It is no child of the command, which may wait for all of its children."""
    middle = os.fork()
    if not middle:
        try:
            if not os.fork():
                _be_broker(theirs)
        finally:
            os._exit(0)
    theirs.close()
    with contextlib.suppress(ChildProcessError):
        os.waitpid(middle, 0)
    ours.settimeout(_BROKER_SECONDS)
    greeting, _ = line.receive(ours)
    if not greeting:
        raise EmulatorError("the process that would answer their calls did not start")
    return int(greeting)


def _be_broker(wrapper: socket.socket) -> None:
    os.setsid()
    os.chdir("/")
    # Whoever ran the command may be waiting for the end of a pipe that was handed down.
    inherited = [int(name) for name in os.listdir("/proc/self/fd")]
    for descriptor in set(inherited) - {wrapper.fileno()}:
        with contextlib.suppress(OSError):
            os.close(descriptor)
    while os.open(os.devnull, os.O_RDWR) < 2:
        pass
    line.send(wrapper, b"%d" % os.getpid())
    from .broker.loop import Broker

    _, listeners = line.receive(wrapper)
    if listeners:
        Broker(listeners[0]).serve()


def _become(command: Sequence[str]) -> NoReturn:
    # Python ignores these two, and may have added a locale to the environment.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    os.execvpe(command[0], list(command), {name: value for name, _, value in entries if name})
