"""Process 1 of the fabric. When it ends, for any reason, the kernel removes all that the lab holds.

A client connects, sends one request as JSON, and keeps the connection for as long as the request matters:

    hold    end the lab if this connection closes before it sends `release`
    run     run a command on the three descriptors sent along, and answer with its exit status
    dial    answer with a TCP socket that can reach a node; hang up when the node is cut off
    cut     name the nodes that cannot be dialled

Usage: supervisor.py RUNTIME STATE_FILE
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import time
from typing import Any

_MAX_REQUEST_BYTES = 200_000
_CLAIM_SECONDS = 60
_TICK_SECONDS = 2


class _Supervisor:
    def __init__(self, runtime: str, state_file: str) -> None:
        self._state = os.open(state_file, os.O_RDONLY)
        with open(state_file, encoding="utf-8") as file:
            self._addresses: dict[str, str] = json.load(file)["addresses"]
        # Containers are not our children. They wait for this lock, and end when they get it.
        self._alive = os.open(os.path.join(runtime, "alive"), os.O_CREAT | os.O_RDWR)
        fcntl.flock(self._alive, fcntl.LOCK_EX)
        self._claim_by: float | None = time.monotonic() + _CLAIM_SECONDS
        self._holder: socket.socket | None = None
        self._jobs: dict[int, tuple[subprocess.Popen[bytes], socket.socket]] = {}
        self._attached: dict[socket.socket, int] = {}
        self._calls: dict[socket.socket, str] = {}
        self._cut: list[str] = []
        self._selector = selectors.DefaultSelector()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(os.path.join(runtime, "control"))
        self._listener.listen(1024)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._signals, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        self._selector.register(self._signals, selectors.EVENT_READ, self._reap)

    def serve(self) -> None:
        """Until the lab's directory is deleted, or its maker dies without having claimed it."""
        while os.fstat(self._state).st_nlink and (self._claim_by is None or time.monotonic() < self._claim_by):
            for key, _ in self._selector.select(_TICK_SECONDS):
                key.data(key.fileobj)

    def _accept(self, listener: socket.socket) -> None:
        self._selector.register(listener.accept()[0], selectors.EVENT_READ, self._receive)

    def _receive(self, client: socket.socket) -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(client, _MAX_REQUEST_BYTES, 3)
        except OSError:
            message, descriptors = b"", []
        if not message:
            self._hang_up(client)
            return
        try:
            request = json.loads(message)
            getattr(self, f"_on_{request['op']}")(client, request, descriptors)
        except (OSError, ValueError, LookupError, AttributeError, TypeError) as error:
            _answer(client, {"error": str(error)})
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _hang_up(self, client: socket.socket) -> None:
        if client is self._holder:
            sys.exit()
        if client in self._attached:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._attached.pop(client), signal.SIGKILL)
        self._calls.pop(client, None)
        self._selector.unregister(client)
        client.close()

    def _on_hold(self, client: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
        self._holder, self._claim_by = client, None
        _answer(client, {})

    def _on_release(self, client: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
        self._holder = None
        _answer(client, {})

    def _on_run(self, client: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
        stdin, stdout, stderr = descriptors
        process = subprocess.Popen(
            request["argv"], stdin=stdin, stdout=stdout, stderr=stderr, cwd=request["cwd"], start_new_session=True
        )
        self._jobs[process.pid] = process, client
        if not request["detach"]:
            self._attached[client] = process.pid
        _answer(client, {})

    def _on_dial(self, client: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
        node = request["node"]
        if node in self._cut:
            raise OSError("No route to host")
        with socket.socket() as line:
            _answer(client, {"address": self._addresses[node]}, [line.fileno()])
        self._calls[client] = node

    def _on_cut(self, client: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
        self._cut = request["nodes"]
        for call, node in self._calls.items():
            if node in self._cut:
                with contextlib.suppress(OSError):
                    call.shutdown(socket.SHUT_RDWR)
        _answer(client, {})

    def _reap(self, signals: socket.socket) -> None:
        signals.recv(4096)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._jobs:
                    process, client = self._jobs.pop(ended[0])
                    process.returncode = os.waitstatus_to_exitcode(ended[1])
                    self._attached.pop(client, None)
                    _answer(client, {"status": process.returncode})


def _answer(client: socket.socket, answer: dict[str, Any], descriptors: list[int] | None = None) -> None:
    # A client that has left is noticed when its connection is next read.
    with contextlib.suppress(OSError):
        socket.send_fds(client, [json.dumps(answer).encode()], descriptors or [])


def _keep_the_fabric_quiet() -> None:
    """The fabric sends nothing on the data network, and its bridges bypass the IP firewall."""
    settings = {"ipv6/conf/default/disable_ipv6": "1"}
    settings.update({f"bridge/bridge-nf-call-{family}tables": "0" for family in ("ip", "ip6", "arp")})
    for name, value in settings.items():
        with contextlib.suppress(FileNotFoundError), open(f"/proc/sys/net/{name}", "r+", encoding="ascii") as file:
            file.write(value)


def _main(runtime: str, state_file: str) -> None:
    os.chdir("/")
    os.umask(0o022)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    _keep_the_fabric_quiet()
    try:
        _Supervisor(runtime, state_file).serve()
    finally:
        shutil.rmtree(runtime, ignore_errors=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
