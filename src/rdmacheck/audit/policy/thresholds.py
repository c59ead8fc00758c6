"""Read an `ibqueryerrors` threshold file: `Name=value` lines with perfquery's names, and `#` comments."""

import re

from rdmacheck.catalogue.perfquery_names import NAMES, sysfs_name
from rdmacheck.errors import InputError
from rdmacheck.support.text import suggestion

_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*(.*)")
_NUMBERS = (
    (re.compile("0[xX][0-9a-fA-F]{1,16}"), 16),
    (re.compile("0[0-7]{0,22}"), 8),
    (re.compile("[1-9][0-9]{0,19}"), 10),
)


def _lines(text: str) -> list[tuple[int, str]]:
    stripped = (line.partition("#")[0].strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]


def is_threshold_file(text: str) -> bool:
    return any(_ASSIGNMENT.match(line) for _, line in _lines(text)[:1])


def parse_thresholds(text: str, source: str) -> dict[str, int]:
    """The highest lifetime value allowed, by each counter's name in sysfs. A repeated name keeps its last value."""
    thresholds = {}
    for number, line in _lines(text):
        place = f"{source}: line {number}"
        assignment = _ASSIGNMENT.match(line)
        if not assignment:
            raise InputError(f"{place}: expected Name=value, not '{line[:60]}'")
        name, value = assignment.groups()
        counter = sysfs_name(name)
        if counter is None:
            raise InputError(f"{place}: unknown counter '{name}'{suggestion(name, NAMES)}")
        base = next((base for pattern, base in _NUMBERS if pattern.fullmatch(value)), None)
        if base is None:
            raise InputError(f"{place}: '{value[:40]}' is not a decimal, hex (0x10) or octal (010) number")
        thresholds[counter] = int(value, base)
    return thresholds
