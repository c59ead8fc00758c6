"""`rdmacheck report`: judge a saved run again and show it."""

import contextlib
import io
import sys
from pathlib import Path

import click

from rdmacheck.cli.output import print_table, print_verdict, progress
from rdmacheck.support.files import require_writable, write_atomically
from rdmacheck.support.text import printable

_FORMATS = ("table", "json", "ktap", "junit", "markdown", "html")
_SUFFIXES = {".txt": "table", ".json": "json", ".ktap": "ktap", ".tap": "ktap", ".xml": "junit"}
_SUFFIXES |= {".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html"}


def _choose_format(output: Path | None) -> str:
    if output is None:
        return "table"
    if output.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"Give --format, or end the output's name with one of {', '.join(_SUFFIXES)}.")
    return _SUFFIXES[output.suffix.lower()]


@click.command()
@click.argument("run", type=Path)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="By default what the output's name ends with, or else table.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report to this file.")
@click.option(
    "--history",
    type=Path,
    metavar="DIR",
    help="A folder of earlier runs, for the trend. A nightly run has its own.",
)
@click.option("-v", "--verbose", is_flag=True, help="In the table, give every result a row of its own.")
def report(run: Path, output_format: str | None, output: Path | None, history: Path | None, verbose: bool) -> None:
    """Judge a saved run again, and show it. The exit status is the run's verdict.

    RUN is a file from `validate --save`, the folder that an interrupted run left, a nightly run's folder, or the
    folder of all nightly runs, which means the newest.
    """
    # Imported here because `rdmacheck --help` loads this module.
    from rdmacheck.reports.formats import RENDERERS, trailer_lines
    from rdmacheck.reports.report import open_report
    from rdmacheck.reports.trend import own_history, read_history

    output = None if output == Path("-") else output
    output_format = output_format or _choose_format(output)
    if output:
        require_writable(output)
    judged = open_report(run)
    if output and judged.is_evidence(output):
        raise click.UsageError(f"Writing to {output} would overwrite the saved run.")
    trend = read_history(history or own_history(judged), judged)
    for reason in trend.unreadable if output or output_format != "table" else ():
        progress(f"Missing from the trend: {reason}")
    with contextlib.redirect_stdout(io.StringIO()) if output else contextlib.nullcontext() as kept:
        if output_format == "table":
            print_table(judged.results if verbose else judged.condensed)
            click.echo("".join(f"{printable(line)}\n" for line in trailer_lines(judged, trend)), nl=False)
            print_verdict(judged.results)
        else:
            text = RENDERERS[output_format](judged, trend)
            # XML and HTML declare UTF-8, whatever the terminal's encoding.
            click.echo(text if kept else text.encode(), nl=False)
    if output and kept:
        write_atomically(output, kept.getvalue())
        click.echo(printable(f"{judged.verdict.upper()}: {judged.tally}. Wrote {output}"), err=True)
    sys.exit(judged.verdict.exit_status)
