"""A table for people: the findings, then what passed and what was left out, and last the verdict."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from rich.console import Console
from rich.text import Text

from rdmacheck.reports.lines import labels
from rdmacheck.reports.plain_words import explanations, seen_and_advice, sentences
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.results.changes import Status
from rdmacheck.results.facts import Symptoms, symptoms_of
from rdmacheck.results.standing import Standing
from rdmacheck.support.batches import batches
from rdmacheck.support.terminal import page_width, screen_width
from rdmacheck.support.text import counted, printable

_STYLES = {
    Verdict.FAIL: "bold red",
    Verdict.UNKNOWN: "bold magenta",
    Verdict.WARN: "yellow",
    Verdict.PASS: "green",
    Verdict.SKIP: "dim",
}
#: With less room than this beside the verdict and the check, a message goes beneath them.
_NARROWEST = 40
#: Rows for the passes of one check, and for its skips.
_MOST_ROWS = 3
#: In the figures of a job.
_MOST_HOST_ROWS = 6
_LINES_AT_ONCE = 2000


def write(report: Report) -> str:
    return "\n".join(plain_lines(report, page_width())) + "\n"


def show(report: Report) -> None:
    """On standard output."""
    console = Console(highlight=False)
    for lines in batches(_lines(report, screen_width()), _LINES_AT_ONCE):
        console.print(Text("\n").join(lines), soft_wrap=True)


def plain_lines(report: Report, width: int) -> list[str]:
    return [line.plain for line in _lines(report, width)]


@dataclass(frozen=True)
class _Page:
    console: Console
    width: int
    verdict_width: int
    check_width: int

    def wrap(self, text: Text, opening: Text | str = "") -> Iterator[Text]:
        """Every line starts where the first does, after the opening."""
        for number, line in enumerate(text.wrap(self.console, max(self.width - len(opening), 1))):
            line.rstrip()
            yield Text.assemble(" " * len(opening) if number else opening, line)

    def row(self, result: Result, paragraphs: list[tuple[str, Text]]) -> Iterator[Text]:
        """Each paragraph has a lead-in, which may be empty."""
        verdict = (result.verdict.upper().ljust(self.verdict_width), _STYLES[result.verdict])
        margin = Text.assemble(verdict, f"  {result.check.ljust(self.check_width)}  ")
        if self.width - len(margin) < _NARROWEST:
            yield from self.wrap(margin)
            margin = Text("  ")
        for lead_in, text in paragraphs:
            yield from self.wrap(text, Text.assemble(margin, (lead_in, "bold")))
            margin = Text(" " * len(margin))


def _lines(report: Report, width: int) -> Iterator[Text]:
    rows = report.results if report.verbose else _with_few_rows_a_check(report.folded)
    verdict_width = max((len(row.verdict) for row in rows), default=0)
    page = _Page(Console(), width, verdict_width, max((len(row.check) for row in rows), default=0))
    findings = [row for row in rows if row.verdict.is_problem]
    blocks = [
        (line for row in findings for line in page.row(row, _paragraphs(row, verbose=report.verbose))),
        _former_findings(report, page),
        (line for row in rows[len(findings) :] for line in page.row(row, _paragraphs(row, verbose=report.verbose))),
    ]
    for block in blocks:
        if (first := next(block, None)) is not None:
            yield from chain([first], block, [Text()])
    yield from _figures(report)
    if report.verbose and report.slowest:
        for line in (*report.slowest.lines(), report.slowest.meaning, ""):
            yield from page.wrap(Text(printable(line)))
    for note in _notes(report, rows):
        yield from page.wrap(Text(printable(note), "dim"))
    yield from page.wrap(Text(f"{report.verdict.upper()}: {report.tally}", "bold"))


def _figures(report: Report) -> Iterator[Text]:
    if report.job:
        # Imported here because an audit, which has to start quickly, has no use for it.
        from rdmacheck.reports.job_table import job_table

        heading, *lines = job_table(report.job.figures, None if report.verbose else _MOST_HOST_ROWS).lines()
        yield from (Text(heading, "bold"), *map(Text, lines), Text())


def _former_findings(report: Report, page: _Page) -> Iterator[Text]:
    for status, finding in report.former_findings:
        seen = sentences(printable(finding.message))[0]
        lead_in = ("Fixed: ", "green") if status is Status.FIXED else ("Not checked again: ", "bold")
        yield from page.wrap(Text(seen + printable(labels(finding))), Text.assemble(lead_in))


def _with_few_rows_a_check(rows: list[Result]) -> list[Result]:
    """Every finding stays, and the good news cannot grow with the cluster."""
    kept = [row for row in rows if row.verdict.is_problem]
    by_check: dict[tuple[Verdict, str], list[Result]] = defaultdict(list)
    for row in rows[len(kept) :]:
        by_check[row.verdict, row.check].append(row)
    for group in by_check.values():
        if len(group) > _MOST_ROWS + 1:
            more = f"and {len(group) - _MOST_ROWS:,} more, which --verbose lists."
            group[_MOST_ROWS:] = [replace(group[-1], message=more, place=None)]
        kept += group
    return kept


def _paragraphs(result: Result, *, verbose: bool) -> list[tuple[str, Text]]:
    message = printable(result.message)
    if verbose and not result.verdict.is_problem:
        return [("", Text(message + printable(labels(result))))]
    if not result.verdict.is_problem:
        # Later sentences say what a pass leaves out, so each has a line of its own.
        return [("", Text(sentence)) for sentence in sentences(message)]
    seen, advice = seen_and_advice(message)
    text = Text(seen).append(printable(labels(result)), "dim")
    if result.place:
        text.highlight_words([printable(result.place)], "bold")
    if standing := result.fact(Standing):
        text = Text.assemble((f"{standing.status.capitalize()}: ", "bold"), text)
    paragraphs = [("", text)]
    if not advice and result.cause:
        advice = result.cause.advice
    if advice:
        paragraphs.append(("Try: ", Text(advice)))
    if verbose:
        paragraphs += [("- ", Text(printable(line))) for line in _symptom_lines(result)]
    return paragraphs


def _symptom_lines(finding: Result) -> list[str]:
    lines = [symptom.message for symptom in symptoms_of(finding)]
    if lines and (unlisted := finding.require(Symptoms).symptom_count - len(lines)):
        lines.append(f"and {unlisted:,} more.")
    return lines


def _notes(report: Report, rows: list[Result]) -> list[str]:
    notes = explanations(" ".join(row.message for row in rows))
    if report.outweighed and not report.verbose:
        tests = counted(len(report.outweighed), "test")
        notes.append(f"Not shown: {tests} that passed between ports that failed other tests.")
    notes += [f"Note: {note}" for note in report.notes]
    if report.change_tally:
        notes.append(f"Findings against the night before: {report.change_tally}.")
    if report.trend is None:
        return notes
    if len(report.trend.runs) > 1:
        notes.append(f"Trend, ending with this run: {' '.join(run.verdict for run in report.trend.runs)}")
    return notes + [f"Missing from the trend: {reason}" for reason in report.trend.unreadable]
