"""The lab's two networks, as lines for `ip -batch`."""

from __future__ import annotations

from collections.abc import Sequence

from .spec import DATA_BRIDGE, DATA_INTERFACE, FABRIC_ADDRESS, MANAGEMENT_BRIDGE, MANAGEMENT_INTERFACE, Node

_FABRIC_MAC = "02:77:00:00:00:fe"

# Under /proc/sys, to be set in a node once its interfaces exist and before they come up.
NODE_SYSCTLS = {
    f"net/ipv6/conf/{MANAGEMENT_INTERFACE}/disable_ipv6": "1",
    f"net/ipv6/conf/{DATA_INTERFACE}/disable_ipv6": "0",
    f"net/ipv6/conf/{DATA_INTERFACE}/accept_dad": "0",
    f"net/ipv6/conf/{DATA_INTERFACE}/accept_ra": "0",
    f"net/ipv6/conf/{DATA_INTERFACE}/router_solicitations": "0",
    f"net/ipv6/conf/{DATA_INTERFACE}/keep_addr_on_down": "1",
}


def bridges(nodes: Sequence[Node], mtu: int) -> list[str]:
    """In the fabric. Without snooping, multicast reaches every port."""
    return [
        "link set lo up",
        f"link add {MANAGEMENT_BRIDGE} address {_FABRIC_MAC} up type bridge mcast_snooping 0",
        f"link add {DATA_BRIDGE} mtu {mtu} up type bridge mcast_snooping 0",
        f"address add {FABRIC_ADDRESS}/24 dev {MANAGEMENT_BRIDGE}",
        *(_neighbour(node.management_address, node.management_mac, MANAGEMENT_BRIDGE) for node in nodes),
    ]


def plug(node: Node, mtu: int) -> list[str]:
    """In the fabric, once the node's two ports (veth ends or taps) exist."""
    return [
        f"link set {node.management_port} master {MANAGEMENT_BRIDGE} up",
        f"link set {node.data_port} mtu {mtu} master {DATA_BRIDGE} up",
    ]


def management_interface(node: Node, nodes: Sequence[Node]) -> list[str]:
    """In the node."""
    return [
        "link set lo up",
        f"link set {MANAGEMENT_INTERFACE} up",
        f"address replace {node.management_address}/24 dev {MANAGEMENT_INTERFACE}",
        _neighbour(FABRIC_ADDRESS, _FABRIC_MAC, MANAGEMENT_INTERFACE),
        *(_neighbour(n.management_address, n.management_mac, MANAGEMENT_INTERFACE) for n in nodes if n != node),
    ]


def data_interface(node: Node, nodes: Sequence[Node], mtu: int) -> list[str]:
    """In the node. Running it again restores whatever was lost when the interface went down."""
    peers = [peer for peer in nodes if peer != node]
    return [
        f"link set {DATA_INTERFACE} mtu {mtu} up",
        f"address replace {node.data_address}/24 dev {DATA_INTERFACE}",
        f"address replace {node.data_address6}/64 dev {DATA_INTERFACE} nodad",
        f"route replace 224.0.0.0/4 dev {DATA_INTERFACE}",
        *(_neighbour(peer.data_address, peer.data_mac, DATA_INTERFACE) for peer in peers),
        *(_neighbour(peer.data_address6, peer.data_mac, DATA_INTERFACE) for peer in peers),
    ]


def batch(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _neighbour(address: str, mac: str, interface: str) -> str:
    # All namespaces share one table of learnt neighbours, 1024 by default. Permanent entries do not count.
    return f"neighbour replace {address} lladdr {mac} dev {interface} nud permanent"
