"""The figures behind an audit's results, and how equal findings are folded over ranges of hosts and devices."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from msgspec import field

from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict
from rdmacheck.results.facts import PortRead
from rdmacheck.results.folding import Foldable, where
from rdmacheck.results.result import CounterGrowth


class OneCounter(Fact, frozen=True, kw_only=True):
    delta: int | None = None
    per_hour: float | None = None
    limit: float | None = None
    counter: str
    source: str | None = None
    value: int | None = None

    def topic(self, result: Result) -> str:
        return self.counter


class SomeCounters(Fact, frozen=True):
    values: dict[str, int | None] = field(default_factory=dict)
    deltas: dict[str, int] = field(default_factory=dict)
    #: Each counter's path, with the reason.
    unreadable: dict[str, str] = field(default_factory=dict)
    counters: list[str] = field(default_factory=list)

    def counter_growth(self) -> list[CounterGrowth]:
        most_first = sorted(self.deltas, key=self.deltas.__getitem__, reverse=True)
        return [CounterGrowth(name, self.values.get(name), self.deltas[name]) for name in most_first]


class Named(Fact, frozen=True):
    """The counter or fact that a policy's `min` or `same` is about."""

    rule: str
    name: str
    group: str | None = None

    def topic(self, result: Result) -> str:
        return f"{self.rule} {self.name} in {self.group}"


class OnInterface(Fact, frozen=True):
    interface: str

    def topic(self, result: Result) -> str:
        return f"on {self.interface}"


class Traffic(PortRead, frozen=True):
    tx_bytes: int | None
    rx_bytes: int | None
    tx_packets: int | None
    rx_packets: int | None
    sources: dict[str, str | None]
    since_baseline: dict[str, Any] | None = None

    def counter_growth(self) -> list[CounterGrowth]:
        if self.since_baseline is None:
            return []
        return [
            CounterGrowth("tx_bytes", self.tx_bytes, self.since_baseline["tx_bytes"]),
            CounterGrowth("rx_bytes", self.rx_bytes, self.since_baseline["rx_bytes"]),
        ]

    @property
    def has_baseline(self) -> bool:
        return self.since_baseline is not None


class Remark(Foldable, frozen=True):
    """The message without its place, and that without its figures. Findings with equal summaries share a row."""

    text: str
    summary: str | None
    folds_problems = True

    def to_json(self) -> dict[str, Any]:
        return {"summary": self.summary} if self.summary else {}

    def likeness(self, result: Result) -> Hashable:
        return self.summary or self.text

    def summarise(self, group: list[Result]) -> str:
        """Where figures differ, the worst case is quoted."""
        places, worst = where(group), max(group, key=_size)
        if all(result.require(Remark).text == self.text for result in group):
            return f"{places}: {self.text}"
        if worst.verdict is Verdict.PASS:
            return f"{places}: {self.summary}."
        return f"{places}: {self.summary}. {'Worst' if _size(worst) else 'First'}: {worst.message}"


@dataclass(frozen=True, slots=True)
class Subject:
    """A place that is being audited."""

    place: HostPlace
    emulated: str | None = None
    #: The interface under the port that the findings are about.
    interface: str | None = None

    def result(
        self, check: str, verdict: Verdict, cause: Cause | None, text: str, summary: str | None = None, *facts: Fact
    ) -> Result:
        if self.interface:
            text, facts = f"on {self.interface}, {text}", (*facts, OnInterface(self.interface))
        message = f"{self.place}: {text}"
        return Result(check, verdict, message, self.place, cause, self.emulated, (*facts, Remark(text, summary)))


def _size(result: Result) -> int:
    if one := result.fact(OneCounter):
        return one.delta or one.value or 0
    some = result.fact(SomeCounters) or SomeCounters()
    return sum(some.deltas.values()) or sum(filter(None, some.values.values()))
