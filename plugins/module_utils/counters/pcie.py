"""A card's PCIe link and its error counts, from sysfs. Anyone may read them."""

from __future__ import annotations

import os

from ..support.light_typing import Any
from .sysfs import read_attribute, read_named_counters

#: A virtual function, or a link that is down, gives some other number.
_WIDTHS = ("1", "2", "4", "8", "12", "16", "32")
_ERROR_FILES = ("aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal")


def _width(directory: str, name: str) -> int | None:
    text = read_attribute(directory, name) or ""
    return int(text) if text in _WIDTHS else None


def _speed(directory: str, name: str) -> float | None:
    """`16.0 GT/s PCIe` gives 16."""
    number, unit, _unused = (read_attribute(directory, name) or "").partition(" GT/s")
    return float(number) if unit and number.replace(".", "", 1).isdecimal() else None


def _link(directory: str, prefix: str) -> dict[str, Any] | None:
    width, speed = _width(directory, prefix + "_link_width"), _speed(directory, prefix + "_link_speed")
    return {"width": width, "speed": speed} if width and speed else None


def _total(text: str) -> str:
    """The file has a line for each kind of error, and one for their sum."""
    for line in text.splitlines():
        if line.startswith("TOTAL_ERR_"):
            return line.rpartition(" ")[2]
    return ""


def read_pcie(name: str, root: str) -> dict[str, Any] | None:
    """None for a device that shows neither a link nor error counts."""
    directory = os.path.join(root, "class/infiniband", name, "device")
    link, errors = _link(directory, "current"), read_named_counters(directory, _ERROR_FILES, _total)
    if not (link or errors["values"] or errors["errors"]):
        return None
    return {
        "link": link,
        "card_limit": _link(directory, "max"),
        # The folder above a PCI device is the bridge that it is plugged into.
        "slot_limit": _link(directory + "/..", "max"),
        "counters": {"pcie": errors},
    }
