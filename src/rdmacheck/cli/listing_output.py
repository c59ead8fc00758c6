"""Print listings of counters: one, or a watch's round after round."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rdmacheck.audit.listing import Listing
from rdmacheck.reports.listing.data import as_csv, as_json, as_json_line
from rdmacheck.reports.listing.notices import notices
from rdmacheck.reports.listing.table import as_table
from rdmacheck.support.files import write_pieces
from rdmacheck.support.terminal import screen_width
from rdmacheck.support.text import printable

FORMATS = ("table", "csv", "json")
_BY_SUFFIX = {".txt": "table", ".csv": "csv", ".json": "json"}


def choose_format(name: str | None, path: Path | None) -> str:
    if name or path is None:
        return name or "table"
    if path.suffix.lower() not in _BY_SUFFIX:
        raise click.UsageError(f"Give --format, or end the output's name with one of {', '.join(_BY_SUFFIX)}.")
    return _BY_SUFFIX[path.suffix.lower()]


def show(listing: Listing, format_name: str, path: Path | None) -> None:
    pieces: Iterable[str]
    if format_name == "table":
        pieces = [as_table(listing, screen_width())]
    else:
        pieces = as_csv(listing) if format_name == "csv" else as_json(listing)
    if path:
        write_pieces(path, pieces)
    else:
        for piece in pieces:
            click.echo(piece, nl=False)
    if path or format_name != "table":
        _warn(listing)


def show_rounds(listings: Iterable[Listing], format_name: str) -> bool:
    """Returns whether every round was complete."""
    is_live = format_name == "table" and sys.stdout.isatty() and not Console().is_dumb_terminal
    shown = _redrawn(listings) if is_live else _appended(listings, format_name)
    incomplete_rounds = sum(not listing.is_complete for listing in shown)
    return not incomplete_rounds


def _redrawn(listings: Iterable[Listing]) -> Iterator[Listing]:
    """What does not fit the screen is cut off at the bottom, so hosts that could not be read come first."""
    with Live(auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        for listing in listings:
            table = as_table(listing, screen_width(), notices_first=True)
            live.update(Text(f"{_clock(listing)}\n{table.rstrip()}", overflow="fold"), refresh=True)
            yield listing


def _appended(listings: Iterable[Listing], format_name: str) -> Iterator[Listing]:
    for number, listing in enumerate(listings):
        if format_name == "table":
            click.echo(f"{_clock(listing)}\n{as_table(listing, screen_width())}")
        else:
            is_csv = format_name == "csv"
            click.echo("".join(as_csv(listing, header=number == 0)) if is_csv else as_json_line(listing), nl=False)
            _warn(listing)
        yield listing


def _clock(listing: Listing) -> str:
    return f"{listing.time.astimezone():%Y-%m-%d %H:%M:%S}" if listing.time else ""


def _warn(listing: Listing) -> None:
    for notice in notices(listing):
        click.echo(f"rdmacheck: {printable(notice)}", err=True)
