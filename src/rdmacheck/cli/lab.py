"""`rdmacheck lab`: a private cluster on this machine."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from rdmacheck.cli.options import Command, format_option
from rdmacheck.cli.output import print_json, progress
from rdmacheck.errors import RdmacheckError
from rdmacheck.lab import api
from rdmacheck.lab.faults import FAULTS
from rdmacheck.lab.spec import ACCELERATORS, BACKENDS, EMULATOR_PROFILES, KERNEL_PROFILE, MAX_NODES
from rdmacheck.support.text import counted, printable

_NOT_RUNNING = 3
_ABSENT: dict[str, Any] = {"format": 1, "state": "absent", "nodes": [], "faults": [], "kernel_complaints": {}}

_directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=api.DEFAULT_DIRECTORY,
    show_default=True,
    help="The lab's directory.",
)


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
            type=click.Choice([*EMULATOR_PROFILES, KERNEL_PROFILE], case_sensitive=False),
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
            help="How many nodes.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def lab() -> None:
    """Run a private cluster on this machine, and break it on purpose."""


@lab.command()
@_directory_option
@lab_options
@click.option("--mtu", default=api.LabSpec.mtu, show_default=True, help="The data network's MTU.")
@click.option("--emulated-nodes", default=0, metavar="N", help="VMs: add N namespace nodes on the same networks.")
def up(**wishes: Any) -> None:
    """Start a lab, and write DIR/inventory.yml and DIR/ssh_config."""
    started = api.up(api.LabSpec(**wishes), progress)
    inventory = printable(shlex.quote(str(wishes["directory"] / started.inventory.name)))
    click.echo(f"The lab is up, with {counted(len(started.nodes), 'node')}. To give them devices and check them:")
    click.echo(f"  rdmacheck provision -i {inventory}\n  rdmacheck validate -i {inventory}")


@lab.command()
@_directory_option
def down(directory: Path) -> None:
    """Stop a lab, or clear up after one that crashed. Logs stay."""
    found = api.Lab.find(directory)
    if found:
        complaints = found.kernel_complaints()
        found.down()
        _print_complaints(complaints)
    click.echo("The lab is down." if found else f"There is no lab in {printable(str(directory))}.")


@lab.command()
@_directory_option
@format_option("text", "json")
def status(directory: Path, output_format: str) -> None:
    """Show the nodes and the active faults. Exits with 3 if no lab is running."""
    found = api.Lab.find(directory)
    report = _report(found) if found else _ABSENT
    if output_format == "json":
        print_json(report)
    elif report["state"] == "running":
        _print_nodes(report)
    elif found:
        click.echo("The lab has crashed. `rdmacheck lab down` clears it away; `rdmacheck lab up` starts it again.")
    else:
        click.echo(f"There is no lab in {printable(str(directory))}.")
    if output_format == "text":
        _print_complaints(report["kernel_complaints"])
    if report["state"] != "running":
        sys.exit(_NOT_RUNNING)


def _report(found: api.Lab) -> dict[str, Any]:
    nodes = [
        {
            "name": node.name,
            "backend": node.backend,
            "profile": node.profile,
            "reachable": found.answers(node.name),
            "management_address": node.management_address,
            "data_addresses": [node.data_address, node.data_address6],
        }
        for node in map(found.node, found.nodes)
    ]
    running = found.running()
    return {
        "format": 1,
        "state": "running" if running else "crashed",
        "backend": found.spec.backend,
        "mtu": found.spec.mtu,
        "inventory": str(found.inventory),
        "ssh_config": str(found.ssh_config),
        "nodes": nodes,
        "faults": [{"name": name, "node": node} for name, node in found.faults() if running],
        "kernel_complaints": found.kernel_complaints(),
    }


def _print_complaints(complaints: dict[str, list[str]]) -> None:
    for node, lines in complaints.items():
        for line in lines:
            click.echo(f"{node}'s kernel: {printable(line)}")


def _print_nodes(report: dict[str, Any]) -> None:
    rows = [["NODE", "STATE", "BACKEND", "PROFILE", "MANAGEMENT", "DATA", "FAULTS"]]
    for node in report["nodes"]:
        active = [fault["name"] for fault in report["faults"] if fault["node"] == node["name"]]
        state = "up" if node["reachable"] else "unreachable"
        addresses = [node["management_address"], " ".join(node["data_addresses"])]
        rows.append([node["name"], state, node["backend"], node["profile"], *addresses, ", ".join(active) or "-"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@lab.command(context_settings={"ignore_unknown_options": True})
@_directory_option
@click.option("--node", metavar="NODE", help="The node, in place of the first argument.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="NODE [-- COMMAND...]")
def ssh(directory: Path, node: str | None, words: tuple[str, ...]) -> None:
    """Log in to a node, or run a command there. As with ssh, the node's shell reads the command."""
    if node is None:
        if not words:
            raise click.UsageError("Name a node, as in: rdmacheck lab ssh node1")
        node, words = words[0], words[1:]
    found = api.Lab.open(directory)
    command = [*found.ssh_command(node), *words]
    if ("host-down", node) in found.faults():
        raise RdmacheckError(f"{node} has the fault host-down; `rdmacheck lab heal` brings it back")
    os.execv(command[0], command)


@lab.command(epilog="\b\n" + "\n".join(f"{name:<21}{fault.effect}" for name, fault in FAULTS.items()))
@click.argument("name")
@_directory_option
@click.option("--node", required=True, metavar="NODE", help="The node to break.")
def fault(name: str, directory: Path, node: str) -> None:
    """Break a node until `lab heal`. Those from counter-skew on need an emulated device."""
    api.Lab.open(directory).fault(name, node)
    click.echo(f"{name} on {node}: {FAULTS[name].effect}.")


@lab.command()
@_directory_option
def heal(directory: Path) -> None:
    """Undo every fault."""
    healed = [f"{name} on {node}" for name, node in api.Lab.open(directory).heal()]
    click.echo(f"Healed {', '.join(healed)}." if healed else "No fault was active.")
