"""Judge a run, print the results and exit, for every command that sends traffic."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from rdmacheck.checks.judge import judge
from rdmacheck.cli.options import Command, format_option
from rdmacheck.cli.output import print_json, print_table, print_verdict, progress
from rdmacheck.errors import INTERRUPTED
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.ktap import render_ktap
from rdmacheck.reports.summary import condense
from rdmacheck.results import Result, overall, results_document
from rdmacheck.support.files import require_writable


def _check_destination(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None:
        require_writable(path)
    return path


def verdict_options(command: Command) -> Command:
    """Add `--format`, `--verbose` and `--save`, which `conclude` takes."""
    command = click.option(
        "--save",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=_check_destination,
        help="Save the run for `rdmacheck report`. A name that ends in .gz is compressed.",
    )(command)
    command = click.option("-v", "--verbose", is_flag=True, help="Give every pass a row of its own.")(command)
    return format_option("table", "json", "ktap")(command)


def print_results(results: Sequence[Result], output_format: str, verbose: bool) -> None:
    if output_format == "json":
        print_json(results_document(results))
    elif output_format == "ktap":
        click.echo(render_ktap(results), nl=False)
    else:
        print_table(results if verbose else condense(results))
        print_verdict(results)


def conclude(run: Run, output_format: str, verbose: bool, save: Path | None) -> NoReturn:
    if run.finished is None:
        save = save or Path(f"rdmacheck-interrupted-{run.id}.json")
    results = judge(run).results
    try:
        if save is not None:
            save_run(run, save)
            progress(f"Saved the run as {save}")
    finally:
        # A full disk must not cost the results too.
        print_results(results, output_format, verbose)
    sys.exit(INTERRUPTED if run.finished is None else overall(results).exit_status)
