"""Spell out ranges such as `gpu[01-16]`, which reports print and Ansible does not read."""

import re
from collections.abc import Callable
from fnmatch import filter as matching

from rdmacheck.engine.ansible.inventory import InventoryNames
from rdmacheck.errors import InputError
from rdmacheck.support import hostlist

#: Linux takes 128 KiB in one argument.
_MOST_CHARACTERS = 120_000
_FOLDED = re.compile(r"(?<![^,:\s])(?P<operator>[!&]?)(?P<names>[\w.-]*(?:\[[0-9,-]+\][\w.-]*)+)(?![^,:\s])")
#: To Ansible, `gpu[0]` is the first host of the group `gpu`.
_SUBSCRIPT = re.compile(r"[^\[]+\[(0|-?[1-9][0-9]*)\]")
#: And `gpu[0-3]` is its first four, as `gpu[0:3]` is.
_SLICE = re.compile(r"(?P<group>[^\[]+)\[(?P<first>[0-9]+)-(?P<last>[0-9]+)\]")


def has_ranges(text: str) -> bool:
    return bool(_FOLDED.search(text))


def spell_out(pattern: str, inventory: Callable[[], InventoryNames | None] = lambda: None) -> str:
    """A host pattern or a list of hosts, with each range replaced by its names and all else as it was.

    The inventory is asked for only where Ansible has a reading of its own for a range.
    """
    rest = _FOLDED.sub("", pattern)
    # Ansible parts a pattern at colons only where it has no comma.
    separator = ":" if ":" in rest and "," not in rest else ","

    def names_of(match: re.Match[str]) -> str:
        if _SUBSCRIPT.fullmatch(match["names"]):
            return match[0]
        names = hostlist.expand(match["names"])
        if "," not in match["names"] and _is_for_ansible(match["names"], names, inventory()):
            return match[0]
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


def _is_for_ansible(folded: str, names: list[str], inventory: InventoryNames | None) -> bool:
    """Whether the names are not all hosts, and Ansible reads the range as a slice of a group or as a shell pattern."""
    if inventory is None or inventory.hosts.issuperset(names):
        return False
    if sliced := _SLICE.fullmatch(folded):
        return sliced["group"] in inventory.groups and _is_slice(sliced, names, inventory)
    return bool(matching(inventory.hosts | inventory.groups, folded))


def _is_slice(sliced: re.Match[str], names: list[str], inventory: InventoryNames) -> bool:
    """Names with one missing are no slice, which would quietly stand for other hosts."""
    counts_from_zero = sliced["first"] == "0" and names[0] not in inventory.hosts
    if counts_from_zero or inventory.hosts.isdisjoint(names):
        return True
    missing = hostlist.fold(name for name in names if name not in inventory.hosts)
    as_slice = "{group}[{first}:{last}]".format_map(sliced.groupdict())
    raise ValueError(f"the inventory has no host {missing:.200}; for a slice of the group, write {as_slice}")
