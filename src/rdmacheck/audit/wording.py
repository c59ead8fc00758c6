"""Phrases that the audit's messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 6


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower()[:100], by_lower_case, 1)
    return f"; did you mean '{by_lower_case[close[0]]}'?" if close else ""


def listed(items: Iterable[str]) -> str:
    """The first few, and how many more there are. A result's details hold them all."""
    words = list(items)
    more = f" and {len(words) - _LISTED} more" if len(words) > _LISTED else ""
    return ", ".join(words[:_LISTED]) + more


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.0f} s"


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"
