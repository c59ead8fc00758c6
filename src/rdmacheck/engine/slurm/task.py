"""What srun starts on each node: it connects to the controller, and runs each script that arrives in a child.

It is sent as text, so it uses only the standard library, and runs on a Python old enough to be told that it is too old.
It ends when its connection does, so it cannot outlive the controller.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import struct
import sys
import time
import traceback

#: Before each script and each output: the call's number, and the bytes that follow.
HEADER = struct.Struct("!II")

_CONNECT_SECONDS = 20
_STOP_SECONDS = 6
_KEEPALIVE_SECONDS = 60
_PR_SET_CHILD_SUBREAPER = 36


def main(port: int, knock: str, welcome: bytes) -> None:
    """`knock` shows the controller that this is its task, and `welcome` shows the task that it is the controller."""
    # An agent stays our child, however Slurm keeps track of a step's processes.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Slurm ended the step"))
    link = _connect(os.environ["SLURM_LAUNCH_NODE_IPADDR"], port)
    link.sendall(f"{knock} {os.environ['SLURMD_NODENAME']} {link.getsockname()[0]}\n".encode())
    try:
        if _receive(link, len(welcome)) == welcome:
            _serve(link)
    finally:
        _end_children()


def _connect(address: str, port: int) -> socket.socket:
    try:
        link = socket.create_connection((address, port), _CONNECT_SECONDS)
    except OSError as error:
        sys.exit(f"cannot connect back to rdmacheck at {address} port {port}: {error}")
    link.settimeout(None)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
    return link


def _receive(link: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        part = link.recv(size - len(data))
        if not part:
            sys.exit()
        data += part
    return bytes(data)


def _serve(link: socket.socket) -> None:
    while True:
        number, size = HEADER.unpack(_receive(link, HEADER.size))
        output = _run(_receive(link, size), link)
        link.sendall(HEADER.pack(number, len(output)) + output)


def _run(script: bytes, link: socket.socket) -> bytes:
    """Word from the controller means that it has given this call up."""
    from_child, to_parent = os.pipe()
    child = os.fork()
    if not child:
        link.close()
        os.close(from_child)
        _be_child(script, to_parent)
    os.close(to_parent)
    output, has_ended = bytearray(), False
    with open(from_child, "rb", buffering=0) as pipe:
        while True:
            # The pipe alone would not tell: a process that is stuck in a driver may hold it for ever.
            has_ended = child in _reap() or has_ended
            ready = select.select([from_child, link.fileno()], [], [], 0 if has_ended else 1)[0]
            if link.fileno() in ready and not has_ended:
                os.kill(child, signal.SIGKILL)
                return b""
            part = pipe.read(1 << 16) if from_child in ready else None
            if part == b"" or (has_ended and not part):
                return bytes(output)
            output += part or b""


def _be_child(script: bytes, output: int) -> None:
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        exec(script, {})
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap() -> "list[int]":
    ended = []
    with contextlib.suppress(ChildProcessError):
        for child in iter(lambda: os.waitpid(-1, os.WNOHANG)[0], 0):
            ended.append(child)
    return ended


def _children() -> "list[int]":
    _reap()
    with open(f"/proc/self/task/{os.getpid()}/children", encoding="ascii") as file:
        return [int(word) for word in file.read().split()]


def _end_children() -> None:
    """An agent that gets SIGTERM undoes its rules and settings, which Slurm's SIGKILL would leave."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for child in _children():
        os.kill(child, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while _children() and time.monotonic() < deadline:
        time.sleep(0.01)
