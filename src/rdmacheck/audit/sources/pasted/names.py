"""What the catalogue knows of a counter from its name alone."""

import re
from functools import cache

from rdmacheck.catalogue import Kind
from rdmacheck.catalogue.index import Entry, entries
from rdmacheck.catalogue.perfquery_names import sysfs_name

_ERROR_WORDS = re.compile(r"err|crc|fcs|discard|drop|fail|fault(?<!default)|violat|downed|uncorr", re.IGNORECASE)


@cache
def _by_lower_case(*folders: str) -> dict[str, Entry]:
    named = (entry for entry in entries() if not entry.is_pattern)
    return {entry.name.lower(): entry for entry in named if entry.folder in folders or not folders}


def spelt_in(name: str, *folders: str) -> str | None:
    """The catalogue's spelling, if one of these folders has such a counter on any driver."""
    entry = _by_lower_case(*folders).get(name.lower())
    return entry.name if entry else None


def plain_name(name: str) -> str:
    """The same for each spelling of a counter."""
    return (sysfs_name(name) or name).lower()


def is_error_counter(name: str) -> bool:
    entry = _by_lower_case().get(plain_name(name))
    return entry is not None and entry.counter.kind is Kind.ERROR


def sounds_like_error(name: str) -> bool:
    return bool(_ERROR_WORDS.search(name))
