"""Judge one port's part in a multicast job."""

from dataclasses import replace

import msgspec

from rdmacheck.checks.case import Conclusion, Doubt, sole
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Unproven
from rdmacheck.scenarios.multicast import wording
from rdmacheck.scenarios.multicast.counters import Tally
from rdmacheck.scenarios.multicast.gathering import Cell, Gathering
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.scenarios.multicast.patterns import Patterns
from rdmacheck.scenarios.multicast.phases import named_phases


def judge(gathering: Gathering, patterns: Patterns, end: int, port: SurveyedPort) -> Conclusion:
    """Its queue pairs worked, and each got what its role demands, intact. It heard and was heard in the roll call.
    Every phase was sent, and its counters agree.
    """
    job, record = gathering.job, gathering.records[end]
    if record.errors:
        return Conclusion(Verdict.FAIL, wording.failed_queue_pairs(record), culprit=port.id)
    if record.damaged:
        culprit = sole(job.ends[other] for other, theirs in gathering.records.items() if theirs.damaged)
        return Conclusion(Verdict.FAIL, wording.corrupt(record), culprit=culprit)
    if shared_fault := _not_the_receivers_fault(gathering, patterns, end):
        return shared_fault
    misdelivery = _misdelivery(gathering, end)
    if misdelivery and misdelivery.culprit == port.id:
        return misdelivery
    # What it missed of a bad sender must not hide a fault of its own.
    if fault := _roll_call_fault(gathering, end) or misdelivery:
        return fault
    if cause := gathering.attendance.unexplained_at(end):
        return Conclusion(Verdict.FAIL, wording.INCOMPLETE_ROLL_CALL, cause)
    if gathering.absent_senders:
        return Conclusion(Verdict.UNKNOWN, wording.absent_senders(gathering))
    tally = Tally(job, end, port, record)
    if complaint := tally.complaint():
        return complaint
    if job.match_qpn and len({theirs.qpns[0] for theirs in gathering.records.values() if theirs.qpns}) != 1:
        return Conclusion(Verdict.UNKNOWN, wording.UNMATCHED_NUMBERS)
    return Conclusion(Verdict.PASS, wording.delivered(gathering, end, port, is_exact=tally.is_exact))


def _not_the_receivers_fault(gathering: Gathering, patterns: Patterns, end: int) -> Conclusion | None:
    """The network is split, a sender gets through only at times, or a single path is bad."""
    job, complaints = gathering.job, patterns.complaints.get(end, {})
    if not all(cell.is_right or cell.is_remote_member for cell in gathering.cells[end]):
        return None
    if patterns.groups:
        return Conclusion(Verdict.FAIL, wording.split(job, patterns.groups), Cause.MULTICAST_DROP)
    if end in patterns.flaky_senders:
        cause = patterns.flaky_senders[end]
        return Conclusion(Verdict.FAIL, wording.flaky(cause), cause, job.ends[end])
    if not complaints:
        return None
    cause = min(complaints.values(), key=lambda each: each.rank)
    text = wording.not_heard_well(cause, [job.ends[sender].host for sender in complaints])
    if patterns.flaky_senders.keys() >= complaints.keys():
        return Conclusion(Verdict.FAIL, text, cause)
    if (sender := patterns.lone_sender(end)) is not None:
        return Conclusion(Verdict.FAIL, text, cause, doubt=_with_more_from(job, sender, end))
    return None


def _with_more_from(job: MulticastJob, sender: int, receiver: int) -> Doubt | None:
    """Many messages from the sender and from one other may show which end is at fault."""
    if job.is_second_try or not job.roll_call:
        return None
    ends = range(len(job.ends))
    other = next(end for end in ends if end not in (sender, receiver))
    phases = named_phases(job.behaviours, [sender, other], ends)
    return Doubt(msgspec.structs.replace(job, phases=phases, roll_call=False), is_superseded=False)


def _roll_call_fault(gathering: Gathering, end: int) -> Conclusion | None:
    ends = gathering.job.ends
    if misheard := gathering.attendance.misheard_by(end):
        cause = min(misheard.values(), key=lambda each: each.rank)
        senders = [ends[sender].host for sender in misheard if misheard[sender] is cause]
        return Conclusion(Verdict.FAIL, wording.misheard(cause, senders), cause, ends[end])
    if own := gathering.attendance.fault_of_sender(end):
        return Conclusion(Verdict.FAIL, wording.unheard(own), own, ends[end])
    return None


def _misdelivery(gathering: Gathering, end: int) -> Conclusion | None:
    wrong = [cell for cell in gathering.cells[end] if not cell.is_right]
    if not wrong:
        return None
    if _needs_the_ip_group(gathering, end):
        return Conclusion(Verdict.FAIL, wording.needs_the_ip_group(wrong), culprit=gathering.job.ends[end])
    worst = min(wrong, key=lambda cell: cell.symptom.rank)
    text = wording.misdelivered(gathering.job, worst, len(wrong))
    conclusion = Conclusion(Verdict.FAIL, text, worst.symptom, _at_fault(gathering, end, wrong))
    if conclusion.culprit and len(gathering.records) == 2 and all(cell.is_remote_member for cell in wrong):
        return replace(conclusion, text=f"{text} {wording.NO_THIRD_PORT}", facts=(Unproven(proven=False),))
    return conclusion


def _needs_the_ip_group(gathering: Gathering, end: int) -> bool:
    """Its members got nothing while they were only attached, and everything once the IP group was joined."""
    by_join: dict[bool, list[Cell]] = {True: [], False: []}
    for cell in gathering.cells[end]:
        if cell.role == "member":
            by_join[gathering.job.phases[cell.phase].join_ip[end]].append(cell)
    joined, unjoined = by_join[True], by_join[False]
    if not joined or not unjoined:
        return False
    return all(cell.is_right for cell in joined) and not any(cell.got.copies for cell in unjoined)


def _at_fault(gathering: Gathering, end: int, wrong: list[Cell]) -> PortId | None:
    """The receiver, unless it hears other senders well and nobody hears this one."""
    ends = gathering.job.ends
    senders = {cell.sender for cell in wrong}
    if not all(cell.is_remote_member for cell in wrong) or senders & gathering.sound_senders:
        return ends[end]
    if not gathering.sound_receivers:
        # Where nobody hears anybody, the network between them is the suspect.
        return None
    for sender in sorted(senders):
        if gathering.attendance.fault_of_sender(sender):
            return ends[sender]
    others_miss_it = any(sender in senders and receiver != end for sender, receiver in gathering.bad_paths)
    if end in gathering.sound_receivers or others_miss_it:
        return sole(ends[sender] for sender in senders)
    return ends[end]
