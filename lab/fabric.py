"""The outer namespace, which holds the bridges and every process of a lab, as seen from outside it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from rdmacheck.errors import RdmacheckError

from . import pidfd
from .network import batch

_ANSWER_SECONDS = 60
_STOP_SECONDS = 120


class Job:
    """A command in the fabric."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._status: int | None = None

    def poll(self, timeout: float = 0) -> int | None:
        """The exit status, or None if the command still runs after `timeout` seconds."""
        if self._status is None and _readable(self._connection.fileno(), timeout):
            self._status = _receive(self._connection)[0]["status"]
            self.close()
        return self._status

    def close(self) -> None:
        """Stop following the command. That kills it, unless it was started detached."""
        self._connection.close()

    def __del__(self) -> None:
        self.close()


class Fabric:
    def __init__(self, control: Path) -> None:
        self._control = control

    def running(self) -> bool:
        try:
            self._connect().close()
        except RdmacheckError:
            return False
        return True

    def hold(self) -> socket.socket:
        """The lab ends when the connection that this returns is closed, unless it is released."""
        return self._request({"op": "hold"})[0]

    def release(self) -> None:
        self._request({"op": "release"})[0].close()

    def cut_off(self, nodes: Sequence[str]) -> None:
        """End the ssh connections to exactly these nodes, and refuse new ones."""
        self._request({"op": "cut", "nodes": list(nodes)})[0].close()

    def greets(self, node: str, timeout: float) -> bool:
        """Whether the node's sshd answers."""
        connection, answer, (descriptor,) = self._request({"op": "dial", "node": node})
        with connection, socket.socket(fileno=descriptor) as line:
            line.settimeout(timeout)
            try:
                line.connect((answer["address"], 22))
                line.settimeout(_ANSWER_SECONDS)
                return line.recv(256).startswith(b"SSH-")
            except OSError:
                return False

    def spawn(self, argv: Sequence[str | Path], log: Path, *, detach: bool = True) -> Job:
        """Start a command whose output replaces `log`. Detached, it lasts until it or the lab ends."""
        with open(os.devnull, "rb") as nothing, log.open("wb") as output:
            return self._start(argv, (nothing, output, output), detach)

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        input: str | IO[bytes] = "",
        timeout: float = 120,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryFile() as text, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            if isinstance(input, str):
                text.write(input.encode())
                text.seek(0)
            job = self._start(argv, (text if isinstance(input, str) else input, out, err), detach=False)
            with contextlib.closing(job):
                status = job.poll(timeout)
            if status is None:
                raise RdmacheckError(f"{argv[0]} did not end within {timeout:g} s in the lab's fabric")
            done = subprocess.CompletedProcess(argv, status, _text(out), _text(err))
        if check and status != 0:
            raise RdmacheckError(f"{argv[0]} failed in the lab's fabric: {done.stderr.strip()}")
        return done

    def ip(self, lines: Sequence[str]) -> None:
        self.run(["ip", "-batch", "-"], input=batch(lines))

    def stop(self) -> None:
        """Returns once every process of the lab has gone. No process number is ever stored, so none can be stale."""
        try:
            connection = self._connect()
        except RdmacheckError:
            return
        with connection, contextlib.suppress(ProcessLookupError):
            pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if pid == 0:
                raise RdmacheckError("the lab runs in another PID namespace; bring it down from there")
            process = pidfd.open_process(pid)
            try:
                # A connection that is still open proves that the number was not reused before it was pinned.
                if not _readable(connection.fileno(), 0):
                    _end(process)
            finally:
                os.close(process)

    def wait_until_running(self, log: Path, seconds: float = _ANSWER_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not self.running():
            if time.monotonic() > deadline or "Traceback" in log.read_text(errors="replace"):
                raise RdmacheckError(f"the lab's fabric did not start: {log.read_text(errors='replace').strip()}")
            time.sleep(0.02)

    def _start(self, argv: Sequence[str | Path], files: Sequence[IO[bytes]], detach: bool) -> Job:
        cwd = "/"
        with contextlib.suppress(OSError):
            cwd = os.getcwd() if os.access(os.getcwd(), os.X_OK) else cwd
        request = {"op": "run", "argv": [str(word) for word in argv], "cwd": cwd, "detach": detach}
        return Job(self._request(request, [file.fileno() for file in files])[0])

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.settimeout(_ANSWER_SECONDS)
        try:
            connection.connect(str(self._control))
        except OSError as error:
            connection.close()
            raise RdmacheckError("the lab is not running; `rdmacheck lab up` starts it again") from error
        return connection

    def _request(
        self, request: dict[str, Any], descriptors: Sequence[int] = ()
    ) -> tuple[socket.socket, dict[str, Any], list[int]]:
        connection = self._connect()
        try:
            with contextlib.suppress(ConnectionError):
                socket.send_fds(connection, [json.dumps(request).encode()], descriptors)
            return connection, *_receive(connection)
        except BaseException:
            connection.close()
            raise


def _receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    try:
        message, descriptors, _, _ = socket.recv_fds(connection, 65536, 1)
    except OSError as error:
        raise RdmacheckError(f"the lab does not answer ({error}); `rdmacheck lab down` removes it") from error
    if not message:
        raise RdmacheckError("the lab has ended")
    answer = json.loads(message)
    if "error" in answer:
        raise RdmacheckError(f"in the lab's fabric: {answer['error']}")
    return answer, descriptors


def _end(process: int) -> None:
    for stop, seconds in (signal.SIGTERM, 2), (signal.SIGKILL, _STOP_SECONDS):
        pidfd.send_signal(process, stop)
        if _readable(process, seconds):
            return
    raise RdmacheckError(f"a process of the lab is stuck in the kernel, {_STOP_SECONDS} s after SIGKILL")


def _readable(descriptor: int, timeout: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(timeout * 1000))


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
