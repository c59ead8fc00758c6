"""`rdmacheck validate`: run a plan and judge it."""

import sys
from pathlib import Path

import click

from rdmacheck.cli.options import target_options
from rdmacheck.cli.output import TABLE, Output, PlayProgress, print_json
from rdmacheck.cli.verdict import conclude, verdict_options
from rdmacheck.engine import Target
from rdmacheck.plan import Plan, load_plan
from rdmacheck.reports.dry_run import describe_schedule, schedule_document
from rdmacheck.results import Verdict
from rdmacheck.validation.play import gather


def _print_schema(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        print_json(Plan.model_json_schema())
        context.exit()


plan_option = click.option("--plan", type=Path, metavar="FILE", help="What to send, and between whom.")


@click.command()
@target_options()
@plan_option
@click.option("--dry-run", is_flag=True, help="Survey the hosts and show what would be sent.")
@verdict_options
@click.option(
    "--plan-schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_schema,
    help="Print the JSON Schema of plans and exit.",
)
def validate(target: Target, plan: Path | None, dry_run: bool, output: Output, save: Path | None) -> None:
    """Send traffic between the hosts and check accounting, multicast and PMA."""
    if dry_run and (save or output.path or output.format.name not in ("table", "json")):
        raise click.UsageError("A dry run has no results to save, and is printed only as a table or as JSON.")
    run = gather(target, load_plan(plan) if plan else None, dry_run=dry_run, on_event=PlayProgress())
    if not dry_run:
        conclude(run, output, save)
    if output.format is not TABLE:
        print_json(schedule_document(run))
    else:
        click.echo("\n".join(describe_schedule(run)))
    sys.exit(0 if run.jobs else Verdict.UNKNOWN.exit_status)
