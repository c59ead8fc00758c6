"""Small helpers for the words of messages."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """One line that cannot move a terminal's cursor or break a format, whatever a node sent."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str], most: int = 6) -> str:
    """The first few, and how many more there are."""
    words = list(items)
    if len(words) <= most:
        return ", ".join(words)
    return f"{', '.join(words[:most])} and {len(words) - most:,} more"


def named(things: Iterable[object], most: int = 6) -> str:
    """As `listed`, with each name once."""
    return listed(dict.fromkeys(map(str, things)), most)


def increases(counters: Mapping[str, int]) -> str:
    return ", ".join(f"{name} +{growth:,}" for name, growth in counters.items())


def in_brackets(text: object) -> str:
    """An aside to put after a word, or nothing."""
    return f" ({text})" if text else ""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`; did you mean 'x'?`, or nothing where no choice is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower()[:100], by_lower_case, 1)
    return f"; did you mean '{by_lower_case[close[0]]}'?" if close else ""


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.0f} s"


def size(number: float) -> str:
    """Bytes, to three figures."""
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"


def split_at_commas(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """A list as it is, or the parts of one that was written as text."""
    if isinstance(given, str):
        return tuple(filter(None, map(str.strip, given.split(","))))
    return tuple(given or ())
