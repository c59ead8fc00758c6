"""Describe the ports that a run may send from, and the state of their links."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import ipaddress
import os
import re
import socket
import struct
import time
from typing import Any, Sequence

from ..counters import sysfs
from ..counters.interfaces import add_interfaces
from ..verbs.devices import open_device
from ..verbs.interface import Address, Device
from . import network

_SYSFS = "/sys"
_DEVICES = f"{_SYSFS}/class/infiniband"
_IDENTITY = ("driver", "parent", "hca_type", "node_type", "node_guid", "firmware")


def describe_error(error: OSError) -> str:
    return error.strerror or str(error)


def _natural_order(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def survey_ports(patterns: Sequence[str] | None, gids: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The ports that match `DEVICE` or `DEVICE/PORT` patterns, in the patterns' order. None means all.

    `gids` has the subnets or interfaces whose addresses they may send from.
    """
    surveyor = _Surveyor(gids or ())
    names = sorted(sysfs.list_devices(), key=_natural_order)
    ports: dict[tuple[str, str], dict[str, Any]] = {}
    for pattern in patterns or ["*"]:
        device_pattern, _unused, wanted = pattern.partition("/")
        for name in fnmatch.filter(names, device_pattern):
            device = sysfs.read_device(name)
            for number in device["ports"]:
                if wanted in ("", number) and (name, number) not in ports:
                    ports[name, number] = surveyor.describe(name, device, number)
    _mark_switch_managers(list(ports.values()))
    return list(ports.values())


