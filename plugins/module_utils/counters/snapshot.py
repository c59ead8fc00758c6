"""Gather one host's part of a snapshot. It only reads: it sends no packet, writes no file and needs no privilege."""

from __future__ import annotations

import os
import time

from ..support.isolated import run_isolated
from ..support.light_typing import Any, Callable, Iterator
from . import sysfs
from .interfaces import add_interfaces
from .pcie import read_pcie

HOST_SECONDS = 30.0
#: The options of `rdma_snapshot`, which the module and its action plugin share.
OPTIONS = {
    "include": {"type": "list", "elements": "str", "default": []},
    "exclude": {"type": "list", "elements": "str", "default": []},
    "pause_counters": {"type": "bool", "default": False},
    "ip_counters": {"type": "bool", "default": False},
    "sysfs_root": {"type": "path", "default": "/sys"},
    "timeout": {"type": "float", "default": HOST_SECONDS},
    "device_timeout": {"type": "float"},
    "as_json": {"type": "bool", "default": False},
    "options_from": {"type": "str"},
}

_DEVICE_SECONDS = 10.0


def _add_netlink(device: dict[str, Any], name: str, seconds: float) -> None:
    """Optional counters appear nowhere else."""
    from ..netlink.rdma import RdmaNetlink

    for number, port in device["ports"].items():
        try:
            with RdmaNetlink.for_device(name, seconds) as netlink:
                # Asked first, because a new index shows that the device was made again.
                device["ifindex"] = next((link.ifindex for link in netlink.devices() if link.name == name), None)
                # Asking again for what sysfs has just refused would be a retry.
                if not port["counters"].get("hw_counters", {}).get("errors"):
                    port["counters"]["netlink"] = {"values": netlink.statistics(name, int(number)), "errors": {}}
        except OSError as error:
            port.setdefault("failed_sources", {})["netlink"] = sysfs.error_name(error)


def _read_in_stages(name: str, root: str, seconds: float, pause: bool) -> Iterator[dict[str, Any]]:
    """Each stage is handed over before the next begins, so a stuck read loses only what comes after it."""
    device = sysfs.read_device(name, root, counters=False)
    yield device
    sysfs.add_counters(device, name, root)
    yield device
    device["pcie"] = read_pcie(name, root)
    for port in device["ports"].values():
        add_interfaces(port, root, name)
    yield device
    if _is_live(root):
        from .ethtool import add_statistics

        _add_netlink(device, name, seconds / 2)
        yield device
        for port in device["ports"].values():
            add_statistics(port, pause)
        yield device


def _is_live(root: str) -> bool:
    return root == "/sys"


def _proc(root: str) -> str:
    # A sosreport keeps proc/ beside sys/.
    return os.path.join(os.path.dirname(root), "proc") if os.path.basename(root) == "sys" else root + "/proc"


def _read_network(root: str, seconds: float) -> dict[str, Any] | None:
    """Apart, as a device is, since an interface's statistics may ask its card."""
    from .network import read_network

    network, _unused = run_isolated({"network": lambda: iter([read_network(root, _proc(root))])}, seconds)["network"]
    return network or None


def _host_facts(root: str) -> dict[str, Any]:
    proc = _proc(root)
    uptime = (sysfs.read_attribute(proc, "uptime") or "").partition(" ")[0]
    shared = sysfs.read_attribute(root, "module/ib_core/parameters/netns_mode")
    now = time.time()
    return {
        "source": "sysfs" if _is_live(root) else "copy",
        "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03d}Z",
        "hostname": sysfs.read_attribute(proc, "sys/kernel/hostname"),
        "kernel": sysfs.read_attribute(proc, "sys/kernel/osrelease"),
        "boot_id": sysfs.read_attribute(proc, "sys/kernel/random/boot_id"),
        "uptime": float(uptime) if uptime.replace(".", "", 1).isdecimal() else None,
        "namespace_mode": {"Y": "shared", "N": "exclusive"}.get(shared or ""),
    }


def _choose(names: list[str], root: str, include: list[str], exclude: list[str]) -> list[str]:
    if not include and not exclude:
        return names
    from .selection import check_selector, is_selected

    for selector in include + exclude:
        check_selector(selector)
    return [name for name in names if is_selected(name, root, include, exclude)]


def _is_virtual(name: str, root: str) -> bool:
    return bool(sysfs.read_bus_identity(name, root)["virtual_function"])


def collect(arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of the module `rdma_snapshot`, and returns `{"host": record}`."""
    root = os.path.abspath(arguments.get("sysfs_root") or "/sys")
    # Short enough that a stuck device leaves its host the time to report the others.
    seconds = arguments.get("device_timeout") or min(_DEVICE_SECONDS, (arguments.get("timeout") or HOST_SECONDS) / 2)
    # A sysfs that is missing, or a folder that may not be listed, must not look like a host without RDMA.
    os.listdir(root + "/class" if _is_live(root) else root)
    if os.path.exists(root + "/class/infiniband"):
        os.listdir(root + "/class/infiniband")
    names = sysfs.list_devices(root)
    include = arguments.get("include") or []
    chosen = _choose(names, root, include, arguments.get("exclude") or [])
    if len(chosen) > 1 and _is_live(root):
        # Loaded once here, not in every reader.
        from ..netlink import rdma  # noqa: F401
        from . import ethtool  # noqa: F401
    pause = bool(arguments.get("pause_counters"))
    host = _host_facts(root)

    def reader(name: str) -> Callable[[], Iterator[dict[str, Any]]]:
        return lambda: _read_in_stages(name, root, seconds, pause)

    jobs = {name: reader(name) for name in chosen}
    host["devices"] = {
        name: {**(device or {}), "error": error} for name, (device, error) in run_isolated(jobs, seconds).items()
    }
    if arguments.get("ip_counters"):
        host["network"] = _read_network(root, seconds / 2)
    host["include"] = include
    host["excluded"] = [name for name in names if name not in chosen]
    host["excluded_virtual"] = [name for name in host["excluded"] if _is_virtual(name, root)]
    return {"host": host}
