"""Spell out ranges such as `gpu[01-16]`, which reports print and Ansible does not read."""

import re

from rdmacheck.errors import InputError
from rdmacheck.support import hostlist

#: Linux takes 128 KiB in one argument.
_MOST_CHARACTERS = 120_000
_FOLDED = re.compile(r"(?<![^,:\s])(?P<operator>[!&]?)(?P<names>[\w.-]*(?:\[[0-9,-]+\][\w.-]*)+)(?![^,:\s])")
#: To Ansible, `gpu[0]` is the first host of the group `gpu`.
_SUBSCRIPT = re.compile(r"[^\[]+\[(0|-?[1-9][0-9]*)\]")


def has_ranges(text: str) -> bool:
    return bool(_FOLDED.search(text))


def spell_out(pattern: str) -> str:
    """A host pattern or a list of hosts, with each range replaced by its names and all else as it was."""
    rest = _FOLDED.sub("", pattern)
    # Ansible parts a pattern at colons only where it has no comma.
    separator = ":" if ":" in rest and "," not in rest else ","

    def names_of(match: re.Match[str]) -> str:
        if _SUBSCRIPT.fullmatch(match["names"]):
            return match[0]
        names = hostlist.expand(match["names"])
        if match["operator"] == "&":
            return f"&~({'|'.join(map(re.escape, names))})$"
        return separator.join(match["operator"] + name for name in names)

    try:
        spelt = _FOLDED.sub(names_of, pattern)
    except ValueError as error:
        raise InputError(f"{pattern:.60}: {error}") from None
    if len(spelt) > _MOST_CHARACTERS:
        raise InputError(f"{pattern:.60}: that is too many names to hand to Ansible; use a group, or -w")
    return spelt
