"""Names folded into ranges, such as `gpu[01-16,20]`, in the notation of Slurm and pdsh."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

MOST_NAMES = 100_000

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)
_FIRST_LABEL_NUMBER = re.compile(r"([^.]*?[^.0-9])([0-9]{1,9})(\..*)", re.DOTALL)
_RANGES = re.compile(r"\[([0-9]{1,9}(?:-[0-9]{1,9})?(?:,[0-9]{1,9}(?:-[0-9]{1,9})?)*)\]")
#: One part of a list: commas part them, except within brackets.
_PART = re.compile(r"(?:[^,\[]+|\[[^\]]*\]?)+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_DIGITS = re.compile("[0-9]{1,9}")


def _ranges(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and number == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def fold(names: Iterable[str], *, suffixes: bool = True) -> str:
    """Without `suffixes`, only numbers that end a name are folded, which every version of Slurm reads."""
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    folded = []
    for name in set(names):
        match = _FIRST_LABEL_NUMBER.fullmatch(name) or _LAST_NUMBER.fullmatch(name)
        if match and (suffixes or not match[3]):
            families[match[1], match[3]].append(match[2])
        else:
            folded.append(name)
    for (prefix, suffix), numbers in families.items():
        folded.append(f"{prefix}{numbers[0]}{suffix}" if len(numbers) == 1 else f"{prefix}[{_ranges(numbers)}]{suffix}")
    return ",".join(sorted(folded))


def _in_ranges(digits: str, ranges: str) -> bool:
    bounds = (part.partition("-") for part in ranges.split(","))
    return any(
        int(first) <= int(digits) <= int(last or first) and digits == str(int(digits)).zfill(len(first))
        for first, _, last in bounds
    )


def _matches_one(name: str, pattern: str) -> bool:
    bracket = _RANGES.search(pattern)
    if not bracket:
        return fnmatchcase(name, pattern)
    prefix, suffix = pattern[: bracket.start()], pattern[bracket.end() :]
    return any(
        _DIGITS.fullmatch(name, start, end)
        and _in_ranges(name[start:end], bracket[1])
        and _matches_one(name[end:], suffix)
        for start in range(len(name))
        if fnmatchcase(name[:start], prefix)
        for end in range(start + 1, len(name) + 1)
    )


def parts(names: str) -> list[str]:
    """A list, parted at the commas that are outside brackets."""
    return _PART.findall(names)


@cache
def matches(name: str, patterns: str) -> bool:
    """Whether a folded list, whose parts may also hold `*` and `?`, names this host."""
    return any(_matches_one(name, pattern.strip()) for pattern in parts(patterns))


def expand(names: str) -> list[str]:
    """Every name in a folded list. ValueError says what is wrong with it."""
    expanded: list[str] = []
    for pattern in parts(names):
        pieces = _BRACKETS.split(pattern)
        if set("[]") & set("".join(pieces[::2])):
            raise ValueError(f"the brackets of '{pattern:.60}' do not match")
        choices, product = [], 1
        for index, piece in enumerate(pieces):
            choices.append(_numbers(piece) if index % 2 else [piece])
            product *= len(choices[-1])
            _require_few(len(expanded) + product)
        expanded += map("".join, itertools.product(*choices))
    return expanded


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"'{part:.60}' is not a number or a rising range")
        values = range(int(match[1]), int(match[2] or match[1]) + 1)
        _require_few(len(numbers) + len(values))
        numbers += [str(value).zfill(len(match[1])) for value in values]
    return numbers


def _require_few(names: int) -> None:
    if names > MOST_NAMES:
        raise ValueError(f"it lists more than {MOST_NAMES:,} names")
