"""Every result, for programs. A saved run's document also has its notes and its history."""

from collections.abc import Iterator

import msgspec

from rdmacheck.reports.indented_json import indented_pieces
from rdmacheck.reports.report import Report
from rdmacheck.results import results_document
from rdmacheck.results.changes import Change, Status


def write(report: Report) -> str:
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    document = {**results_document([]), "verdict": report.verdict.value}
    if report.run:
        document["slowest"] = report.slowest and report.slowest.to_json()
    if report.run and report.run.soak:
        document["soak"] = report.run.soak.to_json()
    if report.job:
        document["job"] = msgspec.to_builtins(report.job.figures)
    if report.changes is not None:
        document["changes"] = _changes(report.changes)
    if report.trend is not None:
        document |= {"notes": report.notes, "history": msgspec.to_builtins(report.trend)}
    return indented_pieces(document, "results", (result.to_json() for result in report.results))


def _changes(changes: list[Change]) -> dict[str, list[object]]:
    by_status: dict[str, list[object]] = {status.value: [] for status in Status}
    for change in changes:
        by_status[change.status].append(change.finding.to_json())
    return by_status
