"""A table for a terminal: one row a result, worst first, and then the verdict."""

import io
import shutil
import sys

from rich.console import Console
from rich.text import Text

from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import printable

_STYLES = {
    Verdict.FAIL: "bold red",
    Verdict.UNKNOWN: "bold magenta",
    Verdict.WARN: "yellow",
    Verdict.PASS: "green",
    Verdict.SKIP: "dim",
}
_NARROWEST = 30


def write(report: Report) -> str:
    text = io.StringIO()
    _print(report, Console(file=text, highlight=False, color_system=None), columns=0)
    return text.getvalue()


def show(report: Report) -> None:
    """On standard output. Rows wrap on a terminal only, so that piped output can be searched."""
    _print(report, Console(highlight=False), shutil.get_terminal_size().columns if sys.stdout.isatty() else 0)


def _print(report: Report, console: Console, columns: int) -> None:
    rows = report.results if report.verbose else report.folded
    check_width = max((len(result.check) for result in rows), default=0)
    indent = len("UNKNOWN") + check_width + 4
    for result in rows:
        body = _message(result)
        if columns - indent >= _NARROWEST:
            body = Text("\n" + " " * indent).join(body.wrap(console, columns - indent))
        verdict = (f"{result.verdict.upper():<7}", _STYLES[result.verdict])
        console.print(Text.assemble(verdict, f"  {result.check:<{check_width}}  ", body), soft_wrap=True)
    for line in (*_trailer(report), ""):
        console.print(Text(printable(line)), soft_wrap=True)
    console.print(Text(f"{report.verdict.upper()}: {report.tally or 'nothing was checked'}", "bold"), soft_wrap=True)


def _message(result: Result) -> Text:
    message = Text(printable(result.message))
    if result.cause and result.verdict.is_bad:
        message.append(f" [{result.cause}]", "bold")
    return message.append(printable(result.emulation_note), "dim")


def _trailer(report: Report) -> list[str]:
    if report.trend is None:
        return []
    lines = [f"Note: {note}" for note in report.notes]
    if len(report.trend.runs) > 1:
        lines.append(f"Trend, ending with this run: {' '.join(run.verdict for run in report.trend.runs)}")
    return lines + [f"Missing from the trend: {reason}" for reason in report.trend.unreadable]
