"""Tell a slow node from a lossy one, and a device that has hung from both."""

from __future__ import annotations

import time

#: Loops look at the clock at least this often.
GLANCE_SECONDS = 0.2
#: A longer time between two looks means that the node was not being run.
LAPSE_SECONDS = 0.5
_CHARGE_FOR_A_LAPSE = 0.05
#: An end that stands still for so long can make RC resend, and a Get go unanswered.
STILL_SECONDS = 2.0


class Patience:
    """A wait that runs out only while the node runs. After a lapse, packets may still be queued in its kernel."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds
        self._looked = time.monotonic()

    def has_run_out(self) -> bool:
        previous, self._looked = self._looked, time.monotonic()
        passed = self._looked - previous
        self.left -= passed if passed < LAPSE_SECONDS else _CHARGE_FOR_A_LAPSE
        return self.left <= 0


class Pulse:
    """How long the thread of a job stays in one call. Another thread watches it."""

    def __init__(self, slack: float = 0.0) -> None:
        """`slack` is what the job's own work may take between two beats."""
        self.longest_silence = 0.0
        #: How many waits the thread is in that are not for the device.
        self.waits = 0
        self._slack = slack
        self._due = time.monotonic() + slack

    @property
    def silence(self) -> float:
        return 0.0 if self.waits else time.monotonic() - self._due

    def beat(self) -> None:
        self.longest_silence = max(self.longest_silence, self.silence)
        self._due = time.monotonic() + self._slack

    def excuse(self, seconds: float) -> None:
        """The whole agent stood still for so long, which says nothing of the device."""
        self.longest_silence = max(self.longest_silence, seconds)
        self._due = max(self._due, min(self._due + seconds, time.monotonic()))
