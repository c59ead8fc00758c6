"""What the shell offers for values that click cannot complete by itself."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, str], list[CompletionItem]]


def _files(_context: click.Context, begun: str) -> list[CompletionItem]:
    return [CompletionItem(begun, type="file")]


def beginning_with(begun: str, names: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(name) for name in names if name.startswith(begun)]


def _counters(_context: click.Context, begun: str) -> list[CompletionItem]:
    # Imported here because every command loads this module.
    from rdmacheck.reports.explain.answers import names
    from rdmacheck.results import Cause

    causes = set(Cause)
    return beginning_with(begun, (name for name in names() if name not in causes))


#: By an option's flag, after its command's name where it is that command's alone.
_COMPLETERS = {
    "--inventory": _files,
    "--kernel": _files,
    "counters --name": _counters,
}


def add_completers(command: click.Command) -> None:
    """To the command and its subcommands. Every value that is read as a path completes to a file's name."""
    for parameter in command.params:
        if completer := _completer_of(command, parameter):
            parameter.shell_complete = completer  # type: ignore[method-assign, assignment]
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_completers(subcommand)


def _completer_of(command: click.Command, parameter: click.Parameter) -> Completer | None:
    for name in parameter.opts:
        if completer := _COMPLETERS.get(f"{command.name} {name}") or _COMPLETERS.get(name):
            return completer
    return _files if getattr(parameter.type, "func", None) is Path else None
