"""The Ethernet interfaces that carry a port's frames: its own, the one under its VLAN, or its bond's members."""

from __future__ import annotations

import os

from ..support.light_typing import Any
from .sysfs import read_attribute, read_named_counters

COUNTER_FILES = (
    "carrier_down_count",
    "statistics/rx_crc_errors",
    "statistics/rx_fifo_errors",
    "statistics/rx_missed_errors",
    "statistics/rx_over_errors",
)
#: Before Linux 4.16, only this one shows flaps.
OLD_FLAP_FILE = "carrier_changes"

#: The kernel's limit on interfaces stacked on one another. It ends a loop in a copied tree.
_DEEPEST_STACK = 8
_LOWER = "lower_"
_STATES = {"up": True, "down": False, "lowerlayerdown": False}


def _number(directory: str, name: str) -> int | None:
    text = read_attribute(directory, name) or ""
    return int(text) if text.isdecimal() else None


def _beneath(directory: str) -> str | None:
    """The one interface that a VLAN or the like is stacked on."""
    try:
        lower = [entry[len(_LOWER) :] for entry in os.listdir(directory) if entry.startswith(_LOWER)]
    except OSError:
        return None
    return lower[0] if len(lower) == 1 else None


def _is_bond(directory: str) -> bool:
    return os.path.isdir(directory + "/bonding")


def _bond_or_bottom(netdev: str, net: str) -> str:
    for _unused in range(_DEEPEST_STACK):
        directory = f"{net}/{netdev}"
        lower = _beneath(directory)
        # An interface with a bus device is an adapter, whatever is linked beneath it.
        if not lower or _is_bond(directory) or os.path.lexists(directory + "/device"):
            break
        netdev = lower
    return netdev


def _read_counters(directory: str, on_card: str) -> dict[str, Any]:
    """The kernel shows one folder in both places. A copy or an emulator may have a file only under the card."""
    folder: dict[str, Any] = {"values": {}, "errors": {}}
    has_down_count = any(os.path.lexists(place + "/carrier_down_count") for place in (on_card, directory))
    for file in COUNTER_FILES if has_down_count else (*COUNTER_FILES, OLD_FLAP_FILE):
        place = on_card if os.path.lexists(f"{on_card}/{file}") else directory
        for part, found in read_named_counters(place, [file]).items():
            folder[part].update(found)
    return folder


def _read_interface(directory: str, on_card: str) -> dict[str, Any]:
    state = read_attribute(directory, "bonding_slave/mii_status") or read_attribute(directory, "operstate")
    return {
        "up": _STATES.get(state or ""),
        "ifindex": _number(directory, "ifindex"),
        "counters": {"interface": _read_counters(directory, on_card)},
    }


def _read_bond(name: str, directory: str) -> dict[str, Any]:
    return {
        "name": name,
        "members": (read_attribute(directory, "bonding/slaves") or "").split(),
        "aggregated": _number(directory, "bonding/ad_num_ports"),
    }


def add_interfaces(port: dict[str, Any], root: str, device: str | None = None) -> None:
    """Give an Ethernet port the key `interfaces`, and `bond` if it has one.

    InfiniBand counts its own link's errors, and IPoIB loses its carrier whenever the subnet manager changes.
    """
    if port["link_layer"] != "Ethernet" or not port["netdev"]:
        return
    net = root + "/class/net"
    bottom = _bond_or_bottom(port["netdev"], net)
    names = [bottom]
    if _is_bond(f"{net}/{bottom}"):
        port["bond"] = _read_bond(bottom, f"{net}/{bottom}")
        names = port["bond"]["members"]
    on_card = f"{root}/class/infiniband/{device}/device/net" if device else net
    present = [name for name in names if os.path.isdir(f"{net}/{name}")]
    port["interfaces"] = {name: _read_interface(f"{net}/{name}", f"{on_card}/{name}") for name in present}
