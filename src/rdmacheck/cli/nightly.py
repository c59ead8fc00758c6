"""`rdmacheck nightly`: audit against the last night, validate, and keep the run."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from rdmacheck.audit.sources.hosts import Collection
from rdmacheck.cli.options import refuse_overwriting, target_options
from rdmacheck.cli.output import Output, output_options
from rdmacheck.cli.progress import PlayProgress, progress
from rdmacheck.cli.snapshot import device_options, pause_option
from rdmacheck.cli.validate import plan_option
from rdmacheck.engine import Target
from rdmacheck.nightly.archive import Archive
from rdmacheck.nightly.direct import run_night, settings_of
from rdmacheck.nightly.on_change import Delivery
from rdmacheck.nightly.settings import Settings
from rdmacheck.plan import load_plan

_DEFAULT = Settings()


@click.command()
@target_options()
@click.option("--dir", metavar="DIR", help=f"The folder of nights.  [default: {_DEFAULT.dir}]")
@plan_option
@click.option("--policy", multiple=True, metavar="FILE", help="YAML, or ibqueryerrors thresholds. Repeatable.")
@click.option("--accept", multiple=True, metavar="HOSTS", help="Make these hosts' present state their baseline.")
@click.option("--keep", type=int, metavar="N", help=f"Nights to keep; 0 keeps all.  [default: {_DEFAULT.keep}]")
@click.option(
    "--wait", type=float, metavar="SECONDS", help=f"How long to wait for another run.  [default: {_DEFAULT.wait}]"
)
@click.option(
    "--on-change", metavar="COMMAND", help="Run this in a shell when findings change, with them on its input."
)
@click.option(
    "--on-change-format",
    type=click.Choice(["json", "text"], case_sensitive=False),
    help=f"What that command reads.  [default: {_DEFAULT.on_change_format}]",
)
@click.option(
    "--on-change-timeout",
    type=float,
    metavar="SECONDS",
    help=f"That command's deadline.  [default: {_DEFAULT.on_change_timeout}]",
)
@click.option(
    "--sweep",
    type=click.Choice(["never", "also", "only"], case_sensitive=False),
    is_flag=False,
    flag_value="also",
    help="Also sweep the InfiniBand subnet, from the first host; with `only`, do nothing else.",
)
@click.option("--cabling", metavar="FILE", help="The cables that a sweep should find, as `ibnetdiscover` prints them.")
@device_options
@pause_option
@output_options
def nightly(
    target: Target,
    plan: Path | None,
    policy: tuple[str, ...],
    accept: tuple[str, ...],
    collection: Collection,
    pause_counters: bool,
    output: Output,
    **options: Any,
) -> None:
    """Audit the hosts against the last night, validate them, and keep the run with its reports.

    Findings are marked as new, continuing or fixed. An option replaces the inventory's variable of the same meaning,
    except that policies and accepted hosts add up. The options that say which devices to read are the audit's.
    """
    wanted = load_plan(plan) if plan else None
    inherited = settings_of(target)
    given = {name: value for name, value in options.items() if value is not None}
    given |= {"policy": [*inherited.policy, *policy], "accept": [*inherited.accept, *accept]}
    settings = Settings(**msgspec.structs.asdict(inherited) | given)
    refuse_overwriting(output.path, target, plan, *settings.input_files)
    if output.path and Archive(settings.folder).owns(output.path):
        raise click.UsageError(f"Writing to {output.path} would overwrite a part of the folder of nights.")
    collection = dataclasses.replace(collection, pause_counters=pause_counters)
    ending, error = run_night(target, settings, wanted, collection, PlayProgress())
    progress(f"The report is {ending.night.page}")
    for warning in ending.warnings:
        progress(warning)
    if ending.delivery:
        _tell_of(ending.delivery)
    output.show(ending.report)
    if error:
        raise error
    sys.exit(ending.report.verdict.exit_status)


def _tell_of(delivery: Delivery) -> None:
    for line in delivery.output.splitlines():
        progress(f"on-change: {line}")
    progress(delivery.warning if delivery.problem else "Findings changed, and the on-change command was run")
