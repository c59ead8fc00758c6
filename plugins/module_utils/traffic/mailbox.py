"""What the ends on this host have posted for each other's steps, served over TCP on the management network.

A question is answered within a second even when the value is not there yet, so a peer that is busy with an earlier
job is never taken for a dead one. Messages are signed with the run's token.
"""

from __future__ import annotations

import collections
import contextlib
import hashlib
import hmac
import json
import socket
import threading
import time
from typing import Any, Sequence

_LONG_POLL_SECONDS = 1.0
_MAX_LINE_BYTES = 1 << 20
_MAX_CONNECTIONS = 4096
_IDLE_CONNECTION_SECONDS = 3600.0
_NO_SCHEDULE_YET = b"wait\n"


def _signature(token: bytes, body: bytes) -> bytes:
    return hmac.new(token, body, hashlib.sha256).hexdigest().encode()


def _sign(token: bytes, message: Any) -> bytes:
    body = json.dumps(message).encode()
    return _signature(token, body) + b" " + body + b"\n"


def _verify(token: bytes, line: bytes) -> Any:
    signature, _unused, body = line.rstrip(b"\n").partition(b" ")
    if not hmac.compare_digest(signature, _signature(token, body)):
        raise ConnectionError("the connection closed" if not line else "the message is not from this run")
    return json.loads(body)


class _Post:
    """What one end of one job has posted. Steps are in lockstep, so only the latest is kept."""

    def __init__(self) -> None:
        # One each, or a post would wake every peer of every port.
        self.changed = threading.Condition()
        self.step = -1
        self.value: Any = None
        self.has_left = False


class Mailbox:
    """What this agent's ends have posted."""

    def __init__(self, listener: socket.socket) -> None:
        self.token: bytes | None = None
        self._listener = listener
        self._posts: dict[tuple[int, int], _Post] = collections.defaultdict(_Post)
        self._posts_lock = threading.Lock()
        self._slots = threading.BoundedSemaphore(_MAX_CONNECTIONS)

    def post(self, job: int, end: int, step: int, value: Any) -> None:
        post = self._post_of(job, end)
        with post.changed:
            post.step, post.value = step, value
            post.changed.notify_all()

    def leave(self, job: int, end: int) -> None:
        post = self._post_of(job, end)
        with post.changed:
            post.has_left = True
            post.changed.notify_all()

    def _post_of(self, job: int, end: int) -> _Post:
        with self._posts_lock:
            return self._posts[job, end]

    def serve(self) -> None:
        while True:
            self._slots.acquire()
            try:
                connection = self._listener.accept()[0]
            except OSError:
                self._slots.release()
                time.sleep(0.1)
            else:
                threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, contextlib.suppress(OSError):
            # A stranger's connection is dropped soon; a peer's lasts as long as its job.
            connection.settimeout(60)
            while True:
                line = lines.readline(_MAX_LINE_BYTES)
                if not line:
                    break
                if self.token is None:
                    time.sleep(0.2)
                    connection.sendall(_NO_SCHEDULE_YET)
                else:
                    connection.sendall(_sign(self.token, self._answer(*_verify(self.token, line))))
                    connection.settimeout(_IDLE_CONNECTION_SECONDS)
        self._slots.release()

    def _answer(self, job: int, end: int, step: int) -> list[Any]:
        post = self._post_of(job, end)
        with post.changed:
            if not post.changed.wait_for(lambda: post.step >= step or post.has_left, _LONG_POLL_SECONDS):
                return ["pending", None]
            return ["posted", post.value] if post.step == step else ["left", None]


class Line:
    """A connection to another agent's mailbox."""

    def __init__(self, endpoint: Sequence[Any], token: bytes, timeout: float) -> None:
        self._token = token
        self._connection = socket.create_connection((endpoint[0], endpoint[1]), timeout)
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._connection.makefile("rb")

    def ask(self, job: int, end: int, step: int, timeout: float) -> list[Any]:
        """`posted` and the value, or else `pending` or `left`."""
        self._connection.settimeout(timeout)
        self._connection.sendall(_sign(self._token, [job, end, step]))
        answer = self._answers.readline(_MAX_LINE_BYTES)
        return ["pending", None] if answer == _NO_SCHEDULE_YET else list(_verify(self._token, answer))

    def greet(self, timeout: float) -> None:
        """No end is ever before this step, so an agent that lives answers at once."""
        self.ask(-1, 0, -1, timeout)

    def close(self) -> None:
        self._answers.close()
        self._connection.close()
