"""What makes a network namespace a leaf or a spine: its settings, interfaces and routes."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Sequence
from typing import Any

from . import network
from .topology import Attachment, Link, Subnet, Switch, Topology

# Addresses, protocol and ports. The ready-made policy for these reuses the sending socket's random hash behind a veth.
_HASH_BY_5_TUPLE = {"fib_multipath_hash_fields": "0x37", "fib_multipath_hash_policy": "3"}
_ROUTER_SYSCTLS = {
    "net/ipv4/ip_forward": "1",
    "net/ipv6/conf/all/forwarding": "1",
    "net/ipv4/conf/all/rp_filter": "0",
    # A trace learns which link its probe came in by, however many probes there are.
    "net/ipv4/icmp_errors_use_inbound_ifaddr": "1",
    "net/ipv4/icmp_ratemask": "0",
    "net/ipv6/icmp/ratemask": "\n",
    **{f"net/{family}/{name}": value for family in ("ipv4", "ipv6") for name, value in _HASH_BY_5_TUPLE.items()},
}
#: Under /proc/sys. Linux has the first from 5.14 and the second from 6.11.
HASH_FIELDS, HASH_SEED = "net/ipv4/fib_multipath_hash_fields", "net/ipv4/fib_multipath_hash_seed"


def wiring(switch: Switch, topology: Topology, mtu: int, *, seeded: bool) -> dict[str, Any]:
    """For `machine.py`. A `seeded` switch chooses the same paths in every lab, and not only in this one."""
    cables, interfaces, sysctls = [], ["link set lo up"], dict(_ROUTER_SYSCTLS)
    for end, peers in switch.neighbours:
        cables += [network.cable(end.bridge_port, end.interface, end.mac), network.join_bridge(end, mtu)]
        interfaces += network.bring_up(end, peers, mtu)
        sysctls[f"net/ipv4/conf/{end.interface}/rp_filter"] = "0"
        sysctls |= {f"net/ipv6/conf/{end.interface}/{name}": value for name, value in network.IPV6_SETTINGS.items()}
    if seeded:
        sysctls[HASH_SEED] = str(zlib.crc32(switch.name.encode()) >> 1)
    interfaces += routes(switch, topology, down=())
    return {"cables": network.batch(cables), "sysctls": sysctls, "interfaces": network.batch(interfaces), "rules": {}}


def routes(switch: Switch, topology: Topology, down: Collection[Link]) -> list[str]:
    """What a routing protocol would settle on: every shortest path that crosses no link that is `down`."""
    lines = []
    for subnet in topology.subnets:
        if subnet != switch.subnet:
            lines += _route(subnet, _next_hops(switch, subnet, down))
    return lines


def _next_hops(switch: Switch, subnet: Subnet, down: Collection[Link]) -> list[Attachment]:
    hops = []
    for link in switch.links:
        last_link = Link(subnet.number, link.spine_number)
        if link in down or last_link in down:
            continue
        if switch.subnet:
            hops.append(link.spine_end)
        elif link == last_link:
            hops.append(link.leaf_end)
    return hops


def _route(subnet: Subnet, hops: Sequence[Attachment]) -> list[str]:
    if not hops:
        return [f"route replace unreachable {prefix}" for prefix in subnet.prefixes]
    prefix, prefix6 = subnet.prefixes
    return [
        f"route replace {prefix}" + "".join(f" nexthop via {hop.address}" for hop in hops),
        f"route replace {prefix6}" + "".join(f" nexthop via {hop.address6}" for hop in hops),
    ]
