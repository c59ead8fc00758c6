"""What the user's command is given when findings change, and the changes that it has yet to be told of."""

import json
import os
from typing import Any

import msgspec
from msgspec import Struct

from rdmacheck.errors import InputError
from rdmacheck.nightly.archive import Archive, Night, read_stored
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import NIGHTLY_FORMAT
from rdmacheck.results import RESULTS_FORMAT
from rdmacheck.results.changes import Change, Status
from rdmacheck.support.files import write_json
from rdmacheck.support.text import printable

#: Nights. It bounds the file in a folder whose command has been given up.
_MOST_UNTOLD = 100


class _Told(Struct):
    """The keys of a finding that its line of text needs."""

    status: str
    verdict: str
    message: str
    cause: str | None


class Untold(Struct):
    night: str
    findings: list[dict[str, Any]]

    def __post_init__(self) -> None:
        for entry in self.findings:
            msgspec.convert(entry, _Told)


class _Stored(Struct, kw_only=True):
    format: int = NIGHTLY_FORMAT
    nights: list[Untold]


def add_untold(archive: Archive, night: Night, report: Report) -> list[Untold]:
    """Store tonight's changes before anyone is told, and return all that are waiting."""
    waiting = _read_untold(archive)
    if news := [_entry(change) for change in report.changes or () if _is_news(change)]:
        waiting = [*waiting, Untold(night.path.name, news)][-_MOST_UNTOLD:]
    write_json(archive.untold_file, _Stored(nights=waiting))
    return waiting


def _read_untold(archive: Archive) -> list[Untold]:
    if not os.path.exists(archive.untold_file):
        return []
    try:
        return read_stored(archive.untold_file, _Stored).nights
    except InputError:
        # It may have held news, so the command is run with what is known tonight.
        return [Untold("unknown", [])]


def clear_untold(archive: Archive) -> None:
    write_json(archive.untold_file, _Stored(nights=[]))


def _is_news(change: Change) -> bool:
    if change.earlier:
        return change.earlier.verdict is not change.finding.verdict
    return change.status in (Status.NEW, Status.FIXED)


def _entry(change: Change) -> dict[str, Any]:
    return {"status": change.status.value, **change.finding.to_json()}


def as_json(night: Night, report: Report, untold: list[Untold]) -> str:
    document = {
        "format": RESULTS_FORMAT,
        "verdict": report.verdict.value,
        "night": night.path.name,
        "report": str(night.page),
        "findings": list(map(_entry, report.changes or ())),
        "missed": [{"night": each.night, "findings": each.findings} for each in _missed(night, untold)],
    }
    return json.dumps(document, indent=2) + "\n"


def as_text(night: Night, report: Report, untold: list[Untold]) -> str:
    lines = [f"{report.verdict.upper()}: {report.tally}", *(_line(_entry(each)) for each in report.changes or ())]
    for each in _missed(night, untold):
        lines += ["", f"Not delivered on the night {each.night}:", *map(_line, each.findings)]
    return "".join(f"{printable(line)}\n" for line in (*lines, "", *report.notes, f"The report is {night.page}"))


def _missed(night: Night, untold: list[Untold]) -> list[Untold]:
    return [each for each in untold if each.night != night.path.name]


def _line(entry: dict[str, Any]) -> str:
    cause = f" [{entry['cause']}]" if entry["cause"] else ""
    return f"{entry['status']}: {entry['verdict'].upper()} {entry['message']}{cause}"
