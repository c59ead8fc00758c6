"""The entry point: finds the subcommand and turns errors into messages and exit statuses."""

import importlib
import signal
import sys

import click

from rdmacheck.errors import INTERRUPTED, RdmacheckError
from rdmacheck.support.text import printable

#: Each is a click command of that name in the module of that name.
_COMMANDS = ("demo", "lab", "provision", "validate", "traffic", "predict", "snapshot", "audit", "report")


class _LazyGroup(click.Group):
    """Imports only the command that runs, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"rdmacheck.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rdmacheck")
def rdmacheck() -> None:
    """Prove that an RDMA cluster moves the bytes it should and counts them truthfully.

    Exit status: 0 pass or warn, 1 any fail, 2 bad usage or input, 3 unknown with no fail.
    """


def main() -> None:
    # Unwind as on Ctrl-C, so that labs and agents are stopped. An ignored signal (nohup) stays ignored.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    try:
        status = rdmacheck(prog_name="rdmacheck", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        click.echo("rdmacheck: interrupted", err=True)
        status = INTERRUPTED
    except RdmacheckError as error:
        click.echo("rdmacheck: " + "\n".join(map(printable, str(error).splitlines())), err=True)
        status = error.exit_status
    sys.exit(status)
