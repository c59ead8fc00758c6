"""Talk to the agent on this host. Kept apart from the agent so that each request ships very little code."""

from __future__ import annotations

import json
import socket
from typing import Any

SOCKET_NAME = "\0rdmacheck-agent"
_MAX_MESSAGE_BYTES = 256 << 20


def seal(token: bytes, pad: bytes) -> bytes:
    """Hide the run's token under an agent's one-time pad, or bring it back."""
    if len(token) != len(pad):
        raise ValueError(f"the sealed token must be {len(pad)} bytes long")
    return bytes(left ^ right for left, right in zip(token, pad))


def read_to_end(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read(_MAX_MESSAGE_BYTES)


def ask(request: dict[str, Any]) -> dict[str, Any]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as connection:
        connection.settimeout(request.get("wait", 0) + request.get("patience", 60))
        connection.connect(SOCKET_NAME)
        connection.sendall(json.dumps(request).encode())
        connection.shutdown(socket.SHUT_WR)
        text = read_to_end(connection)
    if not text:
        raise ConnectionResetError("the agent ended without an answer")
    return dict(json.loads(text))


def control(arguments: dict[str, Any]) -> dict[str, Any]:
    """Schedule, collect from or stop the run's agent. Stopping one that is gone is no error."""
    try:
        answer = ask(arguments)
    except ConnectionError:
        answer = {
            "error": "the agent is gone: it was killed, its deadline passed, or the host rebooted",
            "absent": True,
        }
    except socket.timeout:
        answer = {"error": "its agent has stopped answering, and may be stuck in a call to the driver"}
    if answer.get("absent") and arguments["state"] == "stopped":
        return {"absent": True}
    if "error" in answer:
        raise OSError(answer["error"])
    return answer
