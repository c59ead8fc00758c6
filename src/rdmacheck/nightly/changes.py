"""Mark a night's findings against the night before.

A finding that a night could not check again, as on a host that was down, is neither fixed nor forgotten: the night
notes where it was last seen, and the next is held against it too.
"""

import contextlib
import os

from msgspec import Struct

from rdmacheck.errors import InputError
from rdmacheck.nightly.archive import Archive, Night, read_stored
from rdmacheck.nightly.saved import open_night
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import NIGHTLY_FORMAT
from rdmacheck.results import Result
from rdmacheck.results.changes import Change, Status, match_findings
from rdmacheck.support.files import write_json


class _Unchecked(Struct, kw_only=True):
    format: int = NIGHTLY_FORMAT
    #: By the night that last had them, the keys of the findings.
    findings: dict[str, list[str]]


def mark_changes(report: Report) -> Report:
    """As it is, unless it is a night in a folder that still has the night before it."""
    if report.path is None or not Night(report.path).exists:
        return report
    archive = Archive.at(report.path.resolve().parent)
    earlier = _open_findings(archive, Night(report.path)) if archive else None
    if earlier is None:
        return report
    return report.with_changes(_match(earlier, report))


def record_changes(archive: Archive, night: Night, report: Report) -> Report:
    """As `mark_changes`, and note for the next night what this one could not check."""
    earlier = _open_findings(archive, night) or {}
    changes = _match(earlier, report)
    unchecked = {_key(change.finding) for change in changes if change.status is Status.NOT_CHECKED}
    by_night = {name: sorted(unchecked.intersection(map(_key, found))) for name, found in earlier.items()}
    if unchecked:
        write_json(night.unchecked_file, _Unchecked(findings={name: each for name, each in by_night.items() if each}))
    return report.with_changes(changes)


def _key(finding: Result) -> str:
    """Finds it again among the results of its own night."""
    topics = sorted(map(str, finding.topics))
    return f"{finding.verdict} {finding.check} {finding.cause} at {finding.place}: {topics}"


def _match(earlier: dict[str, list[Result]], report: Report) -> list[Change]:
    return match_findings((finding for findings in earlier.values() for finding in findings), report.results)


def _open_findings(archive: Archive, night: Night) -> dict[str, list[Result]] | None:
    """By the night that last had them. None where earlier nights have been pruned."""
    for previous in reversed(_finished_before(archive, night)):
        # The trend names a night that cannot be opened.
        with contextlib.suppress(InputError):
            return {previous.path.name: open_night(previous).results, **_carried(archive, previous)}
    return None if night.manifest().has_baseline else {}


def _finished_before(archive: Archive, night: Night) -> list[Night]:
    """An interrupted night told nobody of its findings, so they are still new to the next."""
    finished = []
    for each in archive.nights():
        if each.path.name == night.path.resolve().name:
            break
        if each.exists and os.path.exists(each.summary_file):
            finished.append(each)
    return finished


def _carried(archive: Archive, previous: Night) -> dict[str, list[Result]]:
    """Most nights have none. They lapse when the night that had them is pruned."""
    carried = {}
    with contextlib.suppress(InputError):
        noted = read_stored(previous.unchecked_file, _Unchecked).findings
        for night in archive.nights():
            if night.exists and (keys := set(noted.get(night.path.name, ()))):
                carried[night.path.name] = [each for each in open_night(night).results if _key(each) in keys]
    return carried
