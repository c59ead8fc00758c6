"""Results as plain lines, for a play's `findings` and a failed assertion."""

from collections.abc import Iterable

from rdmacheck.results import Result
from rdmacheck.support.text import printable


def validation_lines(results: Iterable[Result]) -> list[str]:
    lines = []
    for result in results:
        cause = f" [{result.cause}]" if result.cause else ""
        lines.append(f"{result.verdict.upper()} {result.check}: {result.message}{cause}{result.emulation_note}")
    return list(map(printable, lines))


def audit_lines(results: Iterable[Result]) -> list[str]:
    return [printable(f"{each.verdict.upper()} {each.check} {each.message}{each.emulation_note}") for each in results]
