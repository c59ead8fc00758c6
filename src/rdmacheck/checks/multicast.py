"""Multicast delivery, judged at every receiving queue pair.

A port passes when each of its member queue pairs got each message exactly once, its other queue pairs got nothing,
its sending queue pair heard itself if and only if its driver should, and its counters agree. In the roll call
it must hear every other host once, and be heard.
"""

from dataclasses import dataclass
from typing import Any

from rdmacheck.checks.case import Case, Cause, Conclusion, Observation, interruption, named
from rdmacheck.checks.multicast_counters import counter_complaint, describe_counters
from rdmacheck.checks.roll_call import Attendance
from rdmacheck.evidence.run import Delivery, MulticastJob, PortId, Record
from rdmacheck.results import Verdict
from rdmacheck.support.text import counted

SELF_DELIVERY = {
    "linux": "the sender hears itself, as it should",
    "proposed": "the sender does not hear itself, as the proposed loopback demands (no rxe release has it)",
}


@dataclass(frozen=True)
class _Cell:
    """One queue pair in one phase."""

    phase: int
    sender: int
    end: int
    queue_pair: int
    role: str  # member, sender, non-member or former member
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
        return (
            Cause.MULTICAST_DUPLICATE
            if self.got.copies > self.got.distinct >= self.expected > 0
            else Cause.UNDETERMINED
        )


def check_multicast(case: Case, job: MulticastJob) -> list[Observation]:
    records = case.records_of(job)
    conclusions = {end: _interrupted(job, end, record) for end, record in enumerate(records)}
    finished = {end: record for end, record in enumerate(records) if record and conclusions[end] is None}
    delivery = _Delivery(case, job, finished)
    observations = []
    for end, port in enumerate(job.ends):
        conclusion = conclusions[end] or delivery.judge(end)
        conclusion.details |= {"group": job.group, "receiver": port.host}
        title = f"{job.group} at {port}"
        observations.append(case.observe("multicast", title, conclusion, job.ends, job, subject=port))
    return observations


def _interrupted(job: MulticastJob, end: int, record: Record | None) -> Conclusion | None:
    conclusion = interruption([job.ends[end]], [record], readings=len(job.phases) + 1)
    if conclusion or record is None:
        return conclusion
    has_phases = [len(phase) for phase in record.deliveries] == [2] * len(job.phases)
    if not has_phases or (job.roll_call and record.roll_call is None):
        return Conclusion(Verdict.UNKNOWN, "its evidence is incomplete.")
    return None


