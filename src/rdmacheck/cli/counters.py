"""`rdmacheck counters`: show counters, their growth and their rates."""

import dataclasses
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from rdmacheck.audit import Snapshot, load_snapshot
from rdmacheck.audit.listing import Listing, list_counters
from rdmacheck.audit.listing.names import is_in_catalogue
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.hosts import Collection, snapshot_reader
from rdmacheck.cli.listing_output import FORMATS, choose_format, show, show_rounds
from rdmacheck.cli.options import refuse_overwriting
from rdmacheck.cli.progress import PlayProgress, progress
from rdmacheck.cli.snapshot import collection_options, take_snapshot
from rdmacheck.engine import Target
from rdmacheck.errors import InputError
from rdmacheck.reports.listing.notices import unmatched
from rdmacheck.results import Verdict
from rdmacheck.support.files import require_writable

_WATCH_SECONDS = 2.0
#: Each round waits for its slowest host, so a watch gives one up sooner than an audit does.
_WATCH_TIMEOUT = 10.0


@dataclass(frozen=True)
class _Question:
    patterns: list[str]
    top: int | None

    def answer(self, snapshot: Snapshot, baseline: Snapshot | None) -> Listing:
        listing = list_counters(snapshot, baseline, self.patterns)
        return listing.top(self.top) if self.top else listing

    def refuse_slips(self, listing: Listing) -> None:
        """A name that neither the hosts nor any driver in the catalogue has is a mistake in the command."""
        if listing.has_devices and not listing.unread and not all(map(is_in_catalogue, listing.unmatched)):
            raise InputError("\n".join(unmatched(listing)))


def _finite(_context: click.Context, _parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and math.isnan(seconds):
        raise click.BadParameter("it must be a number of seconds")
    return seconds


@click.command()
@click.argument("saved", metavar="[SNAPSHOT]", type=Path, required=False)
@click.option(
    "-n",
    "--name",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="A counter, or a pattern such as '*err*'. tx_bytes, rx_bytes, tx_packets and rx_packets work on any driver.",
)
@click.option("--since", type=Path, metavar="SNAPSHOT", help="Show growth since this snapshot.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86400),
    callback=_finite,
    metavar="SECONDS",
    help="Read twice, this far apart, and show growth and rates.",
)
@click.option("--watch", is_flag=True, help=f"Show rates every --interval, or {_WATCH_SECONDS:g} s, until Ctrl-C.")
@click.option("--rounds", type=click.IntRange(1, 10**9), metavar="N", help="End --watch after this many.")
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Only the largest values, or growths.")
@collection_options
@click.option(
    "--format",
    "format_name",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="By default what the output's name ends with, or else table.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
def counters(
    saved: Path | None,
    patterns: tuple[str, ...],
    since: Path | None,
    interval: float | None,
    watch: bool,
    rounds: int | None,
    top: int | None,
    target: Target | None,
    sysfs_root: Path | None,
    collection: Collection,
    format_name: str | None,
    output: Path | None,
) -> None:
    """Show counters by name: their values, their growth or their rates.

    It reads the hosts of -w or -i, a saved SNAPSHOT or pasted output, a copied tree, or else this host. It judges
    nothing and needs no root. The status is 3 if a host or device could not be read, and otherwise 0.
    """
    output = None if output == Path("-") else output
    if saved and saved.is_dir() and not (target or sysfs_root):
        saved, sysfs_root = None, saved
    if saved and (target or sysfs_root or collection != Collection() or interval or watch):
        raise click.UsageError("A saved SNAPSHOT cannot go with options that read hosts. --since compares two.")
    if since and (interval or watch):
        raise click.UsageError("Give either --since, or --interval or --watch.")
    if rounds and not watch:
        raise click.UsageError("--rounds needs --watch.")
    if output and watch:
        raise click.UsageError("--watch prints each round as it comes; redirect standard output in place of -o.")
    if output:
        require_writable(output)
    refuse_overwriting(output, target, saved, since)
    format_name = choose_format(format_name, output)
    question = _Question(list(patterns), top)
    collection = dataclasses.replace(collection, pause_counters=True)

    if watch:
        collection = dataclasses.replace(collection, timeout=collection.timeout or _WATCH_TIMEOUT)
        with snapshot_reader(target, collection, sysfs_root, PlayProgress()) as read:
            listings = itertools.islice(_rounds(read, question, interval or _WATCH_SECONDS), rounds)
            _exit(is_complete=show_rounds(listings, format_name))
    if interval:
        with snapshot_reader(target, collection, sysfs_root, PlayProgress()) as read:
            listing = next(_rounds(read, question, interval))
    else:
        baseline = load_snapshot(since, read_only=True) if since else None
        snapshot = load_snapshot(saved, read_only=True) if saved else take_snapshot(target, sysfs_root, collection)[0]
        listing = question.answer(snapshot, baseline)
        question.refuse_slips(listing)
    show(listing, format_name, output)
    _exit(is_complete=listing.is_complete)


def _rounds(read: Callable[[], Snapshot], question: _Question, interval: float) -> Iterator[Listing]:
    """Each round's growth since the one before, without end."""
    progress(f"Reading the counters, and again after {interval:g} s")
    baseline = read()
    question.refuse_slips(question.answer(baseline, None))
    due = time.monotonic() + interval
    while True:
        time.sleep(max(0.0, due - time.monotonic()))
        due = time.monotonic() + interval
        snapshot = read()
        yield question.answer(snapshot, baseline)
        # A host that missed this round is next held against its last good reading.
        baseline = replacing(baseline, snapshot)


def _exit(*, is_complete: bool) -> NoReturn:
    sys.exit(0 if is_complete else Verdict.UNKNOWN.exit_status)
