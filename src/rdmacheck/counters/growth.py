"""How far counters moved between two moments.

Over the seconds of one job, a counter that falls spoils the evidence: ask for `exactly` and `differences`.
Over the hours between audits, wraps and resets are to be expected: ask for `increments`, which explains them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rdmacheck.catalogue import Counter
from rdmacheck.counters.increments import Increments
from rdmacheck.counters.readings import ABSENT, Counters, key_of


@dataclass(frozen=True)
class Change:
    """The growth of one traffic figure. Without a `value`, `problem` says why, unless the port has no such counter."""

    value: int | None
    source: str | None = None
    problem: str | None = None


class Growth:
    def __init__(self, before: Counters, after: Counters, *, restarted: bool = False) -> None:
        """`restarted` says that the host or the device is known to have started again in between."""
        self.before, self.after, self._restarted = before, after, restarted

    @cached_property
    def differences(self) -> dict[str, int]:
        """Every counter that rose or fell, as `folder/name`."""
        old, new = self.before.by_path, self.after.by_path
        return {path: value - old[path] for path, value in new.items() if old.get(path, value) != value}

    def risen(self, wanted: Callable[[Counter], bool]) -> dict[str, int]:
        """The counters of a kind that rose, by name."""
        risen = {}
        for path, difference in self.differences.items():
            folder, _, name = path.partition("/")
            counter = self.after.driver.describe(folder, name)
            if difference > 0 and counter and wanted(counter):
                risen[name] = difference
        return risen

    def exactly(self, figure: str) -> Change:
        before, after = self.before.traffic(figure), self.after.traffic(figure)
        if before is after is ABSENT:
            return Change(None)
        source, reason = before.source or after.source, before.reason or after.reason
        if reason == "saturated":
            return Change(None, source, "is saturated")
        if before.value is None or after.value is None:
            return Change(None, source, f"could not be read ({reason})")
        if before.counters != after.counters:
            return Change(None, source, "could be read only once")
        if after.value < before.value:
            return Change(None, source, "went backwards: it wrapped, or something reset it")
        return Change(after.value - before.value, source)

    @cached_property
    def increments(self) -> Increments:
        return Increments(self.before.readings(), self.after.readings(), self._restarted)

    def at_least(self, figure: str) -> int | None:
        """A traffic figure's growth across any wrap or reset."""
        now, deltas = self.after.traffic(figure), self.increments.deltas
        keys = [key_of(*counter) for counter in now.counters]
        if now.value is None or not all(key in deltas for key in keys):
            return None
        return sum(deltas[key] for key in keys) * now.scale
