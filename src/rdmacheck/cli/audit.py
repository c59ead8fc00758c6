"""`rdmacheck audit`."""

import sys
from pathlib import Path

import click

from rdmacheck.audit import audit as judge
from rdmacheck.audit import load_policy, load_snapshot, save_snapshot
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.files import STANDARD_STREAM, load_audited
from rdmacheck.audit.sources.hosts import Collection, Criteria
from rdmacheck.cli.audit_sweep import audit_sweep, cabling_option, name_map_option
from rdmacheck.cli.options import refuse_overwriting
from rdmacheck.cli.output import Output, output_options
from rdmacheck.cli.snapshot import collection_options, take_snapshot
from rdmacheck.engine import Target
from rdmacheck.evidence.sweep import Sweep
from rdmacheck.reports.report import Report
from rdmacheck.support.files import is_same_file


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
@cabling_option
@name_map_option
@output_options
def audit(
    saved: Path | None,
    target: Target | None,
    sysfs_root: Path | None,
    collection: Collection,
    baseline: Path | None,
    policies: tuple[Path, ...],
    save: Path | None,
    cabling: Path | None,
    node_name_map: Path | None,
    output: Output,
) -> None:
    """Say which ports are bad, what got worse, and which hosts to drain.

    SNAPSHOT is a saved snapshot or sweep, or pasted output of ibstat, perfquery and the like; - is standard input.
    Without it, the hosts of the inventory, a copied tree or this host are read now.
    """
    if saved and saved.is_dir() and not (target or sysfs_root):
        saved, sysfs_root = None, saved
    if saved and (target or sysfs_root or collection != Collection()):
        raise click.UsageError("A saved SNAPSHOT cannot go with -i, -w, --sysfs-root or options that say what to read.")
    if save == STANDARD_STREAM:
        raise click.UsageError("--save needs a file, because the results go to standard output.")
    # The options' files are read first, so that a mistake in one costs no pass over the hosts.
    policy = load_policy(*policies)
    given = load_audited(saved, read_only=True) if saved else None
    if isinstance(given, Sweep):
        refuse_overwriting(output.path, None, saved, baseline, save, cabling, node_name_map, *policies)
        refuse_overwriting(save, None, saved, cabling, node_name_map, *policies)
        audit_sweep(given, baseline, policy, cabling, node_name_map, save, output)
    if cabling or node_name_map:
        raise click.UsageError("--cabling and --node-name-map are for a file that `rdmacheck sweep` saved.")
    earlier = load_snapshot(baseline, read_only=True) if baseline else None
    snapshot, criteria = (given, Criteria()) if given else take_snapshot(target, sysfs_root, collection)
    inherited = tuple(map(Path, criteria.policy))
    if criteria.baseline and not baseline:
        baseline = Path(criteria.baseline)
        earlier = load_snapshot(baseline, read_only=True)
    refuse_overwriting(output.path, target, saved, baseline, save, *inherited, *policies)
    refuse_overwriting(save, target, saved, *inherited, *policies)
    results = judge(snapshot, earlier, load_policy(*inherited).then(policy))
    report = Report({"audit": results}, snapshot.time, snapshot=snapshot)
    output.show(report)
    if save:
        save_snapshot(replacing(earlier, snapshot) if earlier and is_same_file(save, baseline) else snapshot, save)
    sys.exit(report.verdict.exit_status)
