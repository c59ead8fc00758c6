"""The bytes of the interfaces by which ordinary IP traffic leaves and reaches a host. Each byte passes only one."""

from __future__ import annotations

import os

from ..support.light_typing import Any
from .sysfs import read_attribute, read_named_counters

_FILES = ("statistics/tx_bytes", "statistics/rx_bytes", "statistics/tx_packets", "statistics/rx_packets")
_ETHERNET, _INFINIBAND = "1", "32"


def _is_adapter(directory: str) -> bool:
    return os.path.lexists(directory + "/device")


def _repeats_another(directory: str) -> bool:
    """Whatever it carries, another interface counts too."""
    if _is_adapter(directory):
        # Hyper-V's synthetic adapter counts for its virtual function. A representor mirrors a function of the card.
        is_representor = (read_attribute(directory, "phys_port_name") or "").startswith("pf")
        return is_representor or _is_adapter(directory + "/master")
    # Bonds, bridges, VLANs and tunnels have a DEVTYPE.
    is_stacked = any(entry.startswith("lower_") for entry in os.listdir(directory))
    return is_stacked or "DEVTYPE=" in (read_attribute(directory, "uevent") or "")


def _default_routes(proc: str) -> set[str]:
    rows = (line.split() for line in (read_attribute(proc, "net/route") or "").splitlines())
    return {row[0] for row in rows if row[1:2] == ["00000000"]}


def _outermost(net: str, proc: str) -> list[str]:
    """Beside adapters, a virtual cable leads to a container, unless it is the way out of one."""
    found = []
    for name in sorted(os.listdir(net)):
        directory = f"{net}/{name}"
        try:
            if read_attribute(directory, "type") in (_ETHERNET, _INFINIBAND) and not _repeats_another(directory):
                found.append(name)
        except FileNotFoundError:
            continue  # It has just been removed.
    adapters = {name for name in found if _is_adapter(f"{net}/{name}")}
    wanted = adapters | _default_routes(proc) if adapters else set(found)
    return [name for name in found if name in wanted]


def _read_interface(directory: str) -> dict[str, Any]:
    index = read_attribute(directory, "ifindex") or ""
    return {
        "ifindex": int(index) if index.isdecimal() else None,
        "parent": read_attribute(directory, "parent"),
        "statistics": read_named_counters(directory, _FILES)["values"],
    }


def read_network(root: str, proc: str) -> dict[str, Any] | None:
    """By interface. None where sysfs shows none."""
    net = root + "/class/net"
    if not os.path.isdir(net):
        return None
    return {name: _read_interface(f"{net}/{name}") for name in _outermost(net, proc)}
