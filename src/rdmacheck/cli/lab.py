"""`rdmacheck lab`: a private cluster on this machine."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from rdmacheck.cli import lab_subnet
from rdmacheck.cli.completion import beginning_with
from rdmacheck.cli.lab_options import complete_nodes, directory_option, lab_options, link_option, rail_option
from rdmacheck.cli.lab_status import print_complaints, status
from rdmacheck.cli.lab_traffic import background, capture
from rdmacheck.cli.progress import progress
from rdmacheck.errors import RdmacheckError
from rdmacheck.lab import api
from rdmacheck.lab.faults import FAULTS, fault_on
from rdmacheck.lab.ibsim.faults import SUBNET_FAULTS
from rdmacheck.support.text import counted, printable

__all__ = ["lab", "lab_options"]


@click.group(commands=[status, background, capture])
def lab() -> None:
    """Run a private cluster on this machine, and break it on purpose."""


@lab.command()
@directory_option
@lab_options
@click.option("--mtu", default=api.LabSpec.mtu, show_default=True, help="The data network's MTU.")
@click.option("--emulated-nodes", default=0, metavar="N", help="VMs: add N namespace nodes on the same networks.")
@click.option("--slurm", is_flag=True, help="Namespace nodes: run Slurm on them, for `lab slurm`.")
def up(**wishes: Any) -> None:
    """Start a lab, and write DIR/inventory.yml and DIR/ssh_config."""
    started = api.up(lab_subnet.spec_of(wishes), progress)
    inventory = printable(shlex.quote(str(wishes["directory"] / started.inventory.name)))
    if started.subnet:
        click.echo(f"The lab is up, with {lab_subnet.describe(started.subnet)}. To check it:")
        click.echo(f"  rdmacheck sweep -i {inventory} -o sweep.json.gz\n  rdmacheck audit sweep.json.gz")
        return
    click.echo(f"The lab is up, with {counted(len(started.nodes), 'node')}. To give them devices and check them:")
    click.echo(f"  rdmacheck provision -i {inventory}\n  rdmacheck validate -i {inventory}")
    if started.spec.slurm:
        directory = printable(shlex.quote(str(wishes["directory"])))
        click.echo(f"To use its Slurm:\n  rdmacheck lab slurm --dir {directory} -- sinfo")


@lab.command()
@directory_option
def down(directory: Path) -> None:
    """Stop a lab, or clear up after one that crashed. Logs stay."""
    found = api.Lab.find(directory)
    if found:
        complaints = found.kernel_complaints()
        found.down()
        print_complaints(complaints)
    click.echo("The lab is down." if found else f"There is no lab in {printable(str(directory))}.")


@lab.command(context_settings={"ignore_unknown_options": True})
@directory_option
@click.option("--node", metavar="NODE", shell_complete=complete_nodes, help="The node, in place of the first argument.")
@click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="NODE [-- COMMAND...]", shell_complete=complete_nodes
)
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


@lab.command(context_settings={"allow_interspersed_args": False})
@directory_option
@click.option("--user", metavar="NAME", help="For root: run it as this user.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
def slurm(directory: Path, user: str | None, words: tuple[str, ...]) -> None:
    """Run a command or a shell as on the login node of a lab's Slurm, with this machine's files."""
    command = api.Lab.open(directory).head_command(words or [os.environ.get("SHELL", "/bin/sh")], user)
    os.execv(command[0], command)


_FAULTS_HELP = "\b\n" + "\n".join(f"{name:<21}{fault.effect}" for name, fault in FAULTS.items())


@lab.command(epilog=f"{_FAULTS_HELP}\n\n{lab_subnet.FAULTS_HELP}")
@click.argument(
    "name", shell_complete=lambda _context, _parameter, begun: beginning_with(begun, {**FAULTS, **SUBNET_FAULTS})
)
@directory_option
@click.option("--node", metavar="NODE", shell_complete=complete_nodes, help="The node to break.")
@rail_option
@click.option("--switch", metavar="SWITCH", help="The leaf or spine to break.")
@link_option
def fault(name: str, directory: Path, node: str | None, rail: int | None, switch: str | None, link: str | None) -> None:
    """Break a node, a switch or a link until `lab heal`.

    A switch or a link can have loss, blocked-port, mtu-mismatch and link-down. Those from device-missing on need an
    emulated device.
    """
    found = api.Lab.open(directory)
    if found.subnet and found.running():
        click.echo(lab_subnet.describe_fault(found.subnet.fault(name, node, rail=rail, switch=switch, link=link)))
        return
    _, target = found.fault(name, node, rail=rail, switch=switch, link=link)
    click.echo(f"{name} on {target.name}: {fault_on(name, target).effect}.")


@lab.command()
@directory_option
def heal(directory: Path) -> None:
    """Undo every fault."""
    healed = [f"{name} on {where}" for name, where in api.Lab.open(directory).heal()]
    click.echo(printable(f"Healed {', '.join(healed)}.") if healed else "No fault was active.")
