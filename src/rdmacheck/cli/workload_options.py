"""The options that describe one workload."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click

from rdmacheck.cli.options import Command
from rdmacheck.plan.workload import Operation, PathMtu, Transport, Workload
from rdmacheck.support.inputs import parse_input


def workload_options(*, default_mtu: str, default_ip: str) -> Callable[[Command], Command]:
    """Add the options, and pass them on as `workload`. The defaults here are only words for the help."""

    def choice(kind: Any) -> click.Choice[str]:
        return click.Choice([str(value) for value in get_args(kind)], case_sensitive=False)

    def decorate(command: Command) -> Command:
        @click.option("--transport", type=choice(Transport), default="rc", show_default=True)
        @click.option("--op", type=choice(Operation), default="send", show_default=True)
        @click.option("--size", help="Bytes in a message, such as 64KiB or 1GiB.  [default: 4096; UD: 256]")
        @click.option("--count", type=int, default=1, show_default=True, help="Messages to send.")
        @click.option("--mtu", type=choice(PathMtu), help=f"The path MTU.  [default: {default_mtu}]")
        @click.option("--ip", type=click.Choice(["4", "6"]), help=f"The IP version.  [default: {default_ip}]")
        @functools.wraps(command)
        def with_workload(**options: Any) -> Any:
            given = {name: options.pop(name) for name in Workload.model_fields}
            workload = parse_input(Workload, {name: v for name, v in given.items() if v is not None}, "workload")
            return command(workload=workload, **options)

        return with_workload

    return decorate
