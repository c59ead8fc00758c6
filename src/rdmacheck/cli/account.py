"""`rdmacheck account`."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from rdmacheck.account.command import run_command
from rdmacheck.account.recording import LONGEST_INTERVAL, SHORTEST_INTERVAL, Recording, least_bytes
from rdmacheck.audit import load_policy
from rdmacheck.audit.sources.hosts import Collection, snapshot_reader, snapshot_target
from rdmacheck.cli.options import refuse_overwriting, target_options
from rdmacheck.cli.output import TABLE, Output
from rdmacheck.cli.progress import progress
from rdmacheck.cli.snapshot import device_options
from rdmacheck.cli.verdict import verdict_options
from rdmacheck.engine import Event, Target
from rdmacheck.engine.slurm.environment import own_job
from rdmacheck.errors import INTERRUPTED
from rdmacheck.evidence.job import JobRecord
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.report import Report
from rdmacheck.support import hostlist
from rdmacheck.support.interrupts import hold_until_exit
from rdmacheck.support.text import counted


# The first word that is no option starts the command, whose own options are then never taken for ours.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@target_options(own_job=True)
@device_options
@click.option("--min-bytes", metavar="SIZE", help="Fail unless this much, such as 10GiB, went over RDMA.")
@click.option(
    "--policy", "policies", type=Path, multiple=True, metavar="FILE", help="Limits, as for an audit. Repeatable."
)
@click.option(
    "--sample",
    type=click.FloatRange(SHORTEST_INTERVAL, LONGEST_INTERVAL),
    metavar="SECONDS",
    help="Also read the hosts this often, for the HTML report's chart.",
)
@verdict_options
def account(
    command: tuple[str, ...],
    target: Target,
    collection: Collection,
    min_bytes: str | None,
    policies: tuple[Path, ...],
    sample: float | None,
    output: Output,
    save: Path | None,
) -> None:
    """Run a command, and say whether its traffic went over RDMA and whether any was lost.

    It reads the hosts' counters before and after, and needs no root. The command runs on this machine and keeps
    standard input and output, so the table goes to standard error. Another --format goes to the file of -o or, without
    one, follows the command's own output. Inside a Slurm job, the hosts are by default the job's nodes.
    """
    if not command:
        raise click.UsageError("Give the command to run after --, as in: rdmacheck account -w 'gpu[1-4]' -- ./train")
    if sample and target.via == "slurm" and not own_job():
        raise click.UsageError(
            "--sample would hold the nodes that the command needs; run this inside salloc or sbatch."
        )
    least, policy = least_bytes(min_bytes), load_policy(*policies)
    collection = dataclasses.replace(collection, pause_counters=True, ip_counters=True)
    first, criteria = snapshot_target(target, collection, _say_notice)
    inherited = tuple(map(Path, criteria.policy))
    for destination in (output.path, save):
        refuse_overwriting(destination, None, *inherited, *policies)
    policy = load_policy(*inherited).then(policy)
    recording = Recording(lambda: snapshot_target(target, collection, _say_notice)[0], first, policy, least)
    _announce(recording)
    with _sampling(recording, sample, target, collection):
        ending = run_command(command)
    if ending.is_interrupted:
        hold_until_exit("reading the hosts, and keeping the record")
    record = recording.finish(ending)
    report = _conclude(record, output, save)
    sys.exit(INTERRUPTED if ending.is_interrupted else report.verdict.exit_status)


def _say_notice(event: Event) -> None:
    if event.kind == "notice":
        progress(event.message)


def _announce(recording: Recording) -> None:
    """A long job should not be the way to learn of a misspelt host."""
    hosts = recording.before.hosts
    unread = [name for name, host in hosts.items() if host.error]
    if unread:
        progress(f"Could not read {hostlist.fold(unread)}: {hosts[unread[0]].error}")
    progress(f"Read {counted(len(hosts) - len(unread), 'host')}; starting the command")


@contextlib.contextmanager
def _sampling(recording: Recording, interval: float | None, target: Target, collection: Collection) -> Iterator[None]:
    if interval is None:
        yield
        return
    with snapshot_reader(target, collection) as read, recording.sampling(interval, read):
        yield


def _conclude(record: JobRecord, output: Output, save: Path | None) -> Report:
    report = Report.of_job(record)
    is_for_a_program = output.format is not TABLE and output.path is None
    try:
        if save:
            save_run(record, save)
            progress(f"Saved the run as {save}")
    finally:
        # A full disk must not cost the results too.
        with contextlib.redirect_stdout(sys.stdout if is_for_a_program else sys.stderr):
            output.show(report)
    return report
