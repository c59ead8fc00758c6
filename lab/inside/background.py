"""A node's background traffic: each of its ports writes to a peer over RC, and takes a peer's writes.

background.pyz start CONFIG    replace any traffic that runs here, and return once this node takes connections
background.pyz stop

Each flow has a TCP connection on the management network, on which the two queue pairs are introduced. Either end
stops the flow by closing it, and the writer finishes its message first, so that a stop leaves no error in a counter.
A writer whose flow fails makes a new one, so traffic returns by itself once a fault is healed.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters import sysfs
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.devices import open_device
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import (
    Address,
    Connection,
    Device,
    SendRequest,
)

_LOCK = "/run/background.lock"
_TCP_PORT = 14792
_MESSAGE_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_LAST_WRITE_SECONDS = 2
_ANSWER_SECONDS = 10
_STOP_SECONDS = 60
_STOP_SIGNALS = {signal.SIGTERM}

_stopping = threading.Event()


class _End:
    """One end of a flow."""

    def __init__(self, device: Device, gid: dict[str, Any], size: int) -> None:
        self._gid = gid
        self._size = size
        self._mtu = device.query_port().active_mtu
        self._memory = device.register(size)
        self._queue_pair = device.create_queue_pair("rc", depth=1)

    def describe(self) -> dict[str, Any]:
        memory = {"address": self._memory.address, "rkey": self._memory.rkey, "size": self._size}
        return {"gid": self._gid["gid"], "qpn": self._queue_pair.number, "mtu": self._mtu, **memory}

    def connect(self, peer: dict[str, Any]) -> None:
        address = Address(peer["gid"], self._gid["index"])
        self._queue_pair.connect(Connection(address, peer["qpn"], min(self._mtu, peer["mtu"])))

    def start_write(self, peer: dict[str, Any]) -> None:
        request = SendRequest(0, "write", self._memory, 0, self._size, peer["address"], peer["rkey"])
        self._queue_pair.post_send([request])

    def completes(self, seconds: float) -> bool:
        """Whether a write ends within this time. Raises OSError if it fails, or the device has gone."""
        completions = self._queue_pair.poll(seconds)
        if completions and completions[0].status != "success":
            raise OSError(completions[0].status)
        return bool(completions)


@contextlib.contextmanager
def _open_end(interface: str, size: int) -> Iterator[_End]:
    for name in sysfs.list_devices():
        port = sysfs.read_device(name, counters=False)["ports"].get("1")
        if port and port["netdev"] == interface and (gid := sysfs.choose_gid(port, 4)):
            with contextlib.closing(open_device(name)) as device:
                yield _End(device, gid, size)
            return
    raise OSError(f"{interface} has no RDMA device")


def _tell(line: socket.socket, message: dict[str, Any]) -> None:
    line.sendall(json.dumps(message).encode() + b"\n")


def _hear(line: socket.socket) -> dict[str, Any]:
    with line.makefile("rb") as stream:
        return dict(json.loads(stream.readline()))


def _hangs_up(line: socket.socket, seconds: float) -> bool:
    return bool(select.select([line], [], [], max(seconds, 0))[0])


def _is_over(line: socket.socket, seconds: float) -> bool:
    return _hangs_up(line, seconds) or _stopping.is_set()


def _write_message(end: _End, peer: dict[str, Any], line: socket.socket) -> None:
    end.start_write(peer)
    # The queue pair's own retries put a limit on this.
    while not end.completes(_LAST_WRITE_SECONDS):
        if _is_over(line, 0):
            raise OSError("the flow is over, and its last write is stuck")


def _write_flow(interface: str, peer_address: str, rate: int) -> None:
    size = round(rate * _MESSAGE_SECONDS)
    line = socket.create_connection((peer_address, _TCP_PORT), _ANSWER_SECONDS)
    with line, _open_end(interface, size) as end:
        _tell(line, {"interface": interface, **end.describe()})
        peer = _hear(line)
        end.connect(peer)
        due = time.monotonic()
        while not _is_over(line, due - time.monotonic()):
            # Time that was lost is not made up for, so the rate is a ceiling.
            due = time.monotonic() + _MESSAGE_SECONDS
            _write_message(end, peer, line)


def _keep_writing(interface: str, peer_address: str, rate: int) -> None:
    while not _stopping.is_set():
        with contextlib.suppress(OSError, ValueError):
            _write_flow(interface, peer_address, rate)
        _stopping.wait(_RETRY_SECONDS)


def _take_flow(line: socket.socket) -> None:
    with line, contextlib.suppress(OSError, ValueError):
        line.settimeout(_ANSWER_SECONDS)
        peer = _hear(line)
        with _open_end(peer["interface"], peer["size"]) as end:
            end.connect(peer)
            _tell(line, end.describe())
            while not _is_over(line, _MESSAGE_SECONDS):
                # Nothing completes at this end, but asking reveals a device that has gone.
                end.completes(0)
            line.shutdown(socket.SHUT_WR)
            _hangs_up(line, _ANSWER_SECONDS)


def _in_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments).start()


def _take_flows(listener: socket.socket) -> None:
    with listener:
        listener.settimeout(_MESSAGE_SECONDS)
        while not _stopping.is_set():
            with contextlib.suppress(OSError):
                _in_thread(_take_flow, listener.accept()[0])


def _serve(listener: socket.socket, config: dict[str, Any]) -> None:
    _in_thread(_take_flows, listener)
    for interface in config["interfaces"]:
        _in_thread(_keep_writing, interface, config["peer"], config["rate"])
    signal.sigtimedwait(_STOP_SIGNALS, config["seconds"])
    _stopping.set()


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _stop() -> int:
    """End the process that holds the lock and has its number in it. Returns the lock, which is now ours."""
    lock = os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _STOP_SECONDS
    while not _try_lock(lock):
        if time.monotonic() > deadline:
            raise OSError(f"the traffic did not stop within {_STOP_SECONDS} s")
        with contextlib.suppress(ProcessLookupError, ValueError):
            os.kill(int(os.pread(lock, 20, 0)), signal.SIGTERM)
        time.sleep(0.05)
    os.ftruncate(lock, 0)
    return lock


def _start(config: dict[str, Any]) -> None:
    lock = _stop()
    # Nothing is started unless every port can take part.
    for interface in config["interfaces"]:
        with _open_end(interface, 1):
            pass
    listener = socket.create_server((config["address"], _TCP_PORT))
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    if child := os.fork():
        os.pwrite(lock, b"%d" % child, 0)
        return
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in 0, 1, 2:
        os.dup2(nothing, descriptor)
    _serve(listener, config)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "start":
            _start(json.loads(sys.argv[2]))
        else:
            _stop()
    except OSError as error:
        sys.exit(error.strerror or str(error))
