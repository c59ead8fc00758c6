"""Work through one schedule: each port takes its jobs in order, and different ports work at the same time.

Every agent gets the same order, so waiting for a job's other ends cannot deadlock.
"""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Any, Callable, Iterable

from ..scenarios.lookup import SCENARIOS
from ..traffic.mailbox import Mailbox
from ..traffic.meter import Meter
from ..traffic.pulse import GLANCE_SECONDS, LAPSE_SECONDS
from ..traffic.rendezvous import LONG_WAIT_SECONDS, Peers
from .port_worker import PortWorker

#: Of the time that a silent peer is given. The emulator's client gives up by itself at 30 s, for one job only.
_SHARE_FOR_A_DEVICE = 0.8


class Schedule:
    def __init__(
        self,
        request: dict[str, Any],
        ports: list[dict[str, Any]],
        mailbox: Mailbox,
        record: Callable[[dict[str, Any]], None],
    ) -> None:
        self._request = request
        self._peers = Peers(request["peers"], request["peer_timeout"], time.monotonic() + request["deadline"])
        self._workers = {
            (port["device"], port["port"]): PortWorker(port, mailbox, self._peers, record) for port in ports
        }
        self._cleanup = contextlib.ExitStack()
        self._cleanup_lock = threading.Lock()
        for job in request["jobs"]:
            self._queue(job)

    def _queue(self, job: dict[str, Any]) -> None:
        if job["kind"] not in SCENARIOS:
            raise ValueError(f"job {job['id']} is of the unknown kind {job['kind']!r}")
        own_ends: dict[tuple[str, int], list[int]] = {}
        for index, end in enumerate(job["ends"]):
            if end["host"] not in self._peers.endpoints:
                raise ValueError(f"job {job['id']} names {end['host']}, which is not among the peers")
            if end["host"] == self._request["host"]:
                own_ends.setdefault((end["device"], end["port"]), []).append(index)
        for key, indexes in own_ends.items():
            if key not in self._workers:
                raise ValueError(f"job {job['id']} names {key[0]}/{key[1]}, which this host does not have")
            self._workers[key].jobs.append((job, indexes))

    def run(self) -> None:
        try:
            meters = {worker: self._meter(worker.port) for worker in self._workers.values() if worker.jobs}
            threads = {each: threading.Thread(target=each.run, args=(meters[each],), daemon=True) for each in meters}
            for thread in threads.values():
                thread.start()
            for worker, thread in threads.items():
                while thread.is_alive() and not worker.is_given_up:
                    self._watch(thread)
        finally:
            self.restore()

    def _watch(self, thread: threading.Thread) -> None:
        """Wait a moment for the thread, and give up any port that is stuck."""
        before = time.monotonic()
        thread.join(GLANCE_SECONDS)
        waited, limit = time.monotonic() - before, _SHARE_FOR_A_DEVICE * self._peers.timeout
        for worker in self._workers.values():
            for pulse in worker.pulses:
                if waited > LAPSE_SECONDS:
                    pulse.excuse(waited)
                elif pulse.silence > limit and not worker.is_given_up:
                    worker.give_up(f"a call to the device did not return within {limit:g} s")

    def is_stuck(self, port: dict[str, Any]) -> bool:
        pulses = self._workers[port["device"], port["port"]].pulses
        return any(pulse.silence > LONG_WAIT_SECONDS for pulse in pulses)

    def awaited(self) -> list[str]:
        """The peers, and this host's own ports, that have been silent for long and are not given up yet."""
        ports = [each.port for each in self._workers.values() if self.is_stuck(each.port) and not each.is_given_up]
        peers = [host for host in self._peers.silent() if host not in self._peers.lost]
        return peers + [f"{self._request['host']} {port['device']}/{port['port']}" for port in ports]

    def go_without(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self._peers.lost.setdefault(host, "its jobs did not reach it")

    def stop(self) -> None:
        self._peers.stopping.set()

    def restore(self) -> None:
        """Remove the rules and settings that the schedule added. Safe to call twice, or while a job is stuck."""
        with self._cleanup_lock, contextlib.suppress(OSError):
            self._cleanup.close()

    def _meter(self, port: dict[str, Any]) -> Meter:
        meter = Meter(port)
        if f"{port['device']}/{port['port']}" in self._request.get("nftables", ()):
            meter.add_nftables(self._cleanup)
        if self._request.get("optional_counters"):
            meter.add_optional_counters(self._request["optional_counters"], self._cleanup)
        return meter
