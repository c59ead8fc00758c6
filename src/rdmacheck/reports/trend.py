"""Earlier runs, each reduced to a few figures."""

import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import Time
from rdmacheck.evidence.store import RunFolder
from rdmacheck.nightly.archive import NIGHTLY_FORMAT, Archive, Night, read_stored
from rdmacheck.reports.report import Report, open_night, open_report
from rdmacheck.results import Verdict
from rdmacheck.support.files import is_same_file

MOST_RUNS = 30
_RUN_FILE = re.compile(r"[^.].*\.json(\.gz)?", re.IGNORECASE | re.DOTALL)


class Fault(Struct):
    verdict: Verdict
    cause: str


class Summary(Struct, kw_only=True):
    """One run's place in a trend. A night stores its own, since judging a month of large runs again takes minutes."""

    format: int = NIGHTLY_FORMAT
    name: str
    started: Time | None
    verdict: Verdict
    hosts: int
    #: The hosts that failed or were unknown.
    faults: dict[str, Fault]
    #: None where no transfer was judged.
    lost_packets: int | None
    #: Bytes of payload in the transfers that passed.
    verified_bytes: int


@dataclass
class Trend:
    #: Oldest first, ending with the run that is reported.
    runs: list[Summary]
    #: Why each of the others could not be read.
    unreadable: list[str] = field(default_factory=list)
    #: How many were too old to show.
    older: int = 0

    def streak(self, host: str) -> int:
        """For how many runs in a row, up to this one, the host has been at fault."""
        return next((age for age, run in enumerate(reversed(self.runs)) if host not in run.faults), len(self.runs))


def summarise(report: Report) -> Summary:
    transfers = [each.result for each in report.observations("accounting") if "breakdown" in each.result.details]
    return Summary(
        name=report.path.resolve().name.encode(errors="backslashreplace").decode(),
        started=report.started,
        verdict=report.verdict,
        hosts=len(report.host_verdicts),
        faults={host: Fault(report.host_verdicts[host], cause) for host, cause in report.causes.items()},
        lost_packets=sum(result.details.get("lost_packets") or 0 for result in transfers) if transfers else None,
        verified_bytes=sum(each.details["breakdown"]["payload"] for each in transfers if each.verdict is Verdict.PASS),
    )


def own_history(report: Report) -> Path | None:
    """The folder of nights that this run is one of."""
    archive = Archive.at(report.path.resolve().parent) if report.audit else None
    return archive.path if archive else None


def read_history(folder: Path | None, report: Report) -> Trend:
    """The runs in a folder that came before this one: nights, or saved runs."""
    trend = Trend([])
    if folder is not None:
        if archive := Archive.at(folder):
            _read_nights(trend, archive, report)
        else:
            _read_files(trend, folder, report)
    trend.older += max(0, len(trend.runs) + 1 - MOST_RUNS)
    trend.runs = [*trend.runs, summarise(report)][-MOST_RUNS:]
    return trend


def _read_nights(trend: Trend, archive: Archive, report: Report) -> None:
    # Pruning leaves a folder behind where someone else's files are in it.
    nights = [night for night in archive.nights() if night.exists or os.path.exists(night.snapshot_file)]
    places = [night.path.resolve() for night in nights]
    if is_among_them := report.path.resolve() in places:
        nights = nights[: places.index(report.path.resolve())]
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


def _read_files(trend: Trend, folder: Path, report: Report) -> None:
    try:
        paths = sorted(path for path in folder.iterdir() if _may_be_run(path))
    except OSError as error:
        raise InputError(f"{folder}: cannot read the history: {error.strerror}") from error
    seen = {report.run and report.run.id}
    for path in paths:
        if is_same_file(path, report.path):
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
