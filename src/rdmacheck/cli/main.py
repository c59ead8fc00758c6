"""The entry point: finds the subcommand and turns errors into messages and exit statuses."""

import atexit
import errno
import gc
import importlib
import sys

import click
from click.shell_completion import CompletionItem

from rdmacheck.cli.completion import add_completers
from rdmacheck.errors import INTERRUPTED, InputError, RdmacheckError
from rdmacheck.support.interrupts import handle_interrupts
from rdmacheck.support.text import printable

#: Merely asking whether a path is a file or a folder raises these.
_BAD_PATH = (errno.EACCES, errno.ENAMETOOLONG)
#: By job, each with its line in `--help`. A command is the click command of its name in the module of its name.
_JOBS = {
    "Read counters, and send nothing": {
        "account": "Say whether your own job went over RDMA, and lost anything.",
        "audit": "Say which ports are bad or got worse, and which hosts to drain.",
        "counters": "Show any counter on all hosts: values, growth, or live rates.",
        "snapshot": "Save the hosts' counters, for a later audit.",
    },
    "Read an InfiniBand subnet from one host": {
        "sweep": "Save every cable with its counters, for an audit.",
    },
    "Test with known traffic": {
        "validate": "Test the hosts and the network, and name what is at fault.",
        "nightly": "Audit and validate, keep the run, and say what is new or fixed.",
        "traffic": "Send one workload between two hosts, and account for every byte.",
        "predict": "Work out the packets and bytes of a workload, with no hosts.",
    },
    "Understand results": {
        "explain": "Say what a counter or a cause means, and what to try.",
        "compare": "Show what differs between two runs, nights or kernels.",
        "report": "Judge a saved run again, and show it in any format.",
    },
    "Try it with no hardware": {
        "demo": "Start a lab, provision it, validate it and take it down.",
        "lab": "Run a cluster on this machine, and inject faults.",
        "provision": "Give each host a software RDMA device.",
    },
}
_COMMANDS = {name: summary for commands in _JOBS.values() for name, summary in commands.items()}
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _LazyGroup(click.Group):
    """Imports only the command that runs, which keeps start-up, help and completion quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"rdmacheck.cli.{cmd_name}"), cmd_name)
        if ctx.resilient_parsing:
            add_completers(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=_COMMANDS[name]) for name in _COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rdmacheck")
def rdmacheck() -> None:
    """Prove that an RDMA cluster moves the bytes it should and counts them truthfully.

    Exit status: 0 pass or warn, 1 any fail, 2 bad usage or input, 3 unknown with no fail.
    """


def collect_garbage_seldom() -> None:
    """Nearly all that a command makes lives until it ends, so looking for garbage only slows its start and its exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main() -> None:
    collect_garbage_seldom()
    handle_interrupts()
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
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _BAD_PATH and error.filename:
            click.echo(printable(f"rdmacheck: {error.filename}: {error.strerror}"), err=True)
            sys.exit(InputError.exit_status)
        # Python's own status would be 1, which says that the cluster failed.
        sys.excepthook(*sys.exc_info())
        click.echo("rdmacheck: this is a bug in rdmacheck, and says nothing about the cluster", err=True)
        status = RdmacheckError.exit_status
    sys.exit(status)
