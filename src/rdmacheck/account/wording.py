"""Figures in words."""

from collections.abc import Callable

from rdmacheck.account.tally import UNKNOWN, Tally
from rdmacheck.support.text import size


def in_bytes(tally: Tally) -> str:
    return "an unknown amount" if tally == UNKNOWN else bounded(tally, size)


def bounded(tally: Tally, write: Callable[[int], str]) -> str:
    if tally.most is None:
        return f"at least {write(tally.least)}" if tally.least else "unknown"
    least, most = write(tally.least), write(tally.most)
    if least == most:
        return least
    return f"{least} to {most}" if tally.least else f"at most {most}"
