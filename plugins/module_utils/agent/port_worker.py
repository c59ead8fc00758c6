"""Take one port through its jobs, in order, and leave exactly one record for each of its ends."""

from __future__ import annotations

import contextlib
import errno
import threading
from typing import Any, Callable

from ..scenarios.lookup import SCENARIOS
from ..traffic.end import End
from ..traffic.mailbox import Mailbox
from ..traffic.meter import Meter
from ..traffic.pulse import STILL_SECONDS, Pulse
from ..traffic.rendezvous import JobAbandonedError, Party, Peers
from ..traffic.survey import describe_error, link_state
from ..verbs.devices import open_device
from ..verbs.interface import shows_dead_path


class PortWorker:
    def __init__(
        self, port: dict[str, Any], mailbox: Mailbox, peers: Peers, record: Callable[[dict[str, Any]], None]
    ) -> None:
        self.port = port
        #: Each with the indexes of its ends on this port. A loopback job has two.
        self.jobs: list[tuple[dict[str, Any], list[int]]] = []
        self.is_given_up = False
        self._mailbox, self._peers, self._record = mailbox, peers, record
        self._parties: list[Party] = []
        self._recorded: set[tuple[int, int]] = set()
        self._lock = threading.Lock()
        #: With the reason. Each further job would wait just as long, and show nothing new.
        self._dead_paths: dict[str, str] = {}

    @property
    def pulses(self) -> list[Pulse]:
        """Of the ends that are at work."""
        return [party.pulse for party in self._parties.copy()]

    def run(self, meter: Meter) -> None:
        for job, (first, *others) in self.jobs:
            if self.is_given_up:
                return
            threads = [threading.Thread(target=self._run_end, args=(job, end, meter), daemon=True) for end in others]
            for thread in threads:
                thread.start()
            self._run_end(job, first, meter)
            for thread in threads:
                thread.join()

    def give_up(self, reason: str) -> None:
        """End all its jobs for it, since its thread is stuck. That frees their other ends."""
        self.is_given_up = True
        # Reading the link could hang as well.
        evidence = {"link": self.port["link"], "failure": {"kind": "stalled", "message": reason}}
        for job, indexes in self.jobs:
            for index in indexes:
                self._record_once(job, index, evidence)
                self._mailbox.leave(job["id"], index)
        for party in self._parties.copy():
            party.leave()

    def _record_once(self, job: dict[str, Any], index: int, evidence: dict[str, Any]) -> None:
        with self._lock:
            if (job["id"], index) not in self._recorded:
                self._recorded.add((job["id"], index))
                self._record({"job": job["id"], "end": index, **evidence})

    def _run_end(self, job: dict[str, Any], index: int, meter: Meter) -> None:
        party = Party(self._mailbox, self._peers, job, index)
        self._parties.append(party)
        with contextlib.closing(party):
            evidence = self._evidence_of(job, party, meter)
        if party.pulse.longest_silence >= STILL_SECONDS:
            evidence["stood_still"] = round(party.pulse.longest_silence, 1)
        self._record_once(job, index, {"link": link_state(self.port), **evidence})
        self._parties.remove(party)

    def _evidence_of(self, job: dict[str, Any], party: Party, meter: Meter) -> dict[str, Any]:
        path = repr(job["ends"])
        evidence: dict[str, Any] = {}
        end = None
        try:
            if path in self._dead_paths and not job.get("tries_dead_path"):
                raise JobAbandonedError("dead_path", self._dead_paths[path])
            with contextlib.closing(open_device(self.port["device"], self.port["port"])) as device:
                end = End(job, self.port, device, party, meter)
                evidence = end.evidence
                with end.cleanup:
                    SCENARIOS[job["kind"]].run(end)
        except JobAbandonedError as error:
            evidence["failure"] = {"kind": error.kind, "message": str(error), "peer": error.peer}
            if error.kind == "deadline" and not party.is_run_over:
                self._dead_paths[path] = "an earlier job on this path hung until its deadline"
        except OSError as error:
            kind = "unsupported" if error.errno == errno.EOPNOTSUPP else "device"
            evidence["failure"] = {"kind": kind, "message": describe_error(error)}
        except Exception as error:  # One job's surprise must not cost the evidence of the rest.
            evidence["failure"] = {"kind": "internal", "message": repr(error)}
        if end and shows_dead_path(evidence.get("errors", ())) and not end.was_held_up:
            self._dead_paths[path] = "an earlier transfer on this path ran out of retries"
        return evidence
