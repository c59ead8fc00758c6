"""What `rdmacheck audit` does when its file is a sweep."""

import sys
from pathlib import Path
from typing import NoReturn

import click

from rdmacheck.audit import Policy
from rdmacheck.cli.output import Output
from rdmacheck.evidence.sweep import Sweep, load_sweep
from rdmacheck.reports.report import Report
from rdmacheck.support.files import is_same_file, write_json
from rdmacheck.support.ibnetdiscover import load_name_map, load_wiring

cabling_option = click.option(
    "--cabling", type=Path, metavar="FILE", help="For a sweep: the cables to expect, as `ibnetdiscover` prints them."
)
name_map_option = click.option("--node-name-map", type=Path, metavar="FILE", help="For a sweep: names for GUIDs.")


def audit_sweep(
    sweep: Sweep,
    baseline: Path | None,
    policy: Policy,
    cabling: Path | None,
    name_map: Path | None,
    save: Path | None,
    output: Output,
) -> NoReturn:
    earlier = load_sweep(baseline) if baseline else None
    wiring = load_wiring(cabling) if cabling else None
    report = Report.of_sweep(sweep, earlier, policy, wiring, load_name_map(name_map) if name_map else None)
    output.show(report)
    if save and report.sweep:
        # Imported here because the audit of a host, which has to start quickly, has no use for it.
        from rdmacheck.audit.subnet.rollover import next_baseline

        write_json(save, next_baseline(report.sweep) if is_same_file(save, baseline) else sweep)
    sys.exit(report.verdict.exit_status)
