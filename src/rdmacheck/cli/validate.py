"""`rdmacheck validate`: run a plan and judge it."""

import sys
from pathlib import Path
from typing import NoReturn

import click

from rdmacheck.cli.narrowing import for_retest, with_peers
from rdmacheck.cli.options import target_options
from rdmacheck.cli.output import TABLE, Output, print_json
from rdmacheck.cli.progress import PlayProgress
from rdmacheck.cli.soaking import parse_duration, run_soak
from rdmacheck.cli.verdict import conclude, verdict_options
from rdmacheck.engine import Target
from rdmacheck.evidence.run import Run
from rdmacheck.nightly.saved import is_evidence
from rdmacheck.plan import Plan, load_plan
from rdmacheck.reports.dry_run import describe_schedule, schedule_document
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.validation.narrowing.scope import Scope


def _print_schema(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        print_json(Plan.model_json_schema())
        context.exit()


plan_option = click.option("--plan", type=Path, metavar="FILE", help="What to send, and between whom.")


@click.command()
@target_options()
@plan_option
@click.option("--retest", type=Path, metavar="RUN", help="Repeat what failed in a saved run, against good peers.")
@click.option(
    "--peers",
    metavar="HOSTS",
    help="Test the chosen hosts against two each of these: `all`, a pattern as for --limit, or with -w a node set.",
)
@click.option(
    "--duration",
    metavar="TIME",
    callback=parse_duration,
    help="Soak: repeat the plan for this long, such as 90s, 30m or 8h.",
)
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
def validate(
    target: Target,
    plan: Path | None,
    dry_run: bool,
    output: Output,
    save: Path | None,
    retest: Path | None = None,
    peers: str | None = None,
    duration: float | None = None,
) -> None:
    """Send traffic between the hosts and check accounting, multicast and PMA."""
    if dry_run and (save or output.path or output.format.name not in ("table", "json")):
        raise click.UsageError("A dry run has no results to save, and is printed only as a table or as JSON.")
    if dry_run and duration:
        raise click.UsageError("A dry run sends nothing, so it cannot have a --duration.")
    if retest and plan:
        raise click.UsageError("--retest uses the plan of the run that it repeats, so it cannot go with --plan.")
    planned = load_plan(plan) if plan else None
    if retest:
        _refuse_overwriting_run(retest, save, output.path)
        scope = for_retest(target, retest, peers) or _conclude_with_nothing_to_retest(retest, target, output)
    else:
        scope = with_peers(target, planned, peers) if peers is not None else Scope(target, planned)
    if dry_run:
        _show_schedule(scope.gather(dry_run=True, on_event=PlayProgress()), output)
    run = run_soak(scope.gather, duration, save) if duration else scope.gather(on_event=PlayProgress())
    conclude(run, output, save)


def _refuse_overwriting_run(run: Path, *outputs: Path | None) -> None:
    for path in filter(None, outputs):
        if is_evidence(run, path):
            raise click.UsageError(f"Writing to {path} would overwrite the run that is retested.")


def _conclude_with_nothing_to_retest(path: Path, target: Target, output: Output) -> NoReturn:
    where = " on the hosts of --limit" if target.limit else ""
    text = f"Nothing failed{where} in the validation of {path}, so there is nothing to retest and no traffic was sent."
    output.conclude(Report({"validation": [Result("scope", Verdict.SKIP, text)]}))


def _show_schedule(run: Run, output: Output) -> NoReturn:
    if output.format is not TABLE:
        print_json(schedule_document(run))
    else:
        click.echo("\n".join(describe_schedule(run)))
    sys.exit(0 if run.jobs else Verdict.UNKNOWN.exit_status)
