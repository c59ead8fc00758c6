"""The bridges and the nodes' interfaces, as lines for `ip -batch`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .spec import FABRIC_ADDRESS, MANAGEMENT_BRIDGE, MANAGEMENT_INTERFACE, Node
from .topology import ALL_PREFIXES, Attachment, Port, Topology

_FABRIC_MAC = "02:77:00:00:00:fe"
_FIRST_RAIL_TABLE = 100
# An address is usable at once, and an interface asks nothing of its neighbours.
IPV6_SETTINGS = {
    "disable_ipv6": "0",
    "accept_dad": "0",
    "accept_ra": "0",
    "router_solicitations": "0",
    "keep_addr_on_down": "1",
}


def node_sysctls(node: Node) -> dict[str, str]:
    """Under /proc/sys, to be set in a node once its interfaces exist and before they come up."""
    sysctls = {f"net/ipv6/conf/{MANAGEMENT_INTERFACE}/disable_ipv6": "1"}
    for port in node.ports:
        interface = port.end.interface
        sysctls |= {f"net/ipv6/conf/{interface}/{name}": value for name, value in IPV6_SETTINGS.items()}
        if port.subnet.leaf:
            # A packet may come from any rail, and so from another port of this same node.
            sysctls["net/ipv4/conf/all/rp_filter"] = "0"
            sysctls[f"net/ipv4/conf/{interface}/rp_filter"] = "0"
            sysctls[f"net/ipv4/conf/{interface}/accept_local"] = "1"
    return sysctls


def bridges(nodes: Sequence[Node], topology: Topology, mtu: int) -> list[str]:
    """In the fabric. Without snooping, multicast reaches every port."""
    data_bridges = [subnet.bridge for subnet in topology.subnets] + [link.bridge for link in topology.links]
    return [
        "link set lo up",
        f"link add {MANAGEMENT_BRIDGE} address {_FABRIC_MAC} up type bridge mcast_snooping 0",
        *(f"link add {bridge} mtu {mtu} up type bridge mcast_snooping 0" for bridge in data_bridges),
        f"address add {FABRIC_ADDRESS}/24 dev {MANAGEMENT_BRIDGE}",
        *(_neighbour(node.management_address, node.management_mac, MANAGEMENT_BRIDGE) for node in nodes),
    ]


def cable(bridge_port: str, interface: str, mac: str) -> str:
    """In the fabric. `machine.py` fills in the namespace."""
    return f"link add {bridge_port} type veth peer name {interface} address {mac} netns NAMESPACE"


def plug(node: Node, mtu: int) -> list[str]:
    """In the fabric, once the node's ports (veth ends or taps) exist."""
    management = f"link set {node.management_port} master {MANAGEMENT_BRIDGE} up"
    return [management, *(join_bridge(port.end, mtu) for port in node.ports)]


def join_bridge(end: Attachment, mtu: int) -> str:
    return f"link set {end.bridge_port} mtu {mtu} master {end.bridge} up"


def management_interface(node: Node, nodes: Sequence[Node]) -> list[str]:
    """In the node."""
    return [
        "link set lo up",
        f"link set {MANAGEMENT_INTERFACE} up",
        f"address replace {node.management_address}/24 dev {MANAGEMENT_INTERFACE}",
        _neighbour(FABRIC_ADDRESS, _FABRIC_MAC, MANAGEMENT_INTERFACE),
        *(_neighbour(n.management_address, n.management_mac, MANAGEMENT_INTERFACE) for n in nodes if n != node),
    ]


def data_interfaces(node: Node, mtu: int) -> list[str]:
    """In the node."""
    return [line for port in node.ports for line in data_interface(port, node.topology, mtu)]


def data_interface(port: Port, topology: Topology, mtu: int) -> list[str]:
    """In the node. Running it again restores whatever was lost when the interface went down."""
    peers = [peer.end for peer in port.subnet.ports if peer != port]
    multicast = f"route replace 224.0.0.0/4 dev {port.end.interface} metric {port.rail}"
    if not port.subnet.leaf:
        return [*bring_up(port.end, peers, mtu), multicast]
    return [*bring_up(port.end, [*peers, port.subnet.gateway], mtu), multicast, *_routes(port, topology)]


def bring_up(end: Attachment, peers: Iterable[Attachment], mtu: int) -> list[str]:
    """In a node or a switch."""
    return [
        f"link set {end.interface} mtu {mtu} up",
        f"address replace {end.address}/{end.prefix_length} dev {end.interface}",
        f"address replace {end.address6}/64 dev {end.interface} nodad",
        *(_neighbour(address, peer.mac, end.interface) for peer in peers for address in peer.addresses),
    ]


def routing_rules(node: Node) -> dict[str, str]:
    """In the node, by `ip`'s option for the family. What is bound to a port or its address leaves by that port."""
    rules: dict[str, list[str]] = {}
    for port in node.ports:
        if not port.subnet.leaf:
            continue
        for family, address in zip(("-4", "-6"), port.end.addresses, strict=True):
            for selector in f"from {address}", f"oif {port.end.interface}":
                rules.setdefault(family, []).append(f"rule add {selector} table {_table(port)}")
    return {family: batch(lines) for family, lines in rules.items()}


def batch(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _routes(port: Port, topology: Topology) -> list[str]:
    """The port's own table reaches every rail. The main one takes a packet out on the rail of its destination."""
    device, gateways = f"dev {port.end.interface}", port.subnet.gateway.addresses
    lines = [f"route replace {prefix} {device} table {_table(port)}" for prefix in port.subnet.prefixes]
    for prefix, gateway in zip(ALL_PREFIXES, gateways, strict=True):
        lines.append(f"route replace {prefix} via {gateway} {device} table {_table(port)}")
    for subnet in topology.subnets:
        if subnet.rail == port.rail and subnet != port.subnet:
            for prefix, gateway in zip(subnet.prefixes, gateways, strict=True):
                lines.append(f"route replace {prefix} via {gateway} {device}")
    return lines


def _table(port: Port) -> int:
    return _FIRST_RAIL_TABLE + port.rail


def _neighbour(address: str, mac: str, interface: str) -> str:
    # All namespaces share one table of learnt neighbours, 1024 by default. Permanent entries do not count.
    return f"neighbour replace {address} lladdr {mac} dev {interface} nud permanent"
