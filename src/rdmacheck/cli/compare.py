"""`rdmacheck compare`: what differs between two saved runs."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from rdmacheck.audit import audit, load_snapshot
from rdmacheck.cli.options import format_option
from rdmacheck.cli.output import print_json
from rdmacheck.comparison import compare as comparing
from rdmacheck.comparison.table import lines
from rdmacheck.evidence.store import is_snapshot, is_sweep
from rdmacheck.evidence.sweep import load_sweep
from rdmacheck.nightly.saved import open_report
from rdmacheck.reports.report import Report
from rdmacheck.support.terminal import screen_width


@click.command()
@click.argument("a", type=Path)
@click.argument("b", type=Path)
@format_option("table", "json")
@click.option("-v", "--verbose", is_flag=True, help="In the table, leave nothing out.")
def compare(a: Path, b: Path, output_format: str, verbose: bool) -> None:
    """Show what differs from A to B: findings, behaviour and counters.

    Each is anything that `rdmacheck report` opens, a snapshot or a sweep.

    The status is 1 if B has a failure that A has not. Otherwise it is 3 if something became unknown, or if B did not
    check again what was bad in A. Otherwise it is 0, even where both have the same failure.
    """
    before = _open(a)
    comparison = comparing.compare(before, _open(b, None if before.run else before))
    if output_format == "json":
        print_json(comparison.to_json())
    else:
        click.echo("\n".join(lines(comparison, screen_width(), verbose=verbose)))
    sys.exit(comparison.verdict.exit_status)


def _open(path: Path, earlier: Report | None = None) -> Report:
    if is_sweep(path):
        swept = earlier.sweep.subnet.sweep if earlier and earlier.sweep else None
        return replace(Report.of_sweep(load_sweep(path), swept), path=path)
    if not is_snapshot(path):
        return open_report(path)
    snapshot, baseline = load_snapshot(path), earlier.snapshot if earlier else None
    return Report({"audit": audit(snapshot, baseline)}, snapshot.time, snapshot=snapshot, baseline=baseline, path=path)
