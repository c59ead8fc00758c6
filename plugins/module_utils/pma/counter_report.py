"""What the `rdma_counters` module reads: each port's hw_counters and PMA attributes, with the route of each."""

from __future__ import annotations

import fnmatch
import glob
import ipaddress
import os
from functools import partial
from typing import Any, Iterator

from ..counters import sysfs
from ..netlink.rdma import NetlinkError, RdmaNetlink
from ..support.isolated import run_isolated
from ..verbs.interface import Address
from . import mad
from .client import PmaClient, check_patience
from .route import result

_LONGEST_SECONDS = 3600
_TRAFFIC = {
    "tx_bytes": ("port_xmit_data", mad.DATA_UNIT),
    "rx_bytes": ("port_rcv_data", mad.DATA_UNIT),
    "tx_packets": ("port_xmit_packets", 1),
    "rx_packets": ("port_rcv_packets", 1),
}


def report(options: dict[str, Any], check_mode: bool = False) -> dict[str, Any]:
    """The matching devices by name. `options` are the module's; bad ones raise ValueError."""
    check_patience(options["timeout"], options["retries"])
    if not 0 < options["device_timeout"] <= _LONGEST_SECONDS:
        raise ValueError(f"device_timeout must be above 0 and at most {_LONGEST_SECONDS} seconds")
    chosen = _select(options)
    labels = [f"{name}/{port}" for name, ports in chosen.items() for port in ports]
    if options["peer"] and len(labels) > 1:
        raise ValueError(f"choose one port to ask the peer from, with device and port: {', '.join(labels)}")
    jobs = {name: partial(_read_in_stages, name, ports, options, check_mode) for name, ports in chosen.items()}
    peer_seconds = len(options["pma"]) * (options["retries"] + 1) * options["timeout"] if options["peer"] else 0
    devices = {}
    for name, (device, error) in run_isolated(jobs, options["device_timeout"] + peer_seconds).items():
        if isinstance(device, str):
            raise ValueError(device)
        devices[name] = {"emulated": None, "hw_counters": None, "ports": {}, **(device or {}), "error": error}
    return devices


def _select(options: dict[str, Any]) -> dict[str, list[str]]:
    """Each chosen device's chosen ports. Only folders are listed, so no driver is asked anything."""
    root, wanted = options["sysfs_root"], options["port"]
    present = sysfs.list_devices(root)
    names = [name for name in present if fnmatch.fnmatchcase(name, options["device"] or "*")]
    if options["device"] and not names:
        raise ValueError(f"no RDMA device matches {options['device']} (devices here: {', '.join(present) or 'none'})")
    chosen = {}
    for name in names:
        paths = glob.glob(glob.escape(f"{root}/class/infiniband/{name}") + "/ports/[0-9]*")
        chosen[name] = [port for port in sorted(map(os.path.basename, paths)) if wanted is None or port == str(wanted)]
    if wanted is not None and chosen and not any(chosen.values()):
        raise ValueError(f"there is no port {wanted} on {', '.join(chosen)}")
    return chosen


def _read_in_stages(name: str, numbers: list[str], options: dict[str, Any], check_mode: bool) -> Iterator[Any]:
    """Ever more of the device, so that a stuck read loses only what follows it. A bad option ends it with a string."""
    device = sysfs.read_device(name, options["sysfs_root"], counters=False)
    ports: dict[str, Any] = {}
    own_counters = _from_sysfs(f"{options['sysfs_root']}/class/infiniband/{name}")
    so_far = {"emulated": device["emulated"], "hw_counters": own_counters, "ports": ports}
    yield so_far
    for number, port in device["ports"].items():
        if number not in numbers:
            continue
        # The port's own counters come first, so that they do not include the Gets sent to a peer.
        ports[number] = {key: port[key] for key in ("state", "link_layer", "netdev")}
        ports[number]["hw_counters"] = _hw_counters(name, int(number), options)
        yield so_far
        ports[number].update(_ask(name, int(number), None, options, check_mode))
        yield so_far
        if options["peer"]:
            try:
                target = _address(options["peer"], port, f"{name}/{number}")
                answers = _ask(name, int(number), target, options, check_mode)
            except ValueError as error:
                yield str(error)
                return
            ports[number]["peer"] = {"gid": target.gid, "lid": target.lid or None, **answers}
            yield so_far


