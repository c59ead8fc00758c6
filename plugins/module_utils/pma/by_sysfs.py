"""PMA Gets through sysfs: each read of `counters/` is a fresh Get to the local driver, with no packet."""

from __future__ import annotations

import os
from typing import Any

from ..counters.sysfs import read_counters
from . import mad
from .route import result

_EXTENDED = mad.COUNTERS["port_counters_extended"]
_WIDTH_UNKNOWN = "sysfs does not show whether this port has 64-bit counters"


def get(device: str, port: int, attribute: str, root: str = "/sys") -> dict[str, Any]:
    directory = f"{root}/class/infiniband/{device}/ports/{port}"
    if not os.path.isdir(directory + "/counters"):
        return result("sysfs", attribute, *_why_no_folder(directory, f"{device}/{port}"))
    if attribute == "port_counters_extended" and os.path.isdir(directory + "/counters_ext"):
        folder = read_counters(directory + "/counters_ext")
        return _with_counters(attribute, _standard_names(folder["values"]), _standard_names(folder["errors"]))
    return _from_folder(attribute, read_counters(directory + "/counters"))


def _standard_names(files: dict[str, Any]) -> dict[str, Any]:
    """Old mlx4 drivers keep the 64-bit counters apart, as `port_xmit_data_64` and `port_unicast_xmit_packets`."""
    return {name: files[file] for name in _EXTENDED for file in (name + "_64", "port_" + name) if file in files}


def _from_folder(attribute: str, folder: dict[str, Any]) -> dict[str, Any]:
    """Pick one attribute's files out of `counters/`, where the kernel mixes the two counter attributes."""
    values, errors = folder["values"], folder["errors"]
    if not values:
        return _with_counters(attribute, {}, errors)
    extended = _is_extended(values, errors)
    if attribute != "port_counters" and not extended:
        return result("sysfs", attribute, "unavailable", _WIDTH_UNKNOWN)
    if attribute == "class_port_info":
        return result("sysfs", attribute, "ok", "sysfs shows no other field of ClassPortInfo", {"extended_width": 1})
    names = list(mad.COUNTERS[attribute])
    if attribute == "port_counters" and extended:
        names = [name for name in names if name not in _EXTENDED]
    return _with_counters(
        attribute,
        {name: values[name] for name in names if name in values},
        {name: errors[name] for name in names if name in errors},
    )


def _is_extended(values: dict[str, int], errors: dict[str, str]) -> bool:
    """The kernel makes the unicast files only for a port with 64-bit counters; some such ports lack them."""
    has_unicast = "unicast_xmit_packets" in values or "unicast_xmit_packets" in errors
    return has_unicast or any(values.get(name, 0) >> 32 for name in _EXTENDED)


def _with_counters(attribute: str, fields: dict[str, int], unreadable: dict[str, str]) -> dict[str, Any]:
    causes = sorted(set(unreadable.values()))
    if fields:
        status, reason = "ok", f"some files cannot be read ({', '.join(causes)})" if causes else None
    elif causes in ([], ["unsupported"]):
        status, reason = "unsupported", "the driver has no performance management agent for this port"
    else:
        status, reason = "error", f"no file can be read ({', '.join(causes)})"
    return {**result("sysfs", attribute, status, reason, fields), "unreadable": unreadable}


def _why_no_folder(directory: str, label: str) -> tuple[str, str]:
    if not os.path.isdir(directory):
        return "unavailable", f"this host has no RDMA port {label}"
    if os.path.isdir(directory + "/hw_counters"):
        return "unsupported", f"the driver of {label} has no performance management agent (no counters/ in sysfs)"
    return "unavailable", f"{label} shows no counters: its driver has none, or it is in another network namespace"
