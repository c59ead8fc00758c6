"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rdmacheck.engine import Target
from rdmacheck.engine.ansible.playbook import DEFAULT_FORKS
from rdmacheck.support.files import is_same_file

Command = Callable[..., Any]


def target_options(*, required: bool = True) -> Callable[[Command], Command]:
    """Add Ansible's host options, and pass them on as `target`: a `Target`, or None without `-i`."""

    def decorate(command: Command) -> Command:
        @click.option(
            "-i",
            "--inventory",
            "inventories",
            multiple=True,
            required=required,
            metavar="INVENTORY",
            help="An Ansible inventory, or hosts with commas.",
        )
        @click.option("-l", "--limit", metavar="PATTERN", help="Only the hosts that match, as in Ansible.")
        @click.option(
            "-f", "--forks", type=click.IntRange(min=1), help=f"Hosts to talk to at once.  [default: {DEFAULT_FORKS}]"
        )
        @click.option("-e", "--extra-vars", multiple=True, metavar="VARS", help="Variables, as in Ansible.")
        @functools.wraps(command)
        def with_target(
            inventories: tuple[str, ...], limit: str | None, forks: int | None, extra_vars: tuple[str, ...], **rest: Any
        ) -> Any:
            if not inventories and (limit or forks or extra_vars):
                raise click.UsageError("--limit, --forks and --extra-vars need an inventory (-i).")
            return command(target=Target(inventories, limit, forks, extra_vars) if inventories else None, **rest)

        return with_target

    return decorate


def refuse_overwriting(output: Path | None, target: Target | None, *others: Path | None) -> None:
    inputs = [*map(Path, target.inventories if target else ()), *others]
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
