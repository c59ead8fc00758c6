"""Mark a night's findings against the night before.

A finding that a night could not check again, as on a host that was down, is neither fixed nor forgotten: the night
notes where it was last seen, and the next is held against it too.
"""

import contextlib
import os
from collections.abc import Sequence

from msgspec import Struct

from rdmacheck.audit.subnet.findings import AtPorts
from rdmacheck.errors import InputError
from rdmacheck.evidence.soak import KeptResult
from rdmacheck.nightly.archive import Archive, Night, read_stored
from rdmacheck.nightly.saved import open_night
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import NIGHTLY_FORMAT
from rdmacheck.results import Result
from rdmacheck.results.changes import Change, Status
from rdmacheck.results.second_look import is_of_a_validation
from rdmacheck.support import hostlist
from rdmacheck.support.files import write_json

ByNight = dict[str, list[Result]]


class _Marks(Struct, kw_only=True):
    """What a night notes of its changes, for the next night and for when those before it are pruned."""

    format: int = NIGHTLY_FORMAT
    #: By the night that last had them, the keys of the findings that could not be checked.
    unchecked: dict[str, list[str]] = {}
    #: The hosts whose state it accepted, as patterns.
    accepted: list[str] = []
    #: The keys of its new findings.
    new: list[str] = []
    #: The findings of earlier nights that it did not have.
    former: list[tuple[Status, KeptResult]] = []


def mark_changes(report: Report) -> Report:
    """As it is, unless it is a night."""
    if report.path is None or not (night := Night(report.path)).exists:
        return report
    archive = Archive.at(report.path.resolve().parent)
    held = _hold_against_the_last(archive, night, report) if archive else None
    changes = held[1] if held else _changes_as_noted(night, report)
    return report if changes is None else report.with_changes(changes)


def record_changes(archive: Archive, night: Night, report: Report, accept: Sequence[str] = ()) -> Report:
    """As `mark_changes`, and note the marks in the night's folder."""
    earlier, changes = _hold_against_the_last(archive, night, report) or ({}, report.changes_since([]))
    unchecked = {_key(change.finding) for change in changes if change.status is Status.NOT_CHECKED}
    by_night = {name: sorted(unchecked.intersection(map(_key, found))) for name, found in earlier.items()}
    marks = _Marks(
        unchecked={name: keys for name, keys in by_night.items() if keys},
        accepted=list(accept),
        new=[_key(each.finding) for each in changes if each.status is Status.NEW],
        former=[(each.status, KeptResult.of(each.finding)) for each in changes if each.status.is_former],
    )
    write_json(night.marks_file, marks)
    return report.with_changes(changes)


def _key(finding: Result) -> str:
    """Finds it again among the results of its own night."""
    topics = sorted(map(str, finding.topics))
    return f"{finding.verdict} {finding.check} {finding.cause} at {finding.place}: {topics}"


def _read_marks(night: Night) -> _Marks | None:
    """None for a night of the first release, or one that did not finish."""
    with contextlib.suppress(InputError):
        return read_stored(night.marks_file, _Marks)
    return None


def _changes_as_noted(night: Night, report: Report) -> list[Change] | None:
    marks = _read_marks(night)
    if marks is None:
        return None
    new, findings = set(marks.new), [each for each in report.results if each.verdict.is_problem]
    own = [Change(Status.NEW if _key(each) in new else Status.CONTINUING, each) for each in findings]
    return own + [Change(status, kept.restore()) for status, kept in marks.former]


def _hold_against_the_last(archive: Archive, night: Night, report: Report) -> tuple[ByNight, list[Change]] | None:
    """The earlier findings by the night that last had them, and the changes. None where those nights are pruned."""
    for previous in reversed(_finished_before(archive, night)):
        marks = _read_marks(previous) or _Marks()
        try:
            earlier = {previous.path.name: open_night(previous).results, **_carried(archive, marks)}
        except InputError:
            # The trend names a night that cannot be opened.
            continue
        changes = report.changes_since(finding for findings in earlier.values() for finding in findings)
        return earlier, [each for each in changes if not _was_accepted(each, marks.accepted)]
    manifest = night.manifest()
    return None if manifest.has_baseline or manifest.has_sweep_baseline else ({}, report.changes_since([]))


def _was_accepted(change: Change, accepted: list[str]) -> bool:
    """What an accepted baseline no longer shows, such as a card that was taken out, will never be checked again."""
    finding = change.finding
    if change.status is not Status.NOT_CHECKED or is_of_a_validation(finding):
        return False
    ports = (finding.fact(AtPorts) or AtPorts([])).ports
    names = {finding.host, *(name for port in ports for name in port.aliases)}
    return any(hostlist.matches(name, pattern) for name in filter(None, names) for pattern in accepted)


def _finished_before(archive: Archive, night: Night) -> list[Night]:
    """An interrupted night told nobody of its findings, so they are still new to the next."""
    finished = []
    for each in archive.nights():
        if each.path.name == night.path.resolve().name:
            break
        if each.exists and os.path.exists(each.summary_file):
            finished.append(each)
    return finished


def _carried(archive: Archive, marks: _Marks) -> ByNight:
    """Most nights have none. They lapse when the night that had them is pruned."""
    carried = {}
    for night in archive.nights():
        if night.exists and (keys := set(marks.unchecked.get(night.path.name, ()))):
            with contextlib.suppress(InputError):
                carried[night.path.name] = [each for each in open_night(night).results if _key(each) in keys]
    return carried
