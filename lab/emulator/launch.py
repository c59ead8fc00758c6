"""Run a daemon, in the foreground or detached."""

from __future__ import annotations

import contextlib
import hashlib
import os
import resource
import select
import signal
import socket
import sys
import traceback
from typing import Callable, NoReturn

from .daemon import Daemon
from .errors import EmulatorError, describe
from .runtime import RunDirectory
from .settings import Settings

_START_SECONDS = 120
_READY = b"\0"


def _archive_digest() -> str | None:
    """The SHA-256 of the zipapp that this code was loaded from, or None if it runs from plain files."""
    archive = getattr(globals().get("__loader__"), "archive", None)
    if archive is None:
        return None
    with open(archive, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def _serve(settings: Settings, run: RunDirectory, receive_buffer: int, announce: Callable[[], None]) -> None:
    os.umask(0o022)
    # Each client and each memory region takes a descriptor.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if not run.try_lock():
        raise EmulatorError(f"an emulator is already running in {run.path}: stop it first")
    run.tidy()
    try:
        daemon = Daemon(settings, run, _archive_digest(), receive_buffer)
        announce()
        daemon.serve()
    finally:
        run.tidy()


def _notify_systemd() -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)


def run_in_foreground(settings: Settings, run: RunDirectory, receive_buffer: int) -> None:
    _serve(settings, run, receive_buffer, _notify_systemd)


def start_detached(settings: Settings, run: RunDirectory, receive_buffer: int) -> None:
    """Return once the device is published, or raise the reason why it was not."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        os.close(reader)
        _be_daemon(settings, run, receive_buffer, writer)
    os.close(writer)
    if not select.select([reader], [], [], _START_SECONDS)[0]:
        os.kill(child, signal.SIGKILL)
        raise EmulatorError(f"the emulator did not start within {_START_SECONDS} s")
    report = os.read(reader, 4096)
    if report != _READY:
        os.waitpid(child, 0)
        raise EmulatorError(report.decode(errors="replace") or "the emulator ended while it was starting")


def _be_daemon(settings: Settings, run: RunDirectory, receive_buffer: int, report: int) -> NoReturn:
    def announce() -> None:
        log = os.open(run.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
            os.dup2(source, target)
        os.chdir("/")
        os.write(report, _READY)
        started.append(True)

    started: list[bool] = []
    status = 1
    try:
        os.setsid()
        # Whoever ran `start` may be waiting for the end of a pipe that was handed down.
        os.closerange(3, report)
        os.closerange(report + 1, 1024)
        _serve(settings, run, receive_buffer, announce)
        status = 0
    except (EmulatorError, OSError) as error:
        with contextlib.suppress(OSError):
            os.write(2 if started else report, describe(error).encode() + b"\n" * len(started))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)
