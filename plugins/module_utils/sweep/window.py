"""Keep a few Gets in flight, and see each through retries, busy answers and redirects.

A task is a generator. It yields a `Get`, and is sent the answer or has `NoAnswerError` thrown into it. So a task has
one Get in flight, and a lane's window is the number of its tasks that run at once. A lane can build nothing but Gets.
"""

from __future__ import annotations

import os
import struct
import time
from collections import deque
from typing import Any, Generator, Tuple

from ..pma import mad
from ..pma.by_umad import milliseconds
from .umad import UmadPort

#: Where to, the attribute, and the port that it is about.
Get = Tuple[Any, int, int]
Task = Generator[Get, bytes, None]

_GET, _GET_RESPONSE = 0x01, 0x81
_DIRECTED_ROUTE_CLASS = 0x81
_PERMISSIVE_LID = 0xFFFF
_DIRECTED_GET = struct.Struct(">4B3xBQH2xIQHH92x64s64x")
_PERFORMANCE_GET = struct.Struct(">4B4xQH47xB190x")
#: The method, the status, the half of the transaction's number that the kernel leaves alone, and the attribute.
_ANSWER = struct.Struct(">3xBH6xIH")
#: On a directed route, the top bit of the status gives the direction.
_STATUS_BITS = 0x7FFF
_BUSY, _REDIRECT = 0x01, 0x02
#: Of the ClassPortInfo in a redirect: the service level, the LID, the queue pair and its Q_Key.
_REDIRECTION = struct.Struct(">89xB2xH2xII")
_MOST_REDIRECTS = 3
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.01, 1.0
#: The kernel reports a request's timeout itself; this is how much longer we wait for that report.
_GRACE_SECONDS = 0.5


class NoAnswerError(Exception):
    """A Get brought no data. The text says why."""


class SilenceError(NoAnswerError):
    """Nothing came back at all."""


class Guess(bytes):
    """A directed route that may lead nowhere, and so is tried only once."""


class Agent:
    """Where a node's performance agent listens. A redirect changes that for the rest of the sweep."""

    def __init__(self, lid: int, service_level: int) -> None:
        self.address = (mad.GSI_QPN, mad.GSI_QKEY, lid, service_level)

    def follow(self, redirect: bytes) -> None:
        level, lid, queue_pair, qkey = _REDIRECTION.unpack_from(redirect)
        self.address = (queue_pair & 0xFFFFFF, qkey, lid or self.address[2], level >> 4)


class Lane:
    """The tasks of one management class."""

    management_class: int

    def __init__(self, port: UmadPort, window: int) -> None:
        self.port, self.free = port, window
        self.waiting: deque[Task] = deque()
        self.sent = 0
        self._agent = port.register(self.management_class)

    def send(self, get: Get, transaction: int, timeout_ms: int) -> None:
        raise NotImplementedError


class SubnetLane(Lane):
    """Subnet management Gets, each along a directed route: the ports to leave by, as bytes."""

    management_class = _DIRECTED_ROUTE_CLASS

    def __init__(self, port: UmadPort, window: int, m_key: int) -> None:
        super().__init__(port, window)
        self._m_key = m_key

    def send(self, get: Get, transaction: int, timeout_ms: int) -> None:
        route, attribute, port = get
        header = (1, _DIRECTED_ROUTE_CLASS, mad.CLASS_VERSION, _GET, len(route), transaction, attribute, port)
        request = _DIRECTED_GET.pack(*header, self._m_key, _PERMISSIVE_LID, _PERMISSIVE_LID, b"\0" + route)
        self.port.send(self._agent, (0, 0, _PERMISSIVE_LID, 0), request, timeout_ms)


class PerformanceLane(Lane):
    """Gets of counters, each to an `Agent`."""

    management_class = mad.PERFORMANCE_CLASS

    def send(self, get: Get, transaction: int, timeout_ms: int) -> None:
        agent, attribute, port = get
        request = _PERFORMANCE_GET.pack(1, mad.PERFORMANCE_CLASS, mad.CLASS_VERSION, _GET, transaction, attribute, port)
        self.port.send(self._agent, agent.address, request, timeout_ms)


class _Running:
    """A task, and how its present Get has fared."""

    __slots__ = ("due", "get", "lane", "redirects", "task", "tries")
    get: Get
    tries: int
    redirects: int
    #: When to give up on an answer or, after a busy one, to ask again.
    due: float

    def __init__(self, lane: Lane, task: Task) -> None:
        self.lane, self.task = lane, task


