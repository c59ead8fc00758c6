"""Refuse what a stored file's types allow and arithmetic cannot bear."""

import re
from datetime import UTC, datetime

from rdmacheck.errors import InputError

#: A product of three such numbers still fits a float.
MOST_DIGITS = 100

_WINDOW, _STRIDE = 2**20, 5
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TEXT_OR_LONG_NUMBER = re.compile(rb'"(?:[^"\\]|\\.)*+"?|([0-9]{%d})' % (MOST_DIGITS + 1), re.DOTALL)


def refuse_long_numbers(content: bytes | str, source: object) -> None:
    """In JSON, whose whole numbers have no bound."""
    if _may_hold_long_number(content):
        data = content.encode() if isinstance(content, str) else content
        if any(match[1] for match in _TEXT_OR_LONG_NUMBER.finditer(data)):
            raise InputError(f"{source}: the file is damaged: a number has more than {MOST_DIGITS} digits")


def _may_hold_long_number(content: bytes | str) -> bool:
    """Looks at every fifth character, since a fleet's file has hundreds of millions."""
    for start in range(0, len(content), _WINDOW):
        sample = content[start : start + _WINDOW + MOST_DIGITS : _STRIDE]
        data = sample.encode() if isinstance(sample, str) else sample
        if b"0" * (MOST_DIGITS // _STRIDE) in data.translate(_DIGITS_AS_ZEROS):
            return True
    return False


def require_utc_date(time: datetime | None) -> None:
    """For a struct's `__post_init__`, whose ValueError the decoder reports with its place."""
    try:
        if time is not None:
            time.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"the time {time} is beyond the calendar in UTC") from None