class _Surveyor:
    def __init__(self, wanted_gids: Sequence[str]) -> None:
        self._wanted_gids = wanted_gids
        self._addresses, self._switches = network.addresses(), network.switches()

    def describe(self, name: str, device: dict[str, Any], number: str) -> dict[str, Any]:
        port = device["ports"][number]
        is_iwarp = device["node_type"] == "RNIC"
        by_ip = self._gids(self._addressed_by_ip(port))
        gids = by_ip if is_iwarp else self._gids(port)
        netdev = next((gid["netdev"] for gid in gids.values() if gid["netdev"]), port["netdev"])
        mtu = sysfs.read_attribute(f"/sys/class/net/{netdev}", "mtu")
        description = {
            "device": name,
            "port": int(number),
            "identity": {key: device[key] for key in _IDENTITY},
            "emulated": device["emulated"],
            "pci": device["pci"],
            "switch": self._switches.get(port["netdev"]),
            **{key: port[key] for key in ("link_layer", "lid", "lifespan", "counters")},
            "at": time.monotonic(),
            "netdev": netdev,
            "netdev_mtu": int(mtu) if mtu else None,
            "gids": gids,
            "bond": _bond_beneath(netdev, port["link_layer"]),
        }
        if is_iwarp or port["link_layer"] == "InfiniBand":
            description["addresses"] = {ip: str(network.ip_address_of(each["gid"])) for ip, each in by_ip.items()}
        try:
            with contextlib.closing(open_device(name, int(number))) as opened:
                state = opened.query_port()
                lacks = _lacking(opened, _own_roce_address(gids) if port["link_layer"] == "Ethernet" else None)
                description.update(active_mtu=state.active_mtu, needs_grh=state.needs_grh, lacks=lacks)
        except OSError as error:
            description["error"] = describe_error(error)
        description["link"] = link_state(description)
        return description

    def _addressed_by_ip(self, port: dict[str, Any]) -> dict[str, Any]:
        """As if it were RoCE, with a GID for each address of its interface. That is how rdma_cm sees any port."""
        gids = [
            {"index": 0, "gid": network.gid_of(address), "type": None, "netdev": assignment.interface}
            for address, assignment in self._addresses.items()
            if assignment.interface == port["netdev"]
        ]
        return {"gids": gids, "link_layer": "Ethernet"}

    def _gids(self, port: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The address to send from, by IP version."""
        if self._wanted_gids and port["link_layer"] != "InfiniBand":
            port = {**port, "gids": [gid for gid in port["gids"] if self._is_wanted(gid)]}
        chosen = {}
        for version in (4, 6):
            gid = sysfs.choose_gid(port, version)
            if gid:
                assignment = self._addresses.get(network.ip_address_of(gid["gid"]))
                chosen[str(version)] = {key: gid[key] for key in ("gid", "index", "netdev")}
                chosen[str(version)].update(
                    subnet=assignment and assignment.subnet, is_tagged=network.is_vlan(gid["netdev"])
                )
        return chosen

    def _is_wanted(self, gid: dict[str, Any]) -> bool:
        for wanted in self._wanted_gids:
            if "/" in wanted and network.ip_address_of(gid["gid"]) in ipaddress.ip_network(wanted, strict=False):
                return True
            if fnmatch.fnmatchcase(gid["netdev"] or "", wanted):
                return True
        return False


def _bond_beneath(netdev: str | None, link_layer: str | None) -> dict[str, Any] | None:
    found: dict[str, Any] = {"netdev": netdev, "link_layer": link_layer}
    add_interfaces(found, _SYSFS)
    if "bond" not in found:
        return None
    return {**found["bond"], "down": [name for name, each in found["interfaces"].items() if each["up"] is False]}


def _own_roce_address(gids: dict[str, dict[str, Any]]) -> Address | None:
    return next((Address(each["gid"], each["index"]) for each in gids.values()), None)


def _lacking(device: Device, own: Address | None) -> list[str]:
    """The features that it says it has not, or refuses. Nothing advertises a transport, so each is tried."""
    limits = device.query_device()
    lacking = [name for name, has in (("atomics", limits.atomics), ("multicast", limits.multicast_groups)) if not has]
    for transport in ("uc", "ud"):
        try:
            device.create_queue_pair(transport, 1).close()
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.EOPNOTSUPP):
                lacking.append(transport)
    if own and "ud" not in lacking and not device.has_address_handles(own):
        lacking.append("ud")
    return lacking


def _mark_switch_managers(ports: list[dict[str, Any]]) -> None:
    """An HGX host manages its NVLink switches through a card that looks like any other. One function may say so."""
    cards = [port for port in ports if port["pci"] and port["link_layer"] == "InfiniBand"]
    slots = set()
    for port in cards:
        if "SW_MNG" in (sysfs.read_attribute(f"{_DEVICES}/{port['device']}", "device/vpd") or ""):
            slots.add(port["pci"].rpartition(".")[0])
    for port in cards:
        port["manages_switches"] = port["pci"].rpartition(".")[0] in slots


def link_state(port: dict[str, Any]) -> dict[str, Any]:
    """Enough to tell later whether the link went down, flapped, or belongs to a device that was made anew."""
    directory = f"{_DEVICES}/{port['device']}/ports/{port['port']}"
    try:
        # sysfs does not reuse inode numbers soon, so a re-created device has another.
        instance: int | None = os.stat(directory).st_ino
    except OSError:
        instance = None
    flap_counters = (
        sysfs.read_attribute(f"/sys/class/net/{port['netdev']}", "carrier_down_count") if port["netdev"] else None,
        sysfs.read_attribute(directory, "hw_counters/link_downed"),
        sysfs.read_attribute(directory, "counters/link_downed"),
    )
    return {
        "state": (sysfs.read_attribute(directory, "state") or "").rpartition(" ")[2] or None,
        "instance": instance,
        "downs": max((int(text) for text in flap_counters if text and text.isdigit()), default=0),
    }


def management_address() -> str:
    """An address at which the other nodes can probably reach this one."""
    for find in (_address_of_ssh_server, _address_of_hostname, _address_on_default_route):
        try:
            address = socket.getaddrinfo(find(), None, flags=socket.AI_NUMERICHOST)[0][4][0]
        except (OSError, IndexError):
            continue
        if isinstance(address, str) and not address.startswith(("127.", "::1", "fe80:")):
            return address
    return "127.0.0.1"


def _address_of_ssh_server() -> str:
    return os.environ.get("SSH_CONNECTION", "").split()[2]


def _address_of_hostname() -> str:
    return str(socket.getaddrinfo(socket.gethostname(), None)[0][4][0])


def _address_on_default_route() -> str:
    with open("/proc/net/route", encoding="ascii", errors="replace") as table:
        gateways = [row[2] for row in map(str.split, table) if row[1] == "00000000"]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        # Connecting a UDP socket only looks the route up: nothing is sent.
        probe.connect((socket.inet_ntoa(struct.pack("=I", int(gateways[0], 16))), 9))
        return str(probe.getsockname()[0])
