"""`rdmacheck lab background` and `rdmacheck lab capture`: put traffic on a lab's wires, and see what is on them."""

from pathlib import Path

import click

from rdmacheck.cli.lab_options import complete_nodes, directory_option, link_option, rail_option
from rdmacheck.cli.progress import progress
from rdmacheck.lab import api
from rdmacheck.lab import background as background_limits
from rdmacheck.lab import capture as capture_limits
from rdmacheck.support.text import counted, printable


@click.group()
def background() -> None:
    """Keep RoCE traffic running on every port, as other people's jobs do."""


@background.command()
@directory_option
@click.option(
    "--rate", default=background_limits.DEFAULT_RATE, show_default=True, help="Bytes a second from each port."
)
@click.option("--seconds", default=background_limits.DEFAULT_SECONDS, show_default=True, help="Stop after this long.")
def start(directory: Path, rate: int, seconds: int) -> None:
    """Start the traffic, or change its rate. The lab must be provisioned."""
    api.Lab.open(directory).start_background(rate, seconds)
    click.echo(f"Each port writes up to {rate:,} bytes a second, for {seconds:,} s or until `lab background stop`.")


@background.command()
@directory_option
def stop(directory: Path) -> None:
    """Stop the traffic, and return once it has ended."""
    api.Lab.open(directory).stop_background()
    click.echo("No background traffic is running.")


@click.command()
@directory_option
@click.option("--node", metavar="NODE", shell_complete=complete_nodes, help="The node whose port to listen on.")
@rail_option
@link_option
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The pcap file.")
@click.option("--count", default=capture_limits.DEFAULT_COUNT, show_default=True, help="Stop after this many frames.")
@click.option("--seconds", default=capture_limits.DEFAULT_SECONDS, show_default=True, help="Stop after this long.")
def capture(
    directory: Path, node: str | None, rail: int | None, link: str | None, output: Path, count: int, seconds: float
) -> None:
    """Write the frames on a node's port or on a link to a pcap file, until either limit or Ctrl-C."""
    with api.Lab.open(directory).capture(output, node, rail=rail, link=link, count=count, seconds=seconds) as running:
        progress(f"Listening for {counted(count, 'frame')} or {seconds:g} s")
        running.wait()
    click.echo(f"Wrote {counted(running.frames, 'frame')} to {printable(str(output))}.")
    if running.missed:
        click.echo(f"{counted(running.missed, 'frame')} came too fast to be written.")
