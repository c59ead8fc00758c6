"""The shape of the data network, and the name and address of everything in it.

Each rail is one subnet, or one for each of its leaves. Every subnet is a bridge in the fabric, and so is every link
between a leaf and a spine. All frames therefore cross the fabric, where faults and captures reach them unseen.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from rdmacheck.errors import InputError

MAX_RAILS = 8
# On all rails together.
MAX_LEAVES = 64
MAX_SPINES = 16
# Every subnet and link lies within these.
ALL_PREFIXES = ("10.0.0.0/8", "fd00::/8")
_GATEWAY = 254


@dataclass(frozen=True)
class Attachment:
    """An interface of a node or a switch, and the bridge in the fabric that its cable leads to."""

    interface: str
    address: str
    address6: str
    prefix_length: int
    mac: str
    bridge: str
    # The cable's other end.
    bridge_port: str

    @property
    def addresses(self) -> tuple[str, str]:
        return self.address, self.address6


@dataclass(frozen=True)
class Subnet:
    number: int
    rail: int
    # The nodes' numbers.
    members: tuple[int, ...]
    leaf: str | None

    @property
    def bridge(self) -> str:
        if self.leaf:
            return self.leaf
        return f"data{self.rail}" if self.rail else "data"

    @property
    def prefixes(self) -> tuple[str, str]:
        return f"10.77.{self.number}.0/24", f"fd77:{self.number}::/64"

    @property
    def gateway(self) -> Attachment:
        return self.attach(_GATEWAY, "nodes", f"{self.leaf}-nodes")

    @property
    def ports(self) -> list[Port]:
        return [Port(member, self) for member in self.members]

    def attach(self, host: int, interface: str, bridge_port: str) -> Attachment:
        addresses = f"10.77.{self.number}.{host}", f"fd77:{self.number}::{host}"
        mac = f"02:77:00:00:{self.number:02x}:{host:02x}"
        return Attachment(interface, *addresses, 24, mac, self.bridge, bridge_port)


@dataclass(frozen=True)
class Port:
    """Where a node meets one rail."""

    node_number: int
    subnet: Subnet

    @property
    def node(self) -> str:
        return f"node{self.node_number}"

    @property
    def rail(self) -> int:
        return self.subnet.rail

    @property
    def name(self) -> str:
        return f"{self.node}/{self.end.interface}" if self.rail else self.node

    @property
    def end(self) -> Attachment:
        suffix = f"r{self.rail}" if self.rail else ""
        return self.subnet.attach(self.node_number, data_interface(self.rail), f"d{self.node_number}{suffix}")

    @property
    def exits(self) -> list[str]:
        """The bridge ports at which a fault here takes its toll."""
        return [self.end.bridge_port]


@dataclass(frozen=True)
class Link:
    leaf_number: int
    spine_number: int

    @property
    def leaf(self) -> str:
        return f"leaf{self.leaf_number}"

    @property
    def spine(self) -> str:
        return f"spine{self.spine_number}"

    @property
    def name(self) -> str:
        return f"{self.leaf},{self.spine}"

    @property
    def bridge(self) -> str:
        return f"link{self.leaf_number}.{self.spine_number}"

    @property
    def spine_end(self) -> Attachment:
        return self._attach(1, self.spine, self.leaf)

    @property
    def leaf_end(self) -> Attachment:
        return self._attach(2, self.leaf, self.spine)

    @property
    def exits(self) -> list[str]:
        return [self.leaf_end.bridge_port, self.spine_end.bridge_port]

    def _attach(self, host: int, switch: str, peer: str) -> Attachment:
        leaf, spine = self.leaf_number, self.spine_number
        addresses = f"10.{100 + spine}.{leaf}.{host}", f"fd78:{spine}:{leaf}::{host}"
        mac = f"02:78:00:{spine:02x}:{leaf:02x}:{host:02x}"
        return Attachment(peer, *addresses, 30, mac, self.bridge, f"{switch}-{peer}")


@dataclass(frozen=True)
class Switch:
    name: str
    links: tuple[Link, ...]
    # Only a leaf has one.
    subnet: Subnet | None = None

    @property
    def ports(self) -> list[Port]:
        return self.subnet.ports if self.subnet else []

    @property
    def neighbours(self) -> list[tuple[Attachment, list[Attachment]]]:
        """Each of the switch's interfaces, with those that it reaches directly."""
        if self.subnet is None:
            return [(link.spine_end, [link.leaf_end]) for link in self.links]
        uplinks = [(link.leaf_end, [link.spine_end]) for link in self.links]
        return [(self.subnet.gateway, [port.end for port in self.ports]), *uplinks]

    @property
    def exits(self) -> list[str]:
        return [peer.bridge_port for _, peers in self.neighbours for peer in peers]


