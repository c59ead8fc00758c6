"""Sizes as users write them."""

import re
from decimal import Decimal
from typing import Any

_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?(?:([kmgt])(ib|b|i)?|b)?", re.IGNORECASE | re.ASCII)


def parse_size(value: Any) -> Any:
    """`4KiB` and `4K` are 4,096 bytes; `4kB` is 4,000."""
    if not isinstance(value, str):
        return value
    match = _SIZE.fullmatch(value.strip().replace("_", ""))
    if not match:
        raise ValueError(f"'{value:.40}' is not a size; write it like 4096, 64KiB or 1GiB")
    number, prefix, suffix = match.groups()
    base = 1000 if (suffix or "").lower() == "b" else 1024
    size = Decimal(number) * base ** (" kmgt".index(prefix.lower()) if prefix else 0)
    if size != int(size):
        raise ValueError(f"'{value}' is not a whole number of bytes")
    return int(size)
