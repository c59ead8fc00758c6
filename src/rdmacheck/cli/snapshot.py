"""`rdmacheck snapshot`, and the collection options that `audit` shares."""

import dataclasses
import functools
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.snapshot import HOST_SECONDS
from rdmacheck.audit import Snapshot, save_snapshot
from rdmacheck.audit.sources.hosts import Collection, Criteria, snapshot_here, snapshot_target
from rdmacheck.cli.options import Command, refuse_overwriting, target_options
from rdmacheck.cli.progress import PlayProgress, progress
from rdmacheck.engine import Target
from rdmacheck.results import Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, split_at_commas

_SELECTOR_HELP = "a name pattern, vf, or driver:, pci:, guid: or netdev: with a pattern. Repeatable."


def device_options(command: Command) -> Command:
    """Add the options that say which devices to read and how long to wait, passed on as `collection`."""

    @click.option("--include", multiple=True, metavar="DEVICES", help=f"Read only these: {_SELECTOR_HELP}")
    @click.option("--exclude", multiple=True, metavar="DEVICES", help="Never read these. As --include.")
    @click.option(
        "--timeout", type=float, metavar="SECONDS", help=f"Each host's deadline.  [default: {HOST_SECONDS:g}]"
    )
    @functools.wraps(command)
    def with_devices(include: tuple[str, ...], exclude: tuple[str, ...], timeout: float | None, **rest: Any) -> Any:
        included, excluded = split_at_commas(",".join(include)), split_at_commas(",".join(exclude))
        return command(collection=Collection(included, excluded, timeout=timeout), **rest)

    return with_devices


pause_option = click.option("--pause-counters", is_flag=True, help="Also read the interfaces' pause and PFC counters.")


def collection_options(command: Command) -> Command:
    """Add the options that say what to read, passed on as `target`, `sysfs_root` and `collection`."""

    @target_options(required=False)
    @click.option("--sysfs-root", type=Path, metavar="DIR", help="Read a copied sysfs tree or an unpacked sosreport.")
    @device_options
    @pause_option
    @functools.wraps(command)
    def with_collection(collection: Collection, pause_counters: bool, **rest: Any) -> Any:
        if rest["target"] and rest["sysfs_root"]:
            raise click.UsageError("Give either hosts (-i or -w) or --sysfs-root, not both.")
        return command(collection=dataclasses.replace(collection, pause_counters=pause_counters), **rest)

    return with_collection


def take_snapshot(target: Target | None, sysfs_root: Path | None, collection: Collection) -> tuple[Snapshot, Criteria]:
    if target:
        return snapshot_target(target, collection, PlayProgress())
    return snapshot_here(collection, sysfs_root), Criteria()


def _time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        time = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("write it like 2030-01-31T02:00:00Z") from None
    return time.replace(tzinfo=UTC) if time and time.tzinfo is None else time


@click.command()
@collection_options
@click.option(
    "-o", "--output", type=Path, required=True, metavar="FILE", help="Gzipped if it ends in .gz; - is standard output."
)
@click.option("--time", callback=_time, metavar="TIME", help="When the tree was copied (ISO 8601; UTC unless it says).")
def snapshot(
    target: Target | None, sysfs_root: Path | None, collection: Collection, output: Path, time: datetime | None
) -> None:
    """Save the counters of an inventory, a node set, a copied tree or this host.

    It only reads, and needs no root. A host or device that cannot be read is saved as such, and the status is then 3.
    """
    if time and not sysfs_root:
        raise click.UsageError("--time is for a copied tree, so it needs --sysfs-root.")
    refuse_overwriting(output, target)
    taken, _ = take_snapshot(target, sysfs_root, collection)
    if time:
        taken.time = time
        for host in taken.hosts.values():
            host.time = time
    save_snapshot(taken, output)
    devices = sum(len(host.devices) for host in taken.hosts.values())
    progress(f"Saved {counted(devices, 'device')} of {counted(len(taken.hosts), 'host')} to {output}")
    unread = [name for name, host in taken.hosts.items() if host.error or any(d.error for d in host.devices.values())]
    if unread:
        progress(f"Could not read all of {hostlist.fold(unread)}; `rdmacheck audit` says why")
        click.get_current_context().exit(Verdict.UNKNOWN.exit_status)
