"""A comparison for people. Places that differ in the same way share a line."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from rdmacheck.comparison.compare import Comparison
from rdmacheck.comparison.difference import Difference
from rdmacheck.reports.lines import labels
from rdmacheck.reports.report import Report
from rdmacheck.results.changes import Change, Status
from rdmacheck.results.folding import fold, in_ranges
from rdmacheck.support.text import counted, listed, printable

#: Lines of each section, unless verbose.
_MOST_LINES = 20
#: These move whenever a port is used.
_ROUTINE_KINDS = ("traffic", "gauge")
_HEADINGS = {
    Status.NEW: "New in B",
    Status.CONTINUING: "In both",
    Status.NOT_CHECKED: "In A, and not checked again in B",
    Status.FIXED: "Fixed in B",
}


def lines(comparison: Comparison, width: int, *, verbose: bool) -> Iterator[str]:
    yield from (_side("A", comparison.before), _side("B", comparison.after))
    sections = {heading: _findings(comparison.findings, status) for status, heading in _HEADINGS.items()}
    sections["Behaviour, from A to B"] = _behaviour(comparison.behaviour, verbose=verbose)
    sections["Counters, from A to B"] = _counters(comparison.counters, verbose=verbose)
    for heading, rows in sections.items():
        if not verbose and len(rows) > _MOST_LINES + 1:
            rows = [*rows[:_MOST_LINES], f"and {len(rows) - _MOST_LINES:,} more, which --verbose lists."]
        if rows:
            yield from ("", heading)
        for row in rows:
            yield from textwrap.wrap(
                printable(row), max(width, 20), initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
            )
    yield from ("", _conclusion(comparison))


def _side(letter: str, report: Report) -> str:
    when = report.started.strftime(" of %Y-%m-%d %H:%M UTC") if report.started else ""
    return printable(f"{letter}  {report.path}: {report.kind}{when}, {report.verdict}")


def _findings(changes: list[Change], status: Status) -> list[str]:
    own = [each for each in changes if each.status is status]
    worsened = [(f" (was {each.earlier.verdict})", each.finding) for each in own if each.earlier and each.has_worsened]
    others = [("", row) for row in fold(each.finding for each in own if not each.has_worsened)]
    return [f"{row.verdict.upper()}{was} {row.message}{labels(row)}" for was, row in worsened + others]


def _by_text(described: Iterable[tuple[Difference, str]]) -> list[str]:
    groups: dict[str, list[Difference]] = defaultdict(list)
    for difference, text in described:
        groups[text].append(difference)
    rows = []
    for text, group in groups.items():
        where = in_ranges((each.place for each in group), in_full=True) or "The plan"
        rows.append(f"{where}: {text}")
    return rows


def _behaviour(differences: list[Difference], *, verbose: bool) -> list[str]:
    described = [(each, _describe(each, verbose=verbose)) for each in differences if verbose or not each.during]
    if verbose:
        return _by_text(described)
    movements: dict[object, list[Difference]] = defaultdict(list)
    for each in differences:
        if each.during:
            movements[each.place, each.name].append(each)
    for first, *others in movements.values():
        more = f", and otherwise in {counted(len(others), 'more case')}" if others else ""
        described.append((first, _describe(first, verbose=False) + more))
    return _by_text(described)


def _describe(difference: Difference, *, verbose: bool) -> str:
    name, before, after = difference.name, difference.before, difference.after
    if difference.kind == "presence":
        return f"seen only in {'A' if before else 'B'}"
    if difference.kind == "counters":
        sides = (("gains", after), ("loses", before))
        most = len(before + after) if verbose else 6
        return "; ".join(
            f"{verb} {counted(len(names), 'counter')}: {listed(names, most)}" for verb, names in sides if names
        )
    if difference.kind == "movement":
        return f"{name} moves by {before:,} -> {after:,} on {difference.during}"
    if difference.kind == "plan" and any(isinstance(value, list | dict) for value in (before, after)):
        return f"its {name} changed"
    return f"{name} {_value(before)} -> {_value(after)}"


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _counters(differences: list[Difference], *, verbose: bool) -> list[str]:
    shown = [each for each in differences if verbose or each.kind not in _ROUTINE_KINDS]
    shown.sort(key=lambda each: (each.kind != "error", -abs((each.after or 0) - (each.before or 0))))
    rows = _by_text((each, f"{each.name} {_growth(each.before, each.after)}") for each in shown)
    if routine := len(differences) - len(shown):
        rows.append(f"Not shown: {counted(routine, 'counter')} of ordinary traffic, which --verbose lists.")
    return rows


def _growth(before: int | None, after: int | None) -> str:
    if before is None or after is None:
        return " -> ".join("unreadable" if value is None else f"{value:,}" for value in (before, after))
    return f"{before:,} -> {after:,} ({after - before:+,})"


def _conclusion(comparison: Comparison) -> str:
    counts = Counter(each.status for each in comparison.findings)
    tally = ", ".join(f"{counts[status]:,} {status.replace('-', ' ')}" for status in Status if counts[status])
    behaviour = counted(len(comparison.behaviour), "difference")
    return f"{comparison.verdict.upper()}: {tally or 'no findings'}; {behaviour} in behaviour"