Target = Port | Link | Switch


def data_interface(rail: int) -> str:
    return f"data{rail}"


@dataclass(frozen=True)
class Topology:
    nodes: int
    rails: int = 1
    # On each rail. With none, nothing is routed.
    leaves: int = 0
    spines: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether the data network is a single bridge."""
        return self.rails == 1 and not self.leaves

    @cached_property
    def subnets(self) -> list[Subnet]:
        subnets: list[Subnet] = []
        for rail in range(self.rails):
            for members in self._blocks():
                number = len(subnets) + 1
                subnets.append(Subnet(number, rail, members, f"leaf{number}" if self.leaves else None))
        return subnets

    @cached_property
    def links(self) -> list[Link]:
        return [Link(subnet.number, spine) for subnet in self.subnets for spine in range(1, self.spines + 1)]

    @cached_property
    def switches(self) -> list[Switch]:
        leaves = [Switch(subnet.leaf, self._links_of(subnet.leaf), subnet) for subnet in self.subnets if subnet.leaf]
        spines = dict.fromkeys(link.spine for link in self.links)
        return leaves + [Switch(name, self._links_of(name)) for name in spines]

    @property
    def ports(self) -> list[Port]:
        return [port for subnet in self.subnets for port in subnet.ports]

    @property
    def bridge_ports(self) -> list[str]:
        switch_ends = [end for switch in self.switches for end, _ in switch.neighbours]
        return [end.bridge_port for end in [*switch_ends, *(port.end for port in self.ports)]]

    def ports_of(self, node_number: int) -> list[Port]:
        """By rail."""
        return [Port(node_number, subnet) for subnet in self.subnets if node_number in subnet.members]

    def check(self) -> None:
        """Raises InputError if no lab can have this shape."""
        if not 1 <= self.rails <= MAX_RAILS:
            raise InputError(f"a lab has 1 to {MAX_RAILS} rails, not {self.rails}")
        if not self.leaves and not self.spines:
            return
        if not self.leaves or not self.spines:
            raise InputError("--leaves and --spines go together: give both for a routed lab, or neither")
        if not 1 <= self.spines <= MAX_SPINES:
            raise InputError(f"a routed lab has 1 to {MAX_SPINES} spines, not {self.spines}")
        if not 1 <= self.leaves * self.rails <= MAX_LEAVES:
            raise InputError(f"a routed lab has 1 to {MAX_LEAVES} leaves on all rails, not {self.leaves * self.rails}")
        if self.leaves > self.nodes:
            raise InputError(f"{self.leaves} leaves on a rail need at least as many nodes, not {self.nodes}")

    def _blocks(self) -> list[tuple[int, ...]]:
        """Consecutive runs of nodes, whose lengths differ by one at most."""
        blocks: list[list[int]] = [[] for _ in range(self.leaves or 1)]
        for index in range(self.nodes):
            blocks[index * len(blocks) // self.nodes].append(index + 1)
        return [tuple(block) for block in blocks]

    def _links_of(self, switch: str) -> tuple[Link, ...]:
        return tuple(link for link in self.links if switch in (link.leaf, link.spine))
