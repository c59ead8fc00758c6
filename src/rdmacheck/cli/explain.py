"""`rdmacheck explain`."""

import shutil

import click
import msgspec

from rdmacheck.cli.options import format_option
from rdmacheck.cli.output import print_json
from rdmacheck.reports.explain import answers, text

_WIDEST = 100


def _complete(_context: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
    return [name for name in answers.names() if name.lower().startswith(begun.lower())]


@click.command()
@click.argument("words", metavar="[COUNTER|CAUSE]", nargs=-1, shell_complete=_complete)
@format_option("table", "json")
def explain(words: tuple[str, ...], output_format: str) -> None:
    """Say what a counter or a finding's cause means, and what to try.

    A counter's answer also gives the drivers that have it and its default limit. Letter case does not matter, and
    perfquery's names are known. With no name, all names are listed.
    """
    # Some counters have spaces in their names.
    found = answers.about(" ".join(words)) if words else answers.everything()
    if output_format == "json":
        print_json(msgspec.to_builtins(found))
        return
    columns = min(shutil.get_terminal_size().columns, _WIDEST)
    click.echo(text.describe(found, columns) if words else text.list_names(found, columns))
