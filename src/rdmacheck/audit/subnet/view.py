"""A sweep, or a cabling file, with its nodes named and its cables found by either end."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from rdmacheck.audit.lanes import SLOWEST_BY_DESIGN
from rdmacheck.audit.subnet.names import Name, name_nodes
from rdmacheck.evidence.sweep import Cable, End, Node, Socket, Sweep
from rdmacheck.support.ibnetdiscover import Wiring

#: In Gb/s, as sysfs gives them. A sweep cannot tell FDR10 from QDR.
_LANE_RATES = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}


class Rate(NamedTuple):
    width: int
    speed: str

    def __str__(self) -> str:
        return f"{self.width}x{self.speed} ({self.gigabits:g} Gb/s)"

    @property
    def gigabits(self) -> float:
        return self.width * _LANE_RATES[self.speed]

    @property
    def has_lost_lanes(self) -> bool:
        """No port is made so narrow at this speed."""
        return self.gigabits < SLOWEST_BY_DESIGN.get(self.width, 0)


@dataclass(slots=True, eq=False)
class Side:
    """One port, whether or not it has a cable."""

    socket: Socket
    node: Node
    name: Name
    end: End

    def __str__(self) -> str:
        return f"{self.name.text}/{self.end.port}"

    @property
    def is_switch(self) -> bool:
        return self.node.kind == "switch"

    @property
    def lids(self) -> range:
        """Empty until a subnet manager has given it one."""
        holder = self.node if self.is_switch else self.end
        return range(holder.lid, holder.lid + (1 << holder.lmc)) if holder.lid else range(0)


@dataclass(slots=True, eq=False)
class Link:
    """A cable. An adapter's side comes first."""

    sides: tuple[Side, Side]
    cable: Cable

    def __str__(self) -> str:
        return " <-> ".join(map(str, self.sides))

    @property
    def rate(self) -> Rate | None:
        width, speed = self.cable.width, self.cable.speed
        return Rate(width, speed) if width and speed and speed in _LANE_RATES else None

    @property
    def is_active(self) -> bool:
        return self.cable.state == "ACTIVE"

    def opposite(self, socket: Socket) -> Side:
        return self.sides[self.sides[0].socket == socket]


class Subnet:
    def __init__(self, sweep: Sweep, mapped: Mapping[str, str]) -> None:
        self.sweep, self.nodes = sweep, sweep.nodes
        self.names = name_nodes(sweep.nodes, mapped)
        self.links = [self._link(cable) for cable in sweep.cables]
        self.link_at = {side.socket: link for link in self.links for side in link.sides}
        self.blind = {(port.node, port.port): port.why for port in sweep.blind}

    @classmethod
    def of_wiring(cls, wiring: Wiring, mapped: Mapping[str, str]) -> "Subnet":
        keys = {name: node.guid or name for name, node in wiring.nodes.items()}
        nodes = {
            keys[name]: Node(keys[name], node.kind, node.device_id, node.port_count, node.description)
            for name, node in wiring.nodes.items()
        }
        cables = [
            Cable((End(keys[one[0]], one[1]), End(keys[other[0]], other[1])), None, width, speed)
            for one, other, width, speed in wiring.cables
        ]
        return cls(Sweep(time=datetime.now(UTC), nodes=nodes, cables=cables), mapped)

    def side(self, end: End) -> Side:
        return Side(end.socket, self.nodes[end.node], self.names[end.node], end)

    def _link(self, cable: Cable) -> Link:
        one, other = map(self.side, cable.ends)
        return Link((one, other) if _rank(one) <= _rank(other) else (other, one), cable)

    @cached_property
    def sides(self) -> list[Side]:
        return [side for link in self.links for side in link.sides]

    @cached_property
    def hosts(self) -> list[str]:
        return sorted({name.host for name in self.names.values() if name.host})

    @cached_property
    def shared_guids(self) -> dict[str, list[Side]]:
        """Each GUID of a node or a port that several nodes have, with their ports."""
        holders: dict[str, list[Side]] = defaultdict(list)
        for side in self.sides:
            holders[side.node.guid].append(side)
            if side.end.guid and side.end.guid != side.node.guid:
                holders[f"port {side.end.guid}"].append(side)
        return {guid: sides for guid, sides in holders.items() if len({side.end.node for side in sides}) > 1}

    @cached_property
    def shared_lids(self) -> dict[int, list[Side]]:
        """Each LID that several ports answer to, with one side for each. A switch counts once."""
        owners = {side.end.node if side.is_switch else side.socket: side for side in self.sides}
        holders: dict[int, list[Side]] = defaultdict(list)
        for side in owners.values():
            for lid in side.lids:
                holders[lid].append(side)
        # Ranges of LIDs that overlap are one clash, under the first that they share.
        clashes: dict[tuple[Side, ...], int] = {}
        for lid in sorted(lid for lid, sides in holders.items() if len(sides) > 1):
            clashes.setdefault(tuple(holders[lid]), lid)
        return {lid: list(sides) for sides, lid in clashes.items()}

    @cached_property
    def twins(self) -> set[str]:
        """The nodes that no GUID tells apart."""
        return {side.end.node for sides in self.shared_guids.values() for side in sides}

    @cached_property
    def confused(self) -> set[str]:
        """The nodes whose counters may be another's."""
        return self.twins | {side.end.node for sides in self.shared_lids.values() for side in sides}

    def has_errors_read(self, side: Side) -> bool:
        is_read = side.end.errors is not None and side.node.capabilities is not None
        return is_read and side.end.node not in self.confused


def _rank(side: Side) -> tuple[bool, str, int]:
    return side.is_switch, side.name.text, side.end.port
