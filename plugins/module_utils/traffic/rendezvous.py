"""Keep the agents of one job in step, over TCP on the management network.

Each end of a job posts a value for its next step and fetches the others'. A fetch is answered within a second even
when the value is not there yet, so a peer that is busy with an earlier job is never taken for a dead one. Messages
are signed with the run's token. The first end gathers and the rest fetch from it, so a step costs O(ends).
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
from typing import Any, BinaryIO, Sequence

_LONG_POLL_SECONDS = 1.0
_MAX_LINE_BYTES = 1 << 20
_MAX_CONNECTIONS = 4096
_IDLE_CONNECTION_SECONDS = 3600.0
_NO_SCHEDULE_YET = b"wait\n"


class JobAbandonedError(Exception):
    """The job cannot go on. `kind` is `peer_lost`, `peer_left`, `deadline` or `stopped`."""

    def __init__(self, kind: str, message: str, peer: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.peer = kind, peer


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


class Peers:
    """The other agents of one schedule, and the limits that all of its jobs share."""

    def __init__(self, endpoints: dict[str, Sequence[Any]], timeout: float, deadline: float) -> None:
        self.endpoints = endpoints
        self.timeout = timeout
        self.deadline = deadline
        self.stopping = threading.Event()
        #: Why each was given up, so that later jobs do not wait for it again.
        self.lost: dict[str, str] = {}


class Party:
    """One end's view of one job."""

    def __init__(self, mailbox: Mailbox, peers: Peers, job: dict[str, Any], index: int) -> None:
        self.index = index
        self._mailbox, self._peers, self._job = mailbox, peers, job
        self._deadline = peers.deadline
        self._step = 0
        self._links: dict[int, tuple[socket.socket, BinaryIO]] = {}
        self._absent: set[int] = set()

    def exchange(self, value: Any = None) -> dict[int, Any]:
        """Wait until every end has got here, and return the values that are not None, by end.

        A job of more than two ends goes on without one that has dropped out, unless that is the first.
        """
        self.check_time()
        if self.index == 0:
            values = [pair for pair in [(0, value), *self._gather()] if pair[1] is not None]
            self._mailbox.post(self._job["id"], 0, self._step, values)
        else:
            self._mailbox.post(self._job["id"], self.index, self._step, value)
            values = self._fetch(0)
        if self._step == 0:
            # The job's own clock starts once everyone has arrived.
            self._deadline = min(self._deadline, time.monotonic() + self._job.get("timeout", 600))
        self._step += 1
        return dict(values)

    def check_time(self) -> None:
        if self._peers.stopping.is_set():
            raise JobAbandonedError("stopped", "the run was stopped")
        if time.monotonic() > self._deadline:
            whose = "run" if self._deadline == self._peers.deadline else "job"
            raise JobAbandonedError("deadline", f"the {whose}'s deadline passed")

    def pause(self, seconds: float) -> None:
        self._peers.stopping.wait(seconds)
        self.check_time()

    def address_of(self, end: int) -> str:
        return str(self._peers.endpoints[self._job["ends"][end]["host"]][0])

    def leave(self) -> None:
        self._mailbox.leave(self._job["id"], self.index)
        for connection, lines in self._links.values():
            lines.close()
            connection.close()

    def _gather(self) -> list[tuple[int, Any]]:
        size = len(self._job["ends"])
        values = []
        for end in range(1, size):
            if end not in self._absent:
                try:
                    values.append((end, self._fetch(end)))
                except JobAbandonedError as error:
                    if size == 2 or error.peer is None:
                        raise
                    self._absent.add(end)
        return values

    def _fetch(self, end: int) -> Any:
        host = self._job["ends"][end]["host"]
        while host not in self._peers.lost:
            self.check_time()
            try:
                state, value = self._ask(end, host)
            except OSError as error:
                address, port = self._peers.endpoints[host]
                self._peers.lost[host] = f"its agent at {address} port {port}: {error.strerror or error}"
                break
            if state == "posted":
                return value
            if state == "left":
                raise JobAbandonedError("peer_left", f"{host} gave the job up", host)
        raise JobAbandonedError("peer_lost", f"no answer from {host} ({self._peers.lost[host]})", host)

    def _ask(self, end: int, host: str) -> list[Any]:
        token = self._mailbox.token
        if token is None:
            raise AssertionError("a job has begun before its schedule came")
        if end not in self._links:
            address, port = self._peers.endpoints[host]
            connection = socket.create_connection((address, port), self._peers.timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links[end] = (connection, connection.makefile("rb"))
        connection, lines = self._links[end]
        connection.sendall(_sign(token, [self._job["id"], end, self._step]))
        line = lines.readline(_MAX_LINE_BYTES)
        return ["pending", None] if line == _NO_SCHEDULE_YET else list(_verify(token, line))
