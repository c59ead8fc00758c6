"""Where each transfer's bytes went, and what its three witnesses say.

A pass is repeated between every pair, so the passes of one workload share a row. Other transfers share one only when
all their figures are equal.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from rdmacheck.checks.blame import is_retest
from rdmacheck.checks.case import Observation, named
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict

PARTS = ("payload", "headers", "padding", "acknowledgements", "resends")
MOST_ROWS = 60


@dataclass(frozen=True)
class Span:
    """A figure over the transfers of a row. None where it was not counted."""

    low: int | None
    high: int | None

    @classmethod
    def over(cls, values: list[int | None]) -> "Span":
        known = [value for value in values if value is not None]
        return cls(min(known, default=None), max(known, default=None))

    def __str__(self) -> str:
        if self.low is None:
            return "not counted"
        return f"{self.low:,}" if self.low == self.high else f"{self.low:,} to {self.high:,}"


@dataclass(frozen=True)
class Witness:
    bytes: Span
    packets: Span
    #: How far it is from the prediction, on a transfer that did not pass. In packets where bytes show nothing.
    difference: str = ""


@dataclass(frozen=True)
class Row:
    #: The first of the row's transfers.
    result: Result
    transfers: int
    pairs: str
    is_retest: bool
    #: Empty for a transfer that never finished.
    parts: dict[str, Span]
    #: For `out` and `back`: the prediction, the sender and the receiver.
    witnesses: dict[str, list[Witness]]

    @property
    def workload(self) -> str:
        return "{transport} {op} {count:,} x {size:,} B".format(**self.result.details["workload"])

    @property
    def bar(self) -> list[tuple[str, float, float]]:
        """Each part with where it starts and how wide it is, in hundredths."""
        sizes = {part: span.high for part, span in self.parts.items() if span.high}
        total, start, segments = sum(sizes.values()), 0.0, []
        for part, size in sizes.items():
            segments.append((part, round(start, 2), round(100 * size / total, 2)))
            start += 100 * size / total
        return segments


def ledger_of(report: Report) -> list[Row]:
    groups: dict[object, list[Observation]] = defaultdict(list)
    for each in report.observations("accounting"):
        if "workload" in each.result.details:
            groups[_likeness(each)].append(each)
    return sorted(map(_row, groups.values()), key=lambda row: (row.result.verdict.rank, row.is_retest))


def _likeness(observation: Observation) -> object:
    result, details = observation.result, observation.result.details
    figures = details.get("sources") if result.verdict is Verdict.PASS else details.get("counted")
    kind = (result.verdict, result.cause, result.emulated, details.get("rule"), is_retest(observation))
    return *kind, str(details["workload"]), str(figures)


def _row(group: list[Observation]) -> Row:
    first = group[0]
    pairs = named((f"{each.ends[0].host} → {each.ends[1].host}" for each in group), most=3)
    figures = [each.result.details for each in group if "breakdown" in each.result.details]
    if not figures:
        return Row(first.result, len(group), pairs, is_retest(first), {}, {})
    parts = {part: Span.over([details["breakdown"][part] for details in figures]) for part in PARTS}
    compare = first.result.verdict is not Verdict.PASS
    witnesses = {
        "out": _witnesses(figures, "requester", "responder", compare),
        "back": _witnesses(figures, "responder", "requester", compare),
    }
    return Row(first.result, len(group), pairs, is_retest(first), parts, witnesses)


def _witnesses(figures: list[dict[str, Any]], sender: str, receiver: str, compare: bool) -> list[Witness]:
    def spans(source: str, side: str, prefix: str) -> list[Span]:
        return [Span.over([each[source][side][prefix + unit] for each in figures]) for unit in ("bytes", "packets")]

    predicted = spans("predicted", sender, "")
    counted = (spans("counted", sender, "tx_"), spans("counted", receiver, "rx_"))
    return [
        Witness(predicted[0], predicted[1]),
        *(Witness(each[0], each[1], _difference(each, predicted) if compare else "") for each in counted),
    ]


def _difference(counted: list[Span], predicted: list[Span]) -> str:
    for got, due, unit in zip(counted, predicted, ("B", "pkt"), strict=True):
        if got.low is not None and due.low is not None and got.low != due.low:
            return f"{got.low - due.low:+,} {unit}"
    return ""