class Window:
    def __init__(self, timeout: float, retries: int, seconds: float) -> None:
        """`timeout` is for one try, and `seconds` for everything."""
        self._timeout, self._timeout_ms, self._retries = timeout, milliseconds(timeout), retries
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._transaction = int.from_bytes(os.urandom(3), "big")
        self._flying: dict[int, _Running] = {}
        self._backing_off: list[_Running] = []
        #: Why nothing more is sent. Answers that are on their way are still awaited.
        self.stopped: str | None = None

    def run(self, *lanes: Lane) -> None:
        """Until no task is left. Tasks may add more. Lanes that share a port run side by side, and others in turn."""
        while not self.stopped and (ready := [lane for lane in lanes if lane.waiting]):
            port = ready[0].port
            self._serve(port, [lane for lane in lanes if lane.port is port])

    def _serve(self, port: UmadPort, lanes: list[Lane]) -> None:
        while True:
            if time.monotonic() > self._deadline and not self.stopped:
                self.stopped = f"it reached its deadline of {self._seconds:g} s"
            for lane in lanes:
                while lane.free and lane.waiting and not self.stopped:
                    lane.free -= 1
                    self._resume(_Running(lane, lane.waiting.popleft()), None)
            if not self._flying and not self._backing_off:
                return
            received = port.receive(_FIRST_BACKOFF_SECONDS if self._backing_off else self._timeout)
            if received:
                self._take(*received)
            if not received or self._backing_off:
                self._attend_to_the_overdue()

    def _resume(self, running: _Running, outcome: Any) -> None:
        task = running.task
        try:
            running.get = task.throw(outcome) if isinstance(outcome, NoAnswerError) else task.send(outcome)
        except StopIteration:
            running.lane.free += 1
            return
        running.tries = running.redirects = 0
        self._send(running)

    def _send(self, running: _Running) -> None:
        if self.stopped:
            return
        # Each try has a number of its own, so a late answer is never taken for that of another Get.
        self._transaction += 1
        self._flying[self._transaction] = running
        running.due = time.monotonic() + self._timeout + _GRACE_SECONDS
        running.lane.sent += 1
        running.lane.send(running.get, self._transaction, self._timeout_ms)

    def _take(self, is_lost: bool, answer: bytes) -> None:
        method, status, transaction, attribute = _ANSWER.unpack_from(answer)
        running = self._flying.pop(transaction, None)
        if running is None:
            return
        status &= _STATUS_BITS
        if is_lost or method != _GET_RESPONSE:
            self._retry(running)
        elif status:
            self._handle_refusal(running, status, answer)
        elif attribute != running.get[1]:
            self._resume(running, NoAnswerError("it answered with another attribute"))
        else:
            self._resume(running, answer)

    def _retry(self, running: _Running) -> None:
        running.tries += 1
        if running.tries <= self._retries and not isinstance(running.get[0], Guess):
            self._send(running)
        else:
            tries = "1 try" if running.tries == 1 else f"{running.tries} tries"
            self._resume(running, SilenceError(f"no answer to {tries} of {self._timeout:g} s"))

    def _handle_refusal(self, running: _Running, status: int, answer: bytes) -> None:
        target = running.get[0]
        if status & _BUSY and running.tries < self._retries:
            running.due = time.monotonic() + min(_FIRST_BACKOFF_SECONDS * 2**running.tries, _LONGEST_BACKOFF_SECONDS)
            running.tries += 1
            self._backing_off.append(running)
        elif status != _REDIRECT or not isinstance(target, Agent):
            self._resume(running, NoAnswerError(mad.refusal_for(status).reason))
        elif running.redirects < _MOST_REDIRECTS:
            running.redirects += 1
            target.follow(answer)
            self._send(running)
        else:
            self._resume(running, NoAnswerError(f"the agent redirected more than {_MOST_REDIRECTS} times"))

    def _attend_to_the_overdue(self) -> None:
        now = time.monotonic()
        for running in [each for each in self._backing_off if each.due <= now]:
            self._backing_off.remove(running)
            self._send(running)
        for transaction in [number for number, each in self._flying.items() if each.due <= now]:
            self._retry(self._flying.pop(transaction))
