"""Results as plain lines, for a play's `findings` and a failed assertion. Programs read them, so their forms stay."""

from collections.abc import Iterable

from rdmacheck.results import Result
from rdmacheck.support.text import printable


def result_lines(results: Iterable[Result]) -> list[str]:
    """One each: `VERDICT check: message [cause]`."""
    return [printable(f"{each.verdict.upper()} {each.check}: {each.message}{_all_labels(each)}") for each in results]


def audit_lines(results: Iterable[Result]) -> list[str]:
    """One each: `VERDICT check message`."""
    return [printable(f"{each.verdict.upper()} {each.check} {each.message}{each.emulation_note}") for each in results]


def labels(result: Result) -> str:
    """What follows a message in a table: the cause of a finding, and whether the devices were emulated."""
    return _all_labels(result) if result.verdict.is_problem else result.emulation_note


def _all_labels(result: Result) -> str:
    return (f" [{result.cause}]" if result.cause else "") + result.emulation_note
