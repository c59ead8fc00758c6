"""Talk to a running daemon."""

from __future__ import annotations

import json
import os
import socket
import time
from typing import Any

from . import protocol
from .errors import EmulatorError
from .runtime import RunDirectory

_ANSWER_SECONDS = 30


class NotRunning(EmulatorError):
    pass


def call(run: RunDirectory, method: str, **arguments: object) -> Any:
    request = protocol.frame(protocol.CALL, json.dumps({"method": method, **arguments}).encode())
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(_ANSWER_SECONDS)
        try:
            sock.connect(run.verbs_socket)
            sock.sendall(request)
            with sock.makefile("rb") as stream:
                header = stream.read(protocol.FRAME.size)
                if len(header) < protocol.FRAME.size:
                    raise ConnectionResetError
                reply = json.loads(stream.read(protocol.FRAME.unpack(header)[0]))
        except (FileNotFoundError, ConnectionError):
            raise NotRunning(f"no emulator is running in {run.path}") from None
        except socket.timeout:
            raise EmulatorError(f"the emulator in {run.path} did not answer within {_ANSWER_SECONDS} s") from None
    if "result" not in reply:
        raise EmulatorError(reply["message"])
    return reply["result"]


def status(run: RunDirectory) -> Any:
    try:
        return call(run, "status")
    except NotRunning:
        return {"running": False}


def stop(run: RunDirectory) -> None:
    """Return once the daemon has let go of its port and its device is gone, also if it had died."""
    try:
        call(run, "stop")
    except NotRunning:
        if not os.path.lexists(run.verbs_socket):
            return
    deadline = time.monotonic() + _ANSWER_SECONDS
    while not run.try_lock():
        if time.monotonic() > deadline:
            raise EmulatorError(f"the emulator in {run.path} did not stop within {_ANSWER_SECONDS} s")
        time.sleep(0.01)
    run.tidy()
