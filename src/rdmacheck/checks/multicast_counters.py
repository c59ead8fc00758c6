"""Hold a port's counters against the multicast that it sent and was given.

A port counts a multicast packet once, however many of its queue pairs get a copy.
"""

import itertools

from rdmacheck.checks.bounded_rule import bounds
from rdmacheck.checks.case import Cause, Conclusion
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import Port
from rdmacheck.evidence.run import MulticastJob, Record
from rdmacheck.prediction import Flow, predict
from rdmacheck.results import Verdict


def _movements(port: Port, record: Record) -> list[Movement]:
    return [Movement(port, before, after) for before, after in itertools.pairwise(record.readings)]


def _is_exact(job: MulticastJob, movements: list[Movement]) -> bool:
    return job.rule == "exact" or (job.rule == "auto" and not any(movement.is_shared for movement in movements))


def describe_counters(job: MulticastJob, port: Port, record: Record) -> str:
    what = "counters agree" if port.has_byte_counters else "packet counters agree (it has no byte counters)"
    return what if _is_exact(job, _movements(port, record)) else f"{what} within bounds"


def counter_complaint(job: MulticastJob, end: int, port: Port, record: Record) -> Conclusion | None:
    movements = _movements(port, record)
    is_exact = _is_exact(job, movements)
    flow = predict("ud", "send", job.size, job.count, 4096, job.ip).requester
    for phase, movement in zip(job.phases, movements, strict=True):
        sends, is_member = phase.sender == end, any(phase.attached[end])
        arrivals = [flow if is_member else Flow()]
        if sends and is_member and not (job.behaviours[end] == "linux" and port.counts_exactly):
            # Only Linux's loop through the IP stack is known to count the sender's own copy as received.
            arrivals.append(Flow())
        for figure, change in movement.traffic.items():
            if change.problem or (change.value is None and figure.endswith("packets")):
                problem = f"{change.source} {change.problem}" if change.problem else "it has no packet counters"
                return Conclusion(Verdict.UNKNOWN, f"delivery was right, but {problem}.", culprit=port.id)
            # nftables sees a looped copy on its way out as well, so it is no witness here.
            if change.value is None or change.source == "nftables":
                continue
            flows = arrivals if figure.startswith("rx") else [flow if sends else Flow()]
            due = [getattr(option, figure[3:]) for option in flows]
            ranges = [(value, value) for value in due]
            if not is_exact:
                ranges = [bounds(movement, figure, option, flow.packets) for option in flows]
            if not any(least <= change.value <= most for least, most in ranges):
                text = f"delivery was right, but when {phase.name}, {change.source} grew by {change.value:,}"
                # More packets than were delivered may be real: a copy that no queue pair was given.
                could_be_real = figure.endswith("packets") and change.value > max(due)
                cause = None if could_be_real else Cause.COUNTER_SKEW
                return Conclusion(Verdict.FAIL, f"{text} where {due[0]:,} was due.", cause, port.id)
    return None
