"""A multicast job's evidence: what every queue pair got in every phase, and who hears whom."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rdmacheck.evidence.run import Delivery, Record
from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.scenarios.multicast.roll_call import Attendance

Role = Literal["member", "sender", "non-member", "former member"]


@dataclass(frozen=True)
class Cell:
    """One queue pair in one phase."""

    phase: int
    sender: int
    end: int
    queue_pair: int
    role: Role
    expected: int
    got: Delivery

    @property
    def is_right(self) -> bool:
        return self.got.distinct == self.got.copies == self.expected

    @property
    def is_remote_member(self) -> bool:
        return self.role == "member" and self.sender != self.end

    @property
    def symptom(self) -> Cause:
        if self.role == "member" and self.got.distinct < self.expected:
            return Cause.MULTICAST_DROP
        if self.got.copies > self.got.distinct >= self.expected > 0:
            return Cause.MULTICAST_DUPLICATE
        return Cause.UNDETERMINED


class Gathering:
    def __init__(self, job: MulticastJob, records: dict[int, Record]) -> None:
        """`records` has the ends that finished."""
        self.job, self.records = job, records
        #: A phase whose sender dropped out shows nothing about the receivers.
        self.absent_senders = [phase.sender for phase in job.phases if not self._sent_all(phase.sender)]
        self.cells = {end: list(self._cells_of(end)) for end in records}
        self.attendance = Attendance(records)
        #: Each as (sender, receiver).
        self.bad_paths: set[tuple[int, int]] = set()
        paths = set()
        for cells in self.cells.values():
            for cell in cells:
                if cell.is_remote_member:
                    paths.add((cell.sender, cell.end))
                if cell.is_remote_member and not cell.is_right:
                    self.bad_paths.add((cell.sender, cell.end))
        self.sound_senders = set(self.attendance.sound_senders)
        self.sound_receivers = set(self.attendance.sound_receivers)
        for sender, receiver in paths - self.bad_paths:
            self.sound_senders.add(sender)
            self.sound_receivers.add(receiver)

    def _sent_all(self, end: int) -> bool:
        due = self.job.count * sum(phase.sender == end for phase in self.job.phases) + self.job.roll_call
        return end in self.records and self.records[end].completed == due

    def _cells_of(self, end: int) -> Iterator[Cell]:
        for index, phase in enumerate(self.job.phases):
            if phase.sender in self.absent_senders:
                continue
            for queue_pair, got in enumerate(self.records[end].deliveries[index]):
                role = self._role(index, end, queue_pair)
                hears = role == "member" or (role == "sender" and self.job.behaviours[end] == "linux")
                yield Cell(index, phase.sender, end, queue_pair, role, self.job.count * hears, got)

    def _role(self, index: int, end: int, queue_pair: int) -> Role:
        *earlier, phase = self.job.phases[: index + 1]
        is_attached = phase.attached[end][queue_pair]
        if is_attached and (end, queue_pair) == (phase.sender, 0):
            return "sender"
        if is_attached:
            return "member"
        if any(each.attached[end][queue_pair] for each in earlier):
            return "former member"
        return "non-member"
