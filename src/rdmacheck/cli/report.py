"""`rdmacheck report`: judge a saved run again and show it."""

import sys
from pathlib import Path

import click

from rdmacheck.checks.judge import judge
from rdmacheck.cli.options import format_option
from rdmacheck.cli.verdict import print_results
from rdmacheck.evidence.store import load_run


@click.command()
@click.argument("run", type=Path)
@format_option("table", "json", "ktap")
def report(run: Path, output_format: str) -> None:
    """Judge a saved run again, and show it."""
    judgement = judge(load_run(run))
    print_results(judgement.results, output_format, verbose=False)
    sys.exit(judgement.verdict.exit_status)
