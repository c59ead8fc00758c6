"""`rdmacheck audit`."""

import json
from pathlib import Path

import click
import msgspec

from rdmacheck.audit import Snapshot, load_policy, load_snapshot, save_snapshot
from rdmacheck.audit import audit as judge
from rdmacheck.audit.folding import fold
from rdmacheck.audit.formats import to_csv, to_drain_list, to_prometheus
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.files import STANDARD_STREAM
from rdmacheck.audit.sources.hosts import Collection, Criteria
from rdmacheck.cli.options import format_option, refuse_overwriting
from rdmacheck.cli.output import print_table, print_verdict, progress
from rdmacheck.cli.snapshot import collection_options, take_snapshot
from rdmacheck.engine import Target
from rdmacheck.results import Result, overall, results_document
from rdmacheck.support.files import is_same_file, write_atomically


def _render(output_format: str, results: list[Result], snapshot: Snapshot) -> str:
    if output_format == "csv":
        return to_csv(results)
    if output_format == "prometheus":
        return to_prometheus(results, snapshot.time)
    if output_format == "drain":
        hosts, notes = to_drain_list(results)
        for note in notes:
            progress(note)
        return hosts
    # Python's own encoder is ten times slower when it indents.
    return msgspec.json.format(json.dumps(results_document(results)), indent=2) + "\n"


@click.command()
@click.argument("saved", metavar="[SNAPSHOT]", type=Path, required=False)
@collection_options
@click.option("--baseline", type=Path, metavar="SNAPSHOT", help="An earlier snapshot, to judge what has changed.")
@click.option(
    "--policy",
    "policies",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="YAML, or ibqueryerrors thresholds. Repeatable.",
)
@click.option("--save", type=Path, metavar="FILE", help="Also save the snapshot; it may replace the baseline.")
@format_option("table", "json", "csv", "prometheus", "drain")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write that format to a file, and print the table.")
def audit(
    saved: Path | None,
    target: Target | None,
    sysfs_root: Path | None,
    collection: Collection,
    baseline: Path | None,
    policies: tuple[Path, ...],
    save: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Say which ports are bad, what got worse, and which hosts to drain.

    SNAPSHOT is a saved snapshot, or the output of `rdma statistic` or `perfquery`; - is standard input.
    Without it, the hosts of the inventory, a copied tree or this host are read now.
    """
    output = None if output == STANDARD_STREAM else output
    if saved and (target or sysfs_root or collection != Collection()):
        raise click.UsageError("A saved SNAPSHOT cannot go with -i, --sysfs-root or the options that say what to read.")
    if output and output_format == "table":
        raise click.UsageError("--output needs --format json, csv, prometheus or drain.")
    if save == STANDARD_STREAM:
        raise click.UsageError("--save needs a file, because the results go to standard output.")
    # The options' files are read first, so that a mistake in one costs no pass over the hosts.
    policy = load_policy(*policies)
    earlier = load_snapshot(baseline) if baseline else None
    snapshot, criteria = (load_snapshot(saved), Criteria()) if saved else take_snapshot(target, sysfs_root, collection)
    inherited = tuple(map(Path, criteria.policy))
    if criteria.baseline and not baseline:
        baseline = Path(criteria.baseline)
        earlier = load_snapshot(baseline)
    refuse_overwriting(output, target, saved, baseline, save, *inherited, *policies)
    refuse_overwriting(save, target, saved, *inherited, *policies)
    results = judge(snapshot, earlier, load_policy(*inherited).then(policy))
    if output:
        write_atomically(output, _render(output_format, results, snapshot))
    if output or output_format == "table":
        print_table(fold(results))
        print_verdict(results)
    else:
        click.echo(_render(output_format, results, snapshot), nl=False)
    if save:
        save_snapshot(replacing(earlier, snapshot) if earlier and is_same_file(save, baseline) else snapshot, save)
    click.get_current_context().exit(overall(results).exit_status)
