"""Which ports hear each other, over the roll calls of all the jobs that one subnet was dealt into."""

import itertools
from collections import defaultdict

from rdmacheck.checks.case import Case
from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.topology.groups import joined_groups

Pair = tuple[PortId, PortId]


class Hearing:
    def __init__(self, case: Case, jobs: list[MulticastJob]) -> None:
        #: The ports whose roll call was recorded, in the order of the jobs, each with those that it missed.
        self.missed_by: dict[PortId, set[PortId]] = defaultdict(set)
        mutual: list[Pair] = []
        in_touch: set[PortId] = set()
        for job in jobs:
            missed = _missed_in(case, job)
            for port, senders in missed.items():
                self.missed_by[port] |= senders
            for one, other in _pairs_to_weigh(missed):
                ways = (other not in missed[one], one not in missed[other])
                if any(ways):
                    in_touch.update((one, other))
                if all(ways):
                    mutual.append((one, other))
        #: Each is joined by ports that hear each other both ways.
        self.groups = joined_groups(mutual)
        #: Those that heard nobody, and that nobody heard.
        self.cut_off = {port for port, senders in self.missed_by.items() if senders and port not in in_touch}

    @property
    def has_gaps(self) -> bool:
        return len(self.groups) > 1

    @property
    def is_split(self) -> bool:
        """Ports of different groups were tried together, and missed each other both ways."""
        group_of = {port: number for number, group in enumerate(self.groups) for port in group}
        return any(
            group_of.get(sender, number) != number and port in self.missed_by[sender]
            for port, number in group_of.items()
            for sender in self.missed_by[port]
        )


def _missed_in(case: Case, job: MulticastJob) -> dict[PortId, set[PortId]]:
    """By port that took part in the roll call, the others of those that it did not hear."""
    records = enumerate(case.records_of(job))
    calls = {end: record.roll_call for end, record in records if record and record.roll_call and not record.errors}
    return {job.ends[end]: {job.ends[other] for other in call.missed if other in calls} for end, call in calls.items()}


def _pairs_to_weigh(missed: dict[PortId, set[PortId]]) -> list[Pair]:
    """Where all heard all, a chain of them tells as much as every pair."""
    if any(missed.values()):
        return list(itertools.combinations(missed, 2))
    return list(itertools.pairwise(missed))
