"""What the host knows of the network beyond its ports: subnets, VLANs and switches. Any of it may be missing."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import shutil
import socket
import subprocess
import sys
from typing import NamedTuple, Union

from ..counters import sysfs
from ..netlink import codec
from ..netlink.connection import NetlinkSocket

_SECONDS = 10.0
_GET_ADDRESSES = 22
_ADDRESS_HEADER_BYTES = 8
_PEER_OR_OWN, _OWN = 1, 2
_LLDP_NAME = ".chassis.name"

IpAddress = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]


def ip_address_of(gid: str) -> IpAddress:
    address = ipaddress.IPv6Address(gid)
    return address.ipv4_mapped or address


def gid_of(address: IpAddress) -> str:
    """As sysfs spells it."""
    packed = address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed
    return packed.hex(":", 2)


class Assignment(NamedTuple):
    subnet: str
    interface: str


def addresses() -> dict[IpAddress, Assignment]:
    """All of the host's."""
    found = {}
    with contextlib.suppress(OSError), contextlib.closing(NetlinkSocket(socket.NETLINK_ROUTE, None, _SECONDS)) as link:
        names = dict(socket.if_nameindex())
        for reply in link.request((_GET_ADDRESSES, codec.DUMP, bytes(_ADDRESS_HEADER_BYTES))):
            if reply[0] in (socket.AF_INET, socket.AF_INET6):
                attributes = codec.Attributes(reply[_ADDRESS_HEADER_BYTES:])
                address = ipaddress.ip_address(attributes.raw(_OWN if _OWN in attributes else _PEER_OR_OWN))
                subnet = ipaddress.ip_network(f"{address}/{reply[1]}", strict=False)
                interface = names.get(int.from_bytes(reply[4:_ADDRESS_HEADER_BYTES], sys.byteorder), "")
                found[address] = Assignment(str(subnet), interface)
    return found


def is_vlan(interface: str | None) -> bool:
    return "DEVTYPE=vlan" in (sysfs.read_attribute(f"/sys/class/net/{interface}", "uevent") or "").split()


def switches() -> dict[str, str]:
    """By interface, the name that the switch at its far end gives lldpd."""
    program = shutil.which("lldpctl", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]))
    if program is None:
        return {}
    try:
        done = subprocess.run([program, "-f", "keyvalue"], capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return {}
    found = {}
    for line in done.stdout.decode(errors="replace").splitlines():
        key, _unused, name = line.partition("=")
        if key.startswith("lldp.") and key.endswith(_LLDP_NAME):
            found[key[len("lldp.") : -len(_LLDP_NAME)]] = name
    return found
