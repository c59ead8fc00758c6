"""Where each transfer's bytes went, and what its three witnesses say.

A pass is repeated between every pair, so the passes of one workload share a row. Other transfers share one only when
all their figures are equal.
"""

from collections import defaultdict
from dataclasses import dataclass

from rdmacheck.checks.case import Observation
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.scenarios.transfer.facts import Account, Sent
from rdmacheck.scenarios.transfer.job import SettledWorkload
from rdmacheck.support.text import named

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
    def workload(self) -> SettledWorkload:
        return self.result.require(Sent).workload

    @property
    def account(self) -> Account | None:
        return self.result.fact(Account)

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
    for each in report.observations:
        if each.result.fact(Sent):
            groups[_likeness(each)].append(each)
    return sorted(map(_row, groups.values()), key=lambda row: (row.result.verdict.rank, row.is_retest))


def _likeness(observation: Observation) -> object:
    result = observation.result
    kind = (result.verdict, result.cause, result.emulated, observation.is_retest, result.require(Sent))
    account = result.fact(Account)
    if account is None:
        return kind
    return kind, account.rule, str(account.sources if result.verdict is Verdict.PASS else account.counted)


def _row(group: list[Observation]) -> Row:
    first = group[0]
    pairs = named((f"{each.ends[0].host} → {each.ends[1].host}" for each in group), most=3)
    if first.result.fact(Account) is None:
        return Row(first.result, len(group), pairs, first.is_retest, {}, {})
    accounts = [each.result.require(Account) for each in group]
    breakdowns = [account.breakdown for account in accounts]
    parts = {part: Span.over([breakdown[part] for breakdown in breakdowns]) for part in PARTS}
    compare = first.result.verdict is not Verdict.PASS
    witnesses = {
        "out": _witnesses(accounts, "requester", "responder", compare),
        "back": _witnesses(accounts, "responder", "requester", compare),
    }
    return Row(first.result, len(group), pairs, first.is_retest, parts, witnesses)


def _witnesses(accounts: list[Account], sender: str, receiver: str, compare: bool) -> list[Witness]:
    due = accounts[0].predicted.sides[sender]
    predicted = [Span(due.bytes, due.bytes), Span(due.packets, due.packets)]
    witnesses = [Witness(predicted[0], predicted[1])]
    for side, way in ((sender, "tx"), (receiver, "rx")):
        spans = [Span.over([each.counted[side][f"{way}_{unit}"] for each in accounts]) for unit in ("bytes", "packets")]
        witnesses.append(Witness(spans[0], spans[1], _difference(spans, predicted) if compare else ""))
    return witnesses


def _difference(counted: list[Span], predicted: list[Span]) -> str:
    for got, due, unit in zip(counted, predicted, ("B", "pkt"), strict=True):
        if got.low is not None and due.low is not None and got.low != due.low:
            return f"{got.low - due.low:+,} {unit}"
    return ""
