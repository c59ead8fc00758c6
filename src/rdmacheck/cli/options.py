"""Options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rdmacheck.engine import Target
from rdmacheck.engine.reach import FLEETS
from rdmacheck.engine.slurm import environment as slurm
from rdmacheck.engine.target import DEFAULT_FORKS
from rdmacheck.support.files import is_same_file

Command = Callable[..., Any]


_INVENTORY_OPTIONS = (
    click.option(
        "-i",
        "--inventory",
        "inventories",
        multiple=True,
        metavar="INVENTORY",
        help="An Ansible inventory, or hosts with commas.",
    ),
    click.option("-l", "--limit", metavar="PATTERN", help="Only the hosts that match: as in Ansible, or a range."),
    click.option(
        "-f", "--forks", type=click.IntRange(min=1), help=f"Hosts to talk to at once.  [default: {DEFAULT_FORKS}]"
    ),
    click.option("-e", "--extra-vars", multiple=True, metavar="VARS", help="Variables, as in Ansible."),
)
_NODE_SET_OPTIONS = (
    click.option(
        "-w",
        "--nodes",
        "node_sets",
        multiple=True,
        metavar="NODESET",
        help="Hosts with no inventory, as for clush: gpu[01-16], @group, or ^FILE.",
    ),
    click.option(
        "--via",
        type=click.Choice(list(FLEETS), case_sensitive=False),
        help="How to reach -w. In a Slurm job, `slurm` with no -w means the job's nodes.  [default: ssh]",
    ),
    click.option("--hostfile", "host_files", multiple=True, type=Path, metavar="FILE", help="As -w, from a file."),
    click.option("-x", "excluded_nodes", multiple=True, metavar="NODESET", help="Leave these out of -w."),
    click.option(
        "--ssh-config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="With -w, use this in place of ~/.ssh/config.",
    ),
    click.option("--sudo", is_flag=True, help="With -w, become root on the hosts. Reading counters never needs it."),
)


def target_options(
    *, required: bool = True, node_sets: bool = True, own_job: bool = False
) -> Callable[[Command], Command]:
    """Add the options that choose hosts, and pass them on as `target`: a `Target`, or None if none is given.

    With `own_job`, no target inside a Slurm job means that job's nodes.
    """
    ways = "an inventory (-i) or a node set (-w)" if node_sets else "an inventory (-i)"

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_target(
            inventories: tuple[str, ...], limit: str | None, forks: int | None, extra_vars: tuple[str, ...], **rest: Any
        ) -> Any:
            target = Target(inventories, limit, forks, extra_vars)
            if node_sets:
                is_named = inventories or rest["node_sets"] or rest["host_files"] or rest["via"]
                if own_job and not is_named and slurm.own_job():
                    rest["via"] = "slurm"
                names = ("node_sets", "host_files", "excluded_nodes", "ssh_config", "sudo", "via")
                target = _with_nodes(target, *map(rest.pop, names))
            if target.inventories or target.nodes:
                return command(target=target, **rest)
            if required:
                raise click.UsageError(f"Give {ways}.")
            if limit or forks or extra_vars:
                raise click.UsageError(f"--limit, --forks and --extra-vars need {ways}.")
            return command(target=None, **rest)

        decorated: Command = with_target
        for option in reversed((*_NODE_SET_OPTIONS, *_INVENTORY_OPTIONS) if node_sets else _INVENTORY_OPTIONS):
            decorated = option(decorated)
        return decorated

    return decorate


def _with_nodes(
    target: Target,
    node_sets: tuple[str, ...],
    host_files: tuple[Path, ...],
    excluded: tuple[str, ...],
    ssh_config: Path | None,
    sudo: bool,
    via: str | None,
) -> Target:
    if via and target.inventories:
        raise click.UsageError("--via is for a node set (-w). An inventory says itself how its hosts are reached.")
    if via == "slurm":
        if ssh_config or sudo:
            raise click.UsageError("--ssh-config and --sudo are for ssh. Slurm runs rdmacheck as the user who asks it.")
        if not node_sets and not host_files:
            node_sets = _nodes_of_own_job()
    if not node_sets and not host_files:
        if excluded or ssh_config or sudo or via:
            raise click.UsageError("-x, --via ssh, --ssh-config and --sudo need a node set (-w).")
        return target
    if target.inventories:
        raise click.UsageError("Give an inventory (-i) or a node set (-w), not both. --limit narrows an inventory.")
    # Imported here, so that an audit of this host does not wait for ClusterShell to load.
    from rdmacheck.engine.clustershell.nodeset import select

    host_files += tuple(Path(each[1:]).expanduser() for each in node_sets if each.startswith("^"))
    nodes = select([each for each in node_sets if not each.startswith("^")], host_files, excluded)
    return dataclasses.replace(
        target, nodes=nodes, ssh_config=ssh_config, sudo=sudo, host_files=host_files, via=via or target.via
    )


def _nodes_of_own_job() -> tuple[str, ...]:
    if not slurm.own_job():
        raise click.UsageError("--via slurm needs a node set (-w), except inside a Slurm job.")
    if not slurm.own_node_sets():
        raise click.UsageError(f"SLURM_JOB_NODELIST does not name the nodes of job {slurm.own_job():.20}; give -w.")
    return tuple(slurm.own_node_sets())


def refuse_overwriting(output: Path | None, target: Target | None, *others: Path | None) -> None:
    inputs = [*(target.files if target else ()), *others]
    if any(is_same_file(output, path) for path in inputs):
        raise click.UsageError(f"Writing to {output} would overwrite another file of this command.")


def format_option(*formats: str) -> Callable[[Command], Command]:
    """Add `--format`, passed on as `output_format`. The first is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats, case_sensitive=False),
        default=formats[0],
        show_default=True,
        help="What to print on standard output.",
    )