def _hw_counters(device: str, port: int, options: dict[str, Any]) -> dict[str, Any]:
    source = options["hw_counters_route"]
    if source == "netlink" or (source == "auto" and options["sysfs_root"] == "/sys"):
        try:
            with RdmaNetlink.for_device(device) as netlink:
                return _counter_set("netlink", "ok", None, netlink.statistics(device, port), {})
        except NetlinkError as error:
            if source == "netlink":
                return _counter_set("netlink", "error", error.strerror, {}, {})
    return _from_sysfs(f"{options['sysfs_root']}/class/infiniband/{device}/ports/{port}")


def _from_sysfs(directory: str) -> dict[str, Any]:
    folder = sysfs.read_counters(directory + "/hw_counters")
    values, errors = folder["values"], folder["errors"]
    if not values and not errors:
        return _counter_set("sysfs", "unsupported", "sysfs shows no hw_counters here", {}, {})
    reason = f"{len(errors)} of {len(errors) + len(values)} files cannot be read" if errors else None
    return _counter_set("sysfs", "ok" if values else "error", reason, values, errors)


def _counter_set(
    route: str, status: str, reason: str | None, fields: dict[str, int], unreadable: dict[str, str]
) -> dict[str, Any]:
    return {"route": route, "status": status, "reason": reason, "fields": fields, "unreadable": unreadable}


def _ask(device: str, port: int, target: Address | None, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    route = options["peer"]["route"] if target else options["pma_route"]
    target_port = options["peer"]["port"] if target else port
    with PmaClient(device, port, route, options["timeout"], options["retries"], options["sysfs_root"]) as client:
        answers = {
            attribute: result(route, attribute, "unavailable", "check mode sends nothing to a peer")
            if target and check_mode
            else client.get(attribute, target, target_port)
            for attribute in dict.fromkeys(options["pma"])
        }
    return {"pma": answers, "traffic": _traffic(answers)}


def _traffic(answers: dict[str, Any]) -> dict[str, Any]:
    """Bytes and packets from the widest counters. A value that is stuck or missing is None, never zero."""
    answer = _traffic_source(answers)
    figures = {}
    for figure, (counter, unit) in _TRAFFIC.items():
        raw = answer["fields"].get(counter) if answer else None
        is_saturated = answer is not None and counter in answer["saturated"]
        figures[figure] = {
            "value": None if raw is None or is_saturated else raw * unit,
            "raw": raw,
            "saturated": is_saturated,
            "counter": counter,
            "attribute": answer["attribute"] if answer else None,
            "route": answer["route"] if answer else None,
        }
    return figures


def _traffic_source(answers: dict[str, Any]) -> dict[str, Any] | None:
    usable = {attribute: answer for attribute, answer in answers.items() if answer["status"] == "ok"}
    extended_width = usable.get("class_port_info", {}).get("fields", {}).get("extended_width")
    if "port_counters_extended" in usable and extended_width != 0:
        return dict(usable["port_counters_extended"])
    # A port with 64-bit counters may leave the 32-bit ones at zero, as rxe does, so those need a reason to be used.
    refused = answers.get("port_counters_extended", {}).get("status") == "unsupported"
    narrow: dict[str, Any] | None = usable.get("port_counters")
    return narrow if narrow and (extended_width == 0 or refused or narrow["route"] == "sysfs") else None


def _address(peer: dict[str, Any], port: dict[str, Any], label: str) -> Address:
    if peer["address"] is None:
        if port["link_layer"] == "Ethernet":
            raise ValueError(f"{label} is a RoCE port: give the peer's address instead of a lid")
        return Address(None, lid=peer["lid"])
    try:
        address = ipaddress.ip_address(peer["address"])
    except ValueError:
        raise ValueError(f"the peer's address is {peer['address']!r}, which is no IP address or GID") from None
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_multicast or address.is_unspecified:
        raise ValueError(f"the peer's address is {address}, which is not the address of one port")
    if port["link_layer"] == "InfiniBand":
        raise ValueError(f"{label} is an InfiniBand port: give the peer's lid instead of its address")
    index = peer["gid_index"]
    if index is None:
        # A link-local peer can answer only a link-local source.
        same_scope = [entry for entry in port["gids"] if entry["gid"].startswith("fe80")]
        gids = same_scope if address.version == 6 and address.is_link_local else port["gids"]
        source = sysfs.choose_gid({**port, "gids": gids}, address.version)
        if source is None:
            raise ValueError(f"{label} has no IPv{address.version} GID to reach {address} from")
        index = source["index"]
    elif index not in [entry["index"] for entry in port["gids"]]:
        raise ValueError(f"{label} has no GID at index {index}")
    return Address(f"::ffff:{address}" if address.version == 4 else str(address), index)
