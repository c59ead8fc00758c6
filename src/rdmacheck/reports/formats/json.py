"""Every result, for programs. A saved run's document also has its notes and its history."""

import json

import msgspec

from rdmacheck.reports.report import Report
from rdmacheck.results import results_document
from rdmacheck.results.changes import Change, Status


def write(report: Report) -> str:
    document = results_document(report.results)
    if report.run:
        document["slowest"] = report.slowest and report.slowest.to_json()
    if report.run and report.run.soak:
        document["soak"] = report.run.soak.to_json()
    if report.job:
        document["job"] = msgspec.to_builtins(report.job.figures)
    if report.changes is not None:
        document["changes"] = _changes(report.changes)
    if report.trend is None:
        # Python's own encoder is ten times slower when it indents, which a large audit would feel.
        return msgspec.json.format(json.dumps(document), indent=2) + "\n"
    return (
        json.dumps({**document, "notes": report.notes, "history": msgspec.to_builtins(report.trend)}, indent=2) + "\n"
    )


def _changes(changes: list[Change]) -> dict[str, list[object]]:
    by_status: dict[str, list[object]] = {status.value: [] for status in Status}
    for change in changes:
        by_status[change.status].append(change.finding.to_json())
    return by_status
