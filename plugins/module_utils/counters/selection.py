"""Choose devices by what they are, because their names can change.

A selector is a shell pattern for the name, `vf` for virtual functions, or `KEY:PATTERN`.
"""

from __future__ import annotations

from fnmatch import fnmatchcase

from ..support.light_typing import Any, Callable, Iterable
from . import sysfs

#: What can be known of a device without asking its driver.
KEYS = ("name", "driver", "pci", "guid", "netdev")


def check_selector(selector: str, keys: Iterable[str] = KEYS) -> None:
    key, colon, _unused = selector.partition(":")
    if colon and key.lower() not in keys:
        raise ValueError(f"the selector '{selector}' must be a name, vf, or start with one of {':, '.join(keys)}:")


def matches(selectors: Iterable[str], look_up: Callable[[str], Iterable[Any]]) -> bool:
    """`look_up` gives a key's values, and is called only for the keys that the selectors use."""
    for selector in map(str.lower, selectors):
        key, colon, pattern = selector.partition(":")
        if selector == "vf":
            key, pattern = "virtual_function", "true"
        elif not colon:
            key, pattern = "name", selector
        if any(value and fnmatchcase(str(value).lower(), pattern) for value in look_up(key)):
            return True
    return False


def may_match_name(selectors: list[str], name: str, is_virtual: bool) -> bool:
    """For a device that was not read. An adapter may match any other key; a virtual function must be asked for."""
    known = {"name": name, "virtual_function": is_virtual}
    if matches(selectors, lambda key: [known.get(key)]):
        return True
    return not is_virtual and any(":" in each and not each.lower().startswith("name:") for each in selectors)


def is_selected(name: str, root: str, include: list[str], exclude: list[str]) -> bool:
    def look_up(key: str) -> list[Any]:
        if key == "name":
            return [name]
        if key == "guid":
            return [sysfs.read_attribute(f"{root}/class/infiniband/{name}", "node_guid")]
        if key == "netdev":
            return sysfs.list_netdevs(name, root)
        return [sysfs.read_bus_identity(name, root)[key]]

    return not matches(exclude, look_up) and (not include or matches(include, look_up))
