"""What the commands print: results on standard output, progress on standard error."""

import json
import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence

import click

from rdmacheck.engine import Event
from rdmacheck.results import Result, Verdict, overall, worst_first
from rdmacheck.support.text import printable

_STYLES = {
    Verdict.FAIL: "bold red",
    Verdict.UNKNOWN: "bold magenta",
    Verdict.WARN: "yellow",
    Verdict.PASS: "green",
    Verdict.SKIP: "dim",
}
_STARTED = time.monotonic()


def progress(message: str) -> None:
    click.echo(f"[{time.monotonic() - _STARTED:5.1f}s] {printable(message)}", err=True)


class PlayProgress:
    """Pass as `on_event`. Names each task once a host has really run it."""

    def __init__(self) -> None:
        self._task = ""

    def __call__(self, event: Event) -> None:
        if event.kind == "task":
            self._task = "" if event.message.startswith("Validating arguments") else event.message
        elif self._task:
            progress(self._task)
            self._task = ""


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(results: Sequence[Result]) -> None:
    """One row a result, worst first. Rows wrap on a terminal only, so that piped output can be searched."""
    # Imported here because JSON output, which scripts wait for, has no use for it.
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    check_width = max((len(result.check) for result in results), default=0)
    indent = len("UNKNOWN") + check_width + 4
    width = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    for result in worst_first(results):
        message = Text(printable(result.message))
        if result.cause and result.verdict in (Verdict.FAIL, Verdict.UNKNOWN):
            message.append(f" [{printable(result.cause)}]", "bold")
        message.append(printable(result.emulation_note), "dim")
        body = Text("\n" + " " * indent).join(message.wrap(console, width)) if width >= 30 else message
        verdict = (f"{result.verdict.upper():<7}", _STYLES[result.verdict])
        console.print(Text.assemble(verdict, f"  {result.check:<{check_width}}  ", body), soft_wrap=True)


def print_verdict(results: Sequence[Result]) -> None:
    """The closing line: the overall verdict and how many results had each."""
    counts = Counter(result.verdict for result in results)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    click.echo()
    click.secho(f"{overall(results).upper()}: {tally or 'nothing was checked'}", bold=True)
