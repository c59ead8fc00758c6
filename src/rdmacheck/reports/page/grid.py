"""The multicast delivery grid: what every queue pair got in every phase, against what it should."""

from collections import defaultdict
from dataclasses import dataclass

from rdmacheck.checks.diagnosis import Received
from rdmacheck.reports.page.ledger import MOST_ROWS
from rdmacheck.reports.report import Report
from rdmacheck.results import Result
from rdmacheck.scenarios.multicast.facts import Deliveries
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.support import hostlist

#: With more receivers than this, those that got the same share a row.
_MOST_UNFOLDED = 8


@dataclass(frozen=True)
class Delivery:
    role: str
    expected: int
    distinct: int
    copies: int

    @property
    def fault(self) -> str | None:
        if self.distinct < self.expected:
            return f"{self.expected - self.distinct:,} missed"
        if self.copies > self.expected:
            return f"{self.copies - self.expected:,} {'twice' if self.expected else 'leaked'}"
        return None


@dataclass(frozen=True)
class GridRow:
    hosts: str
    receivers: int
    result: Result
    #: By phase and queue pair. A phase that could not be judged has none.
    cells: dict[tuple[int, int], Delivery]


@dataclass(frozen=True)
class Grid:
    job: MulticastJob
    rows: list[GridRow]


def grids_of(report: Report) -> list[Grid]:
    jobs: dict[int, tuple[MulticastJob, list[Result]]] = {}
    for each in report.observations:
        if isinstance(each.job, MulticastJob):
            jobs.setdefault(each.job.id, (each.job, []))[1].append(each.result)
    shown = list(jobs.values())
    if len(shown) > MOST_ROWS:
        # The page has room for only the first.
        shown.sort(key=lambda each: min(result.verdict.rank for result in each[1]))
    return [Grid(job, _rows(found)) for job, found in shown]


def _rows(results: list[Result]) -> list[GridRow]:
    is_folded = len(results) > _MOST_UNFOLDED
    groups: dict[object, list[Result]] = defaultdict(list)
    for index, result in enumerate(results):
        likeness = (result.verdict, result.cause, result.emulated, tuple(_cells(result).items()))
        groups[likeness if is_folded else index].append(result)
    rows = []
    for group in groups.values():
        hosts = hostlist.fold(each.require(Received).receiver for each in group)
        rows.append(GridRow(hosts, len(group), group[0], _cells(group[0])))
    return sorted(rows, key=lambda row: row.result.verdict.rank) if is_folded else rows


def _cells(result: Result) -> dict[tuple[int, int], Delivery]:
    deliveries = result.fact(Deliveries)
    return {
        (each.phase, each.queue_pair): Delivery(each.role, each.expected, each.distinct, each.copies)
        for each in (deliveries.queue_pairs if deliveries else ())
    }
