"""Results as plain lines, for a play's `findings` and a failed assertion."""

from collections.abc import Iterable

from rdmacheck.results import Result
from rdmacheck.support.text import printable


def result_lines(results: Iterable[Result]) -> list[str]:
    """One each: the verdict, the check, the message and its labels."""
    return [printable(f"{each.verdict.upper()} {each.check} {each.message}{labels(each)}") for each in results]


def labels(result: Result) -> str:
    """What follows a message: the cause of a finding, and whether the devices were emulated."""
    cause = f" [{result.cause}]" if result.cause and result.verdict.is_problem else ""
    return cause + result.emulation_note
