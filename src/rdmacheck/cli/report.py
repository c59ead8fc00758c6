"""`rdmacheck report`: judge a saved run again and show it."""

import sys
from pathlib import Path

import click

from rdmacheck.cli.output import TABLE, Output, output_options
from rdmacheck.cli.progress import progress
from rdmacheck.support.text import printable


@click.command()
@click.argument("run", type=Path)
@output_options
@click.option(
    "--history",
    type=Path,
    metavar="DIR",
    help="A folder of earlier runs, for the trend. A nightly run has its own.",
)
def report(run: Path, output: Output, history: Path | None) -> None:
    """Judge a saved run again, and show it. The exit status is the run's verdict.

    RUN is a file that --save wrote, the folder that an interrupted run left, a nightly run's folder, or the
    folder of all nightly runs, which means the newest.
    """
    # Imported here because `rdmacheck --help` loads this module.
    from rdmacheck.nightly.changes import mark_changes
    from rdmacheck.nightly.history import read_history
    from rdmacheck.nightly.saved import is_evidence, is_saved_run, open_report

    judged = mark_changes(open_report(run))
    if output.path and is_evidence(judged.path or run, output.path):
        raise click.UsageError(f"Writing to {output.path} would overwrite the saved run.")
    if output.path and history and is_evidence(history, output.path) and is_saved_run(output.path):
        raise click.UsageError(f"Writing to {output.path} would overwrite a run of the history.")
    judged.trend = read_history(history, judged)
    if output.path or output.format is not TABLE:
        for reason in judged.trend.unreadable:
            progress(f"Missing from the trend: {reason}")
    output.write(judged)
    if output.path:
        click.echo(printable(f"{judged.verdict.upper()}: {judged.tally}. Wrote {output.path}"), err=True)
    sys.exit(judged.verdict.exit_status)
