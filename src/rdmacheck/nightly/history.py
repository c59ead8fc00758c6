"""Read the runs that came before one, for its trend."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

from rdmacheck.errors import InputError
from rdmacheck.evidence.store import RunFolder
from rdmacheck.nightly.archive import Archive, Night, read_stored
from rdmacheck.nightly.saved import open_night, open_report
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import Summary, Trend, summarise
from rdmacheck.support.files import is_same_file

MOST_RUNS = 30
_RUN_FILE = re.compile(r"[^.].*\.json(\.gz)?", re.IGNORECASE | re.DOTALL)


def read_history(folder: Path | None, report: Report) -> Trend:
    """The nights or saved runs in a folder that came before this one. A night has a folder of its own."""
    trend, path = Trend([]), report.path
    assert path is not None, "only a saved run has a history"
    if folder is None and Night(path).exists and (own := Archive.at(path.resolve().parent)):
        folder = own.path
    if folder and (archive := Archive.at(folder)):
        _read_nights(trend, archive, path, report)
    elif folder:
        _read_files(trend, folder, path, report)
    trend.older += max(0, len(trend.runs) + 1 - MOST_RUNS)
    trend.runs = [*trend.runs, summarise(report)][-MOST_RUNS:]
    return trend


def _read_nights(trend: Trend, archive: Archive, path: Path, report: Report) -> None:
    # Pruning leaves a folder behind where someone else's files are in it.
    nights = [night for night in archive.nights() if night.exists or os.path.exists(night.snapshot_file)]
    places = [night.path.resolve() for night in nights]
    if is_among_them := path.resolve() in places:
        nights = nights[: places.index(path.resolve())]
        trend.older = max(0, len(nights) + 1 - MOST_RUNS)
    for night in nights[trend.older :]:
        try:
            summary = _night_summary(night)
        except InputError as error:
            trend.unreadable.append(str(error))
            continue
        if is_among_them or _is_earlier(summary.started, report):
            trend.runs.append(summary)


def _night_summary(night: Night) -> Summary:
    try:
        return read_stored(night.summary_file, Summary)
    except InputError:
        # An interrupted night has none.
        return summarise(open_night(night))


def _read_files(trend: Trend, folder: Path, own: Path, report: Report) -> None:
    try:
        paths = sorted(path for path in folder.iterdir() if _may_be_run(path))
    except OSError as error:
        raise InputError(f"{folder}: cannot read the history: {error.strerror}") from error
    seen = {report.run and report.run.id}
    for path in paths:
        if is_same_file(path, own):
            continue
        try:
            past = open_report(path)
        except InputError as error:
            trend.unreadable.append(str(error))
            continue
        if _is_earlier(past.started, report) and (past.run is None or past.run.id not in seen):
            seen.add(past.run and past.run.id)
            trend.runs.append(summarise(past))
    trend.runs.sort(key=lambda run: run.started or datetime.min.replace(tzinfo=UTC))


def _may_be_run(path: Path) -> bool:
    if os.path.isdir(path):
        return Night(path).exists or os.path.exists(RunFolder(path).run_file)
    return bool(_RUN_FILE.fullmatch(path.name)) and (os.path.isfile(path) or not os.path.exists(path))


def _is_earlier(started: datetime | None, report: Report) -> bool:
    return started is None or report.started is None or started <= report.started
