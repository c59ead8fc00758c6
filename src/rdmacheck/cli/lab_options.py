"""Options that the lab's commands share."""

from pathlib import Path

import click
from click.shell_completion import CompletionItem

from rdmacheck.cli.completion import beginning_with
from rdmacheck.cli.options import Command
from rdmacheck.errors import RdmacheckError
from rdmacheck.lab import api
from rdmacheck.lab.spec import ACCELERATORS, BACKENDS, EMULATOR_PROFILES, GUEST_PROFILES, MAX_NODES
from rdmacheck.lab.topology import MAX_LEAVES, MAX_RAILS, MAX_SPINES

directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=api.DEFAULT_DIRECTORY,
    show_default=True,
    help="The lab's directory.",
)
rail_option = click.option("--rail", type=int, metavar="K", help="With --node: its port on this rail.  [default: 0]")
link_option = click.option("--link", metavar="SWITCH,SWITCH", help="The cable between a leaf and a spine.")


def complete_nodes(context: click.Context, _parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    try:
        return beginning_with(begun, api.Lab.open(context.params.get("directory") or api.DEFAULT_DIRECTORY).nodes)
    except (RdmacheckError, OSError):
        return []


def lab_options(command: Command) -> Command:
    """Add the options that describe a lab. Each is passed on under the name that `LabSpec` gives it."""
    options = [
        click.option(
            "--backend",
            type=click.Choice(BACKENDS, case_sensitive=False),
            default=api.LabSpec.backend,
            show_default=True,
            help="What a node is.",
        ),
        click.option(
            "--profile",
            type=click.Choice([*EMULATOR_PROFILES, *GUEST_PROFILES], case_sensitive=False),
            help=f"The device that provisioning gives each node.  [default: {EMULATOR_PROFILES[0]}; on VMs, kernel]",
        ),
        click.option(
            "--kernel", metavar="VERSION|PATH", help="VMs: a Debian kernel series, a package or a build tree."
        ),
        click.option(
            "--accel",
            type=click.Choice(ACCELERATORS, case_sensitive=False),
            help="VMs: tcg forces software emulation.  [default: kvm where usable]",
        ),
        click.option(
            "--nodes",
            type=click.IntRange(1, MAX_NODES),
            default=api.LabSpec.nodes,
            show_default=True,
            help="How many nodes. With ibsim, the simulated hosts: by default 8.",
        ),
        click.option(
            "--topology",
            "cabling",
            type=click.Path(dir_okay=False),
            help="ibsim: simulate the subnet in this `ibnetdiscover` file.  [default: a fat tree]",
        ),
        click.option(
            "--rails",
            type=click.IntRange(1, MAX_RAILS),
            default=api.LabSpec.rails,
            show_default=True,
            help="The ports of each node, each on a network of its own.",
        ),
        click.option(
            "--leaves",
            type=click.IntRange(0, MAX_LEAVES),
            default=api.LabSpec.leaves,
            help="With --spines: route each rail through this many leaves.",
        ),
        click.option(
            "--spines",
            type=click.IntRange(0, MAX_SPINES),
            default=api.LabSpec.spines,
            help="With --leaves: the routers that every leaf is cabled to.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
