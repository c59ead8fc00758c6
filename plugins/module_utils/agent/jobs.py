"""Work through one schedule: each port takes its jobs in order, and different ports work at the same time.

Every agent gets the same order, so waiting for a job's other ends cannot deadlock.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import threading
import time
from typing import Any, Callable

from ..scenarios.lookup import SCENARIOS
from ..traffic.end import End
from ..traffic.meter import Meter
from ..traffic.rendezvous import JobAbandonedError, Mailbox, Party, Peers
from ..traffic.survey import describe_error, link_state
from ..verbs.devices import open_device
from ..verbs.interface import shows_dead_path


def _in_parallel(calls: list[Callable[[], None]]) -> None:
    threads = [threading.Thread(target=call, daemon=True) for call in calls[1:]]
    for thread in threads:
        thread.start()
    for call in calls[:1]:
        call()
    for thread in threads:
        thread.join()


class Schedule:
    def __init__(
        self,
        request: dict[str, Any],
        ports: list[dict[str, Any]],
        mailbox: Mailbox,
        record: Callable[[dict[str, Any]], None],
    ) -> None:
        self._request, self._mailbox, self._record = request, mailbox, record
        self._ports = {(port["device"], port["port"]): port for port in ports}
        self._peers = Peers(request["peers"], request["peer_timeout"], time.monotonic() + request["deadline"])
        self._cleanup = contextlib.ExitStack()
        self._cleanup_lock = threading.Lock()
        self._dead_paths: set[str] = set()
        self._jobs_by_port: dict[tuple[str, int], list[tuple[dict[str, Any], list[int]]]] = {}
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
            if key not in self._ports:
                raise ValueError(f"job {job['id']} names {key[0]}/{key[1]}, which this host does not have")
            self._jobs_by_port.setdefault(key, []).append((job, indexes))

    def run(self) -> None:
        try:
            meters = {key: self._meter(self._ports[key]) for key in self._jobs_by_port}
            _in_parallel([functools.partial(self._work, key, meter) for key, meter in meters.items()])
        finally:
            self.restore()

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

    def _work(self, key: tuple[str, int], meter: Meter) -> None:
        for job, indexes in self._jobs_by_port[key]:
            # Both ends of a loopback job are on this port.
            _in_parallel([functools.partial(self._run_end, job, index, self._ports[key], meter) for index in indexes])

    def _run_end(self, job: dict[str, Any], index: int, port: dict[str, Any], meter: Meter) -> None:
        party = Party(self._mailbox, self._peers, job, index)
        path = repr(job["ends"])
        evidence: dict[str, Any] = {}
        try:
            if path in self._dead_paths and not job.get("tries_dead_path"):
                raise JobAbandonedError("dead_path", "an earlier transfer on this path ran out of retries")
            with contextlib.closing(open_device(port["device"], port["port"])) as device:
                end = End(job, port, device, party, meter)
                evidence = end.evidence
                with end.cleanup:
                    SCENARIOS[job["kind"]].run(end)
        except JobAbandonedError as error:
            evidence["failure"] = {"kind": error.kind, "message": str(error), "peer": error.peer}
        except OSError as error:
            kind = "unsupported" if error.errno == errno.EOPNOTSUPP else "device"
            evidence["failure"] = {"kind": kind, "message": describe_error(error)}
        except Exception as error:  # One job's surprise must not cost the evidence of the rest.
            evidence["failure"] = {"kind": "internal", "message": repr(error)}
        finally:
            party.leave()
        if shows_dead_path(evidence.get("errors", ())):
            # Each further job would wait for the same retries and show nothing new.
            self._dead_paths.add(path)
        self._record({"job": job["id"], "end": index, "link": link_state(port), **evidence})