class _Delivery:
    def __init__(self, case: Case, job: MulticastJob, records: dict[int, Record]) -> None:
        self._case, self._job, self._records = case, job, records
        # A phase whose sender dropped out shows nothing about the receivers.
        self._phases = [index for index, phase in enumerate(job.phases) if self._sent_all(phase.sender)]
        self._cells = {end: self._cells_of(end) for end in records}
        remote = [cell for cells in self._cells.values() for cell in cells if cell.is_remote_member]
        self._unsound = {(cell.sender, cell.end) for cell in remote if not cell.is_right}
        sound = {(cell.sender, cell.end) for cell in remote} - self._unsound
        self._attendance = Attendance({end: r.roll_call for end, r in records.items() if r.roll_call and not r.errors})
        self._sound_senders = {sender for sender, _ in sound} | self._attendance.sound_senders
        self._sound_receivers = {receiver for _, receiver in sound} | self._attendance.sound_receivers

    def _sent_all(self, end: int) -> bool:
        due = self._job.count * sum(phase.sender == end for phase in self._job.phases) + self._job.roll_call
        return end in self._records and self._records[end].completed == due

    def _cells_of(self, end: int) -> list[_Cell]:
        job, cells = self._job, []
        for index in self._phases:
            phase = job.phases[index]
            for queue_pair, got in enumerate(self._records[end].deliveries[index]):
                hears = phase.attached[end][queue_pair]
                if not hears:
                    was_member = any(earlier.attached[end][queue_pair] for earlier in job.phases[:index])
                    role = "former member" if was_member else "non-member"
                elif phase.sender == end and queue_pair == 0:
                    role, hears = "sender", job.behaviours[end] == "linux"
                else:
                    role = "member"
                cells.append(_Cell(index, phase.sender, end, queue_pair, role, job.count * hears, got))
        return cells

    def judge(self, end: int) -> Conclusion:
        conclusion = self._conclude(end)
        conclusion.details = self._details(end)
        return conclusion

    def _conclude(self, end: int) -> Conclusion:
        job, record, port = self._job, self._records[end], self._job.ends[end]
        if record.errors:
            return Conclusion(Verdict.FAIL, f"its queue pairs failed with {named(record.errors)}.", culprit=port)
        if record.damaged:
            text = f"{counted(record.damaged, 'message')} arrived corrupt: {record.damage}."
            alone = sum(bool(other.damaged) for other in self._records.values()) == 1
            return Conclusion(Verdict.FAIL, text, culprit=port if alone else None)
        if wrong := [cell for cell in self._cells[end] if not cell.is_right]:
            misdelivery = self._misdelivery(end, wrong)
            # What it missed of a bad sender must not hide a fault of its own.
            return misdelivery if misdelivery.culprit == port else self._roll_call_fault(end) or misdelivery
        if fault := self._roll_call_fault(end):
            return fault
        if cause := self._attendance.unexplained_at(end):
            return Conclusion(Verdict.FAIL, "in the roll call it did not get each other host's message once.", cause)
        if len(self._phases) < len(job.phases):
            absent = named(job.ends[p.sender] for index, p in enumerate(job.phases) if index not in self._phases)
            return Conclusion(Verdict.UNKNOWN, f"not every phase can be judged, because {absent} did not send.")
        if complaint := counter_complaint(job, end, self._case.ports[port], record):
            return complaint
        if job.match_qpn and len({other.qpns[0] for other in self._records.values() if other.qpns}) != 1:
            text = "delivery was right, but the hosts' queue pair numbers were too far apart to give them the sender's."
            return Conclusion(Verdict.UNKNOWN, f"{text} Provision the devices anew and run again.")
        return Conclusion(Verdict.PASS, self._explain_pass(end))

    def _roll_call_fault(self, end: int) -> Conclusion | None:
        ends = self._job.ends
        how = {Cause.MULTICAST_DROP: "did not get", Cause.MULTICAST_DUPLICATE: "got more than one copy of"}
        if misheard := self._attendance.misheard_by(end):
            cause = min(misheard.values(), key=list(Cause).index)
            senders = named(ends[sender].host for sender in misheard if misheard[sender] == cause)
            text = f"in the roll call it {how[cause]} the message of {senders}, which others got once."
            return Conclusion(Verdict.FAIL, text, cause, ends[end])
        if own := self._attendance.fault_of_sender(end):
            text = f"in the roll call the other hosts {how[own]} its message, while they do get each other's once."
            return Conclusion(Verdict.FAIL, text, own, ends[end])
        return None

    def _misdelivery(self, end: int, wrong: list[_Cell]) -> Conclusion:
        job, port = self._job, self._job.ends[end]
        unjoined = [c for c in self._cells[end] if c.role == "member" and not job.phases[c.phase].join_ip[end]]
        joined = [c for c in self._cells[end] if c.role == "member" and job.phases[c.phase].join_ip[end]]
        if unjoined and all(c.got.copies == 0 for c in unjoined) and joined and all(c.is_right for c in joined):
            text = "attaching alone delivered nothing: messages arrived only once the IP group was joined as well"
            if any(cell.role == "sender" for cell in wrong):
                text += ", and then the sending queue pair heard itself"
            text += ". That is how released Linux behaves, and not the proposed loopback that is demanded."
            return Conclusion(Verdict.FAIL, text, culprit=port)
        first = min(wrong, key=lambda cell: list(Cause).index(cell.symptom))
        text = self._describe(first) + (f" ({len(wrong)} of its counts are wrong)." if len(wrong) > 1 else ".")
        return Conclusion(Verdict.FAIL, text, first.symptom, self._at_fault(end, wrong))

    def _at_fault(self, end: int, wrong: list[_Cell]) -> PortId | None:
        """The receiver, unless it hears other senders well and nobody hears this one."""
        ends = self._job.ends
        senders = {cell.sender for cell in wrong}
        if not all(cell.is_remote_member for cell in wrong) or senders & self._sound_senders:
            return ends[end]
        if not self._sound_receivers:
            # Where nobody hears anybody, the network between them is the suspect.
            return None
        if mute := [sender for sender in sorted(senders) if self._attendance.fault_of_sender(sender)]:
            return ends[mute[0]]
        others_miss_it = any(sender in senders and receiver != end for sender, receiver in self._unsound)
        if end in self._sound_receivers or others_miss_it:
            return ends[senders.pop()] if len(senders) == 1 else None
        return ends[end]

    def _describe(self, cell: _Cell) -> str:
        job = self._job
        if cell.role == "sender":
            heard = f"heard {cell.got.copies:,} copies of its own {counted(job.count, 'message')}"
            due = f"{cell.expected:,} under the {job.behaviours[cell.end]} loopback"
            return f"the sending queue pair {heard}, and should hear {due}"
        source = f"from {job.ends[cell.sender].host} when {job.phases[cell.phase].name}"
        if cell.expected == 0:
            return f"a {cell.role} got {counted(cell.got.copies, 'message')} {source}, and should get none"
        if cell.got.distinct < cell.expected:
            return f"a member got {cell.got.distinct:,} of {counted(cell.expected, 'message')} {source}"
        return f"a member got {cell.got.copies:,} copies of {counted(cell.expected, 'message')} {source}"

    def _explain_pass(self, end: int) -> str:
        job, cells = self._job, self._cells[end]
        parts = [f"members got each of {sum(c.expected for c in cells if c.role == 'member'):,} messages once"]
        if outsiders := [role for role in ("non-member", "former member") if any(c.role == role for c in cells)]:
            parts.append(f"{' and '.join(f'{role}s' for role in outsiders)} got none")
        if any(cell.role == "sender" for cell in cells):
            parts.append(SELF_DELIVERY[job.behaviours[end]])
        if job.roll_call:
            parts.append("the roll call showed no fault in it")
        parts.append(describe_counters(job, self._case.ports[job.ends[end]], self._records[end]))
        return "; ".join(parts) + "."

    def _details(self, end: int) -> dict[str, Any]:
        job, cells = self._job, self._cells[end]
        own = [cell.got.copies > 0 for cell in cells if cell.role == "sender"]
        return {
            "behaviour": job.behaviours[end],
            "hears_itself": any(own) if own else None,
            "queue_pairs": [
                {
                    "phase": cell.phase,
                    "phase_name": job.phases[cell.phase].name,
                    "sender": job.ends[cell.sender].host,
                    "queue_pair": cell.queue_pair,
                    "role": cell.role,
                    "expected": cell.expected,
                    "distinct": cell.got.distinct,
                    "copies": cell.got.copies,
                }
                for cell in cells
            ],
        }
