"""Judge a run, print the results and exit, for every command that sends traffic."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from rdmacheck.cli.options import Command, refuse_overwriting
from rdmacheck.cli.output import Output, output_options
from rdmacheck.cli.progress import progress
from rdmacheck.errors import INTERRUPTED
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import interrupted_name, save_run
from rdmacheck.reports.report import Report
from rdmacheck.support.files import require_writable
from rdmacheck.support.interrupts import held


def verdict_options(command: Command) -> Command:
    """Add the output's options and `--save`, which `conclude` takes."""

    @output_options
    @click.option(
        "--save",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Save the run for `rdmacheck report`. A name that ends in .gz is compressed.",
    )
    @functools.wraps(command)
    def with_destinations(output: Output, save: Path | None, **rest: Any) -> Any:
        if save:
            require_writable(save)
        refuse_overwriting(save, rest.get("target"), rest.get("plan"))
        refuse_overwriting(output.path, rest.get("target"), save, rest.get("plan"))
        return command(output=output, save=save, **rest)

    return with_destinations


def conclude(run: Run, output: Output, save: Path | None, save_if_bad: Path | None = None) -> NoReturn:
    if run.finished is None:
        save = save or interrupted_name(run)
    with contextlib.ExitStack() as afterwards, held("judging the run, and keeping it"):
        report = Report.of_run(run)
        # A full disk must not cost the results too.
        afterwards.callback(output.show, report)
        if report.verdict.exit_status:
            save = save or save_if_bad
        if save is not None:
            save_run(run, save)
            progress(f"Saved the run as {save}")
    sys.exit(INTERRUPTED if run.finished is None else report.verdict.exit_status)
