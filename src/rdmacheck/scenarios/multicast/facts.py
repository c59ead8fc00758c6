"""The figures behind a multicast result, and the row that many passes share."""

from collections.abc import Hashable

from msgspec import Struct

from rdmacheck.results import Fact, Result
from rdmacheck.results.folding import Foldable, where
from rdmacheck.scenarios.multicast.gathering import Gathering, Role
from rdmacheck.scenarios.multicast.job import Loopback
from rdmacheck.scenarios.multicast.wording import SELF_DELIVERY, among_only
from rdmacheck.support.text import named


class Group(Fact, frozen=True):
    group: str

    def label(self) -> str:
        return self.group


class Dealt(Fact, frozen=True):
    """The job had only some of its subnet's hosts."""

    hosts_in_job: int


class Count(Struct):
    """What one queue pair got in one phase."""

    phase: int
    phase_name: str
    sender: str
    queue_pair: int
    role: Role
    expected: int
    distinct: int
    copies: int


class Deliveries(Foldable, frozen=True):
    behaviour: Loopback
    #: None on a port that sent in no phase.
    hears_itself: bool | None
    queue_pairs: list[Count]

    def evidence(self, result: Result) -> list[str]:
        return [
            f"{each.phase_name}, {each.sender} sends: queue pair {each.queue_pair} ({each.role}) "
            f"got {each.copies} copies of {each.distinct} messages, and was due {each.expected}"
            for each in self.queue_pairs
        ]

    def likeness(self, result: Result) -> Hashable:
        return self.behaviour

    def shorten(self, result: Result) -> str:
        return self.summarise([result])

    def summarise(self, group: list[Result]) -> str:
        ports = [result.require(Deliveries) for result in group]
        copies = sum(count.copies for port in ports for count in port.queue_pairs if count.role == "member")
        parts = [f"{copies:,} deliveries to members, each once, and none to others"]
        if self.behaviour != "linux" and any(port.hears_itself is not None for port in ports):
            parts.append(SELF_DELIVERY[self.behaviour])
        groups = named((result.require(Group).group for result in group), most=2)
        text = f"{where(group)} in {groups}: {'; '.join(parts)}; counters agree."
        if sizes := [dealt.hosts_in_job for result in group if (dealt := result.fact(Dealt))]:
            return f"{text} {among_only(max(sizes))}"
        return text


def deliveries_at(gathering: Gathering, end: int) -> Deliveries:
    job, counts, hears_itself = gathering.job, [], None
    for cell in gathering.cells[end]:
        phase = (cell.phase, job.phases[cell.phase].name, job.ends[cell.sender].host)
        counts.append(Count(*phase, cell.queue_pair, cell.role, cell.expected, cell.got.distinct, cell.got.copies))
        if cell.role == "sender":
            hears_itself = hears_itself or cell.got.copies > 0
    return Deliveries(job.behaviours[end], hears_itself, counts)
