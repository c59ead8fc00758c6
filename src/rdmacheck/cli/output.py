"""What the commands print: results in the format asked for, and progress on standard error."""

import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import click

from rdmacheck.cli.options import Command
from rdmacheck.cli.progress import progress
from rdmacheck.reports.formats import FORMATS, Format
from rdmacheck.reports.report import Report
from rdmacheck.support.files import require_writable, write_pieces

TABLE = FORMATS["table"]
_BY_SUFFIX = {suffix: each for each in FORMATS.values() for suffix in each.suffixes}


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


@dataclass(frozen=True)
class Output:
    format: Format
    #: None for standard output.
    path: Path | None
    verbose: bool

    def write(self, report: Report) -> None:
        report.verbose = self.verbose
        if self.path:
            write_pieces(self.path, self.format.pieces(report))
        elif self.format is TABLE:
            _show_table(report)
        else:
            # XML and HTML declare UTF-8, whatever the terminal's encoding.
            for piece in self.format.pieces(report):
                click.echo(piece.encode(errors="backslashreplace"), nl=False)
        for caveat in self.format.caveats(report):
            progress(caveat)

    def show(self, report: Report) -> None:
        """Where the results go to a file, the terminal gets the table, even if the file cannot be written."""
        try:
            self.write(report)
        finally:
            if self.path:
                _show_table(report)

    def conclude(self, report: Report) -> NoReturn:
        self.show(report)
        sys.exit(report.verdict.exit_status)


def _show_table(report: Report) -> None:
    # Imported here because JSON output, which scripts wait for, has no use for it.
    from rdmacheck.reports.formats.table import show

    show(report)


def _choose_format(name: str | None, path: Path | None) -> Format:
    if name or path is None:
        return FORMATS[name or TABLE.name]
    if path.suffix.lower() not in _BY_SUFFIX:
        raise click.UsageError(f"Give --format, or end the output's name with one of {', '.join(_BY_SUFFIX)}.")
    return _BY_SUFFIX[path.suffix.lower()]


def output_options(command: Command) -> Command:
    """Add `--format`, `--output` and `--verbose`, passed on as `output`."""

    @click.option(
        "--format",
        "name",
        type=click.Choice(list(FORMATS), case_sensitive=False),
        help="By default what the output's name ends with, or else table.",
    )
    @click.option("-o", "--output", "path", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
    @click.option("-v", "--verbose", is_flag=True, help="Show every result and its arithmetic.")
    @functools.wraps(command)
    def with_output(name: str | None, path: Path | None, verbose: bool, **rest: Any) -> Any:
        path = None if path == Path("-") else path
        if path and path.suffix.lower() == ".gz":
            raise click.UsageError("--output is never compressed; give it a name that does not end in .gz.")
        if path:
            require_writable(path)
        return command(output=Output(_choose_format(name, path), path, verbose), **rest)

    return with_output
