"""Describe the ports that a run may send from, and the state of their links."""

from __future__ import annotations

import fnmatch
import os
import re
import socket
import struct
from typing import Any, Sequence

from ..counters import sysfs
from ..verbs.devices import open_device

_DEVICES = "/sys/class/infiniband"


def describe_error(error: OSError) -> str:
    return error.strerror or str(error)


def _natural_order(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def survey_ports(patterns: Sequence[str] | None) -> list[dict[str, Any]]:
    """The ports that match `DEVICE` or `DEVICE/PORT` patterns, in the patterns' order. None means all."""
    names = sorted(sysfs.list_devices(), key=_natural_order)
    ports: dict[tuple[str, str], dict[str, Any]] = {}
    for pattern in patterns or ["*"]:
        device_pattern, _unused, wanted = pattern.partition("/")
        for name in fnmatch.filter(names, device_pattern):
            device = sysfs.read_device(name)
            for number in device["ports"]:
                if wanted in ("", number) and (name, number) not in ports:
                    ports[name, number] = _describe_port(name, device, number)
    return list(ports.values())


def _describe_port(name: str, device: dict[str, Any], number: str) -> dict[str, Any]:
    port = device["ports"][number]
    gids = {str(version): sysfs.choose_gid(port, version) for version in (4, 6)}
    description = {
        "device": name,
        "port": int(number),
        "identity": {
            key: device[key] for key in ("driver", "parent", "hca_type", "node_type", "node_guid", "firmware")
        },
        "emulated": device["emulated"],
        **{key: port[key] for key in ("link_layer", "lid", "netdev", "lifespan", "counters")},
        "netdev_mtu": port["mtu"],
        "gids": {version: {"gid": gid["gid"], "index": gid["index"]} for version, gid in gids.items() if gid},
    }
    try:
        opened = open_device(name, int(number))
        try:
            description["active_mtu"] = opened.query_port().active_mtu
        finally:
            opened.close()
    except OSError as error:
        description["error"] = describe_error(error)
    description["link"] = link_state(description)
    return description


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
