"""Find the value that most of a host's peers agree on."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rdmacheck.evidence.snapshot import Snapshot

_FEWEST_PEERS = 3
_MAJORITY = 2 / 3

Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Majority(Generic[Value]):
    group: str
    value: Value
    agreeing: int
    total: int

    def __str__(self) -> str:
        return f"{self.agreeing} of {self.total} in the group {self.group}"


class Poll(Generic[Value]):
    """A circle names the things that should be alike. Each vote counts in its circles, in each of its host's groups."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._groups = _groups_by_host(snapshot)
        self._tallies: dict[Hashable, Counter[Value]] = defaultdict(Counter)
        #: Counted once, since a tally may have as many values as there are hosts.
        self._majorities: dict[Hashable, Majority[Value] | None] = {}

    def vote(self, host: str, circles: Sequence[Hashable], value: Value) -> None:
        self._majorities.clear()
        for group in self._groups[host]:
            for circle in circles:
                self._tallies[group, circle][value] += 1

    def majority(self, host: str, circles: Sequence[Hashable]) -> Majority[Value] | None:
        """Two thirds of the first circle that has enough votes, in the host's smallest group that has such a one."""
        for group in self._groups[host]:
            for circle in circles:
                key = group, circle
                if key not in self._majorities and self._tallies[key].total() >= _FEWEST_PEERS:
                    self._majorities[key] = _majority_of(group, self._tallies[key])
                if key in self._majorities:
                    return self._majorities[key]
        return None


def _majority_of(group: str, tally: Counter[Value]) -> Majority[Value] | None:
    value, agreeing = tally.most_common(1)[0]
    if agreeing < tally.total() * _MAJORITY:
        return None
    return Majority(group, value, agreeing, tally.total())


def _groups_by_host(snapshot: Snapshot) -> dict[str, list[str]]:
    """Those with enough members, smallest first."""
    sizes = Counter(group for host in snapshot.hosts.values() for group in host.groups if group != "all")
    groups = {}
    for name, host in snapshot.hosts.items():
        large_enough = [group for group in host.groups if sizes[group] >= _FEWEST_PEERS]
        groups[name] = [*sorted(large_enough, key=sizes.__getitem__), "all"]
    return groups
