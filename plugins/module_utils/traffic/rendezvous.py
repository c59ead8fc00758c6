"""Keep the agents of one job in step.

Each end of a job posts a value for its next step and fetches the others'. The first end gathers and the rest fetch
from it, so a step costs O(ends).
"""

from __future__ import annotations

import collections
import contextlib
import socket
import threading
import time
from typing import Any, Callable, Iterator, Sequence

from .mailbox import Line, Mailbox
from .pulse import GLANCE_SECONDS, Patience, Pulse

#: A wait is long from here on.
LONG_WAIT_SECONDS = 5.0
_SECONDS_BETWEEN_GREETINGS = 10.0
#: Each takes a thread and a socket, and a mesh or a named sender has the whole fleet for its peers.
_GREETINGS_AT_ONCE = 64
_SHORTEST_WAIT_SECONDS = 3.0
#: The slowest that a node fills, checks or registers a message.
_SLOWEST_BYTES_PER_SECOND = 10**7


class JobAbandonedError(Exception):
    """The job cannot go on. `kind` is `peer_lost`, `peer_left`, `deadline` or `stopped`."""

    def __init__(self, kind: str, message: str, peer: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.peer = kind, peer


class Peers:
    """The other agents of one schedule, and the limits that all of its jobs share."""

    def __init__(self, endpoints: dict[str, Sequence[Any]], timeout: float, deadline: float) -> None:
        self.endpoints = endpoints
        self.timeout = timeout
        self.deadline = deadline
        self.stopping = threading.Event()
        #: Why each was given up, so that later jobs do not wait for it again.
        self.lost: dict[str, str] = {}
        #: By thread: whom it has asked, and when.
        self._unanswered: dict[int, tuple[str, float]] = {}
        self._next_greeting = 0.0
        self._ungreeted: collections.deque[str] = collections.deque()

    @contextlib.contextmanager
    def asking(self, host: str) -> Iterator[float]:
        """Gives the seconds to wait, which run from the oldest question that the host has not answered."""
        now = time.monotonic()
        self._unanswered[threading.get_ident()] = host, now
        oldest = min(asked for whom, asked in self._unanswered.copy().values() if whom == host)
        try:
            yield max(oldest + self.timeout - now, min(self.timeout, _SHORTEST_WAIT_SECONDS))
        finally:
            del self._unanswered[threading.get_ident()]

    def silent(self) -> list[str]:
        """Those that an answer has long been due from."""
        long_ago = time.monotonic() - LONG_WAIT_SECONDS
        return sorted({host for host, asked in self._unanswered.copy().values() if asked < long_ago})

    def give_up(self, host: str, error: OSError) -> None:
        address, port = self.endpoints[host]
        self.lost.setdefault(host, f"its agent at {address} port {port}: {error.strerror or error}")

    def greet_all(self, token: bytes) -> None:
        """Whoever is held up looks for the silent at once. Else each of their peers would wait for them in its turn."""
        if time.monotonic() < self._next_greeting:
            return
        self._next_greeting = time.monotonic() + _SECONDS_BETWEEN_GREETINGS
        if not self._ungreeted:
            self._ungreeted.extend(host for host in self.endpoints if host not in self.lost)
        for _unused in range(min(len(self._ungreeted), _GREETINGS_AT_ONCE)):
            threading.Thread(target=self._greet_in_turn, args=(token,), daemon=True).start()

    def _greet_in_turn(self, token: bytes) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._greet(self._ungreeted.popleft(), token)

    def _greet(self, host: str, token: bytes) -> None:
        try:
            with self.asking(host) as seconds, contextlib.closing(Line(self.endpoints[host], token, seconds)) as line:
                line.greet(seconds)
        except socket.timeout as error:
            self.give_up(host, error)
        except OSError:
            pass  # It costs no time to meet this again, and by then it may have passed.


class Party:
    """One end's view of one job."""

    def __init__(self, mailbox: Mailbox, peers: Peers, job: dict[str, Any], index: int) -> None:
        self.index = index
        self.pulse = Pulse(job.get("size", 0) / _SLOWEST_BYTES_PER_SECOND)
        #: Called about once a second while this end waits for another.
        self.while_waiting: Callable[[], None] = lambda: None
        self._mailbox, self._peers, self._job = mailbox, peers, job
        self._deadline = peers.deadline
        self._step = 0
        self._lines: dict[int, Line] = {}
        self._absent: set[int] = set()
        self._has_left = False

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
        """Every loop of a job calls this. An end that does not for long is taken to be stuck in its driver."""
        self.pulse.beat()
        if self._peers.stopping.is_set() or self._has_left:
            raise JobAbandonedError("stopped", "the run was stopped")
        if time.monotonic() > self._deadline:
            whose = "run" if self._deadline == self._peers.deadline else "job"
            raise JobAbandonedError("deadline", f"the {whose}'s deadline passed")

    @property
    def is_run_over(self) -> bool:
        return time.monotonic() > self._peers.deadline

    def pause(self, seconds: float) -> None:
        patience = Patience(seconds)
        while not patience.has_run_out():
            self._peers.stopping.wait(max(0.0, min(patience.left, GLANCE_SECONDS)))
            self.check_time()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a long wait that has a deadline of its own, and is for something other than the device."""
        self.pulse.beat()
        self.pulse.waits += 1
        try:
            yield
        finally:
            self.pulse.beat()
            self.pulse.waits -= 1

    def address_of(self, end: int) -> str:
        return str(self._peers.endpoints[self._job["ends"][end]["host"]][0])

    def leave(self) -> None:
        """Another thread may call this for one that is stuck."""
        self._has_left = True
        self._mailbox.leave(self._job["id"], self.index)

    def close(self) -> None:
        self.leave()
        for line in self._lines.values():
            line.close()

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
        host, began = self._job["ends"][end]["host"], time.monotonic()
        while host not in self._peers.lost:
            self.check_time()
            try:
                state, value = self._ask(end, host)
            except OSError as error:
                self._peers.give_up(host, error)
                break
            if state == "posted":
                return value
            if state == "left":
                raise JobAbandonedError("peer_left", f"{host} gave the job up", host)
            if time.monotonic() - began > LONG_WAIT_SECONDS:
                self._peers.greet_all(self._token)
            self.while_waiting()
        raise JobAbandonedError("peer_lost", f"no answer from {host} ({self._peers.lost[host]})", host)

    @property
    def _token(self) -> bytes:
        if self._mailbox.token is None:
            raise AssertionError("a job has begun before its schedule came")
        return self._mailbox.token

    def _ask(self, end: int, host: str) -> list[Any]:
        with self.waiting(), self._peers.asking(host) as seconds:
            if end not in self._lines:
                self._lines[end] = Line(self._peers.endpoints[host], self._token, seconds)
            return self._lines[end].ask(self._job["id"], end, self._step, seconds)
