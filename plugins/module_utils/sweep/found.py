"""What a sweep has found so far, and what an earlier one found. `docs/sweep.md` describes the record."""

from __future__ import annotations

from collections import Counter
from typing import Any, Dict, Mapping, Tuple

from .attributes import SWITCH, NodeInfo, PortInfo

#: A node's key and a port's number.
Socket = Tuple[str, int]
Record = Dict[str, Any]

_STUCK_FLAPS = 0xFF


class Node:
    def __init__(self, key: str, info: NodeInfo, route: bytes) -> None:
        #: Its GUID, with a suffix if another node had that first.
        self.key = key
        self.info, self.route = info, route
        self.is_switch = info.kind == SWITCH
        self.record: Record = {"guid": info.guid, "kind": info.kind, "device_id": info.device_id}
        self.record["port_count"] = info.port_count
        #: The port that holds its capabilities.
        self.own_port: PortInfo | None = None


class Found:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.cables: list[Record] = []
        #: The end of a cable at each socket, and the far end.
        self.plugged: dict[Socket, tuple[Record, Record]] = {}
        #: Why nothing is known of what lies beyond these.
        self.blind: dict[Socket, str] = {}

    def add_node(self, info: NodeInfo, route: bytes) -> Node:
        key, twins = info.guid, 1
        while key in self.nodes:
            twins += 1
            key = f"{info.guid}+{twins}"
        self.nodes[key] = Node(key, info, route)
        return self.nodes[key]

    def add_cable(self, near: Socket, far: Socket) -> Record:
        one, other = {"node": near[0], "port": near[1]}, {"node": far[0], "port": far[1]}
        self.plugged[near], self.plugged[far] = (one, other), (other, one)
        self.blind.pop(near, None)
        self.blind.pop(far, None)
        self.cables.append({"ends": [one, other]})
        return self.cables[-1]

    def beyond(self, socket: Socket) -> Socket | None:
        """The far end of its cable, by the GUID that it gives."""
        if socket not in self.plugged:
            return None
        far = self.plugged[socket][1]
        return self.nodes[far["node"]].info.guid, far["port"]

    def give_to_twin(self, socket: Socket) -> None:
        """The cable that was taken to end here ends at another switch, which has the same GUID."""
        end, far = self.plugged.pop(socket)
        end["node"] = self.add_node(self.nodes[socket[0]].info, b"").key
        self.plugged[end["node"], end["port"]] = end, far

    def record(self) -> Record:
        return {
            "nodes": {key: node.record for key, node in self.nodes.items()},
            "cables": self.cables,
            "blind": [{"node": key, "port": port, "why": why} for (key, port), why in self.blind.items()],
        }


class Earlier:
    """An earlier sweep's record, or none. It says only where to look: cables and counters are always read afresh."""

    def __init__(self, record: Mapping[str, Any] | None) -> None:
        record = record or {"nodes": {}, "cables": []}
        twins = {node["guid"] for key, node in record["nodes"].items() if key != node["guid"]}
        self._nodes = {key: node for key, node in record["nodes"].items() if node["guid"] not in twins}
        self._blind = {(each["node"], each["port"]) for each in record.get("blind", ())}
        self._ends: dict[Socket, Record] = {}
        self._adapters: dict[Socket, tuple[NodeInfo, int]] = {}
        self.beyond: dict[Socket, Socket] = {}
        for cable in record["cables"]:
            one, other = ((end["node"], end["port"]) for end in cable["ends"])
            self.beyond[one], self.beyond[other] = other, one
            self._ends[one], self._ends[other] = cable["ends"]
        holders = Counter(end.get("lid") for end in self._ends.values())
        for socket, end in self._ends.items():
            # Only the end at an adapter has a LID, and one that was shared tells nobody apart.
            if end.get("lid") and holders[end["lid"]] == 1 and (node := self._nodes.get(end["node"])):
                info = NodeInfo(
                    node["kind"], node["port_count"], node["guid"], end["guid"], node["device_id"], socket[1]
                )
                self._adapters[self.beyond[socket]] = info, end["lid"]

    def adapter_beyond(self, socket: Socket) -> tuple[NodeInfo, int] | None:
        """With its LID."""
        return self._adapters.get(socket)

    def description(self, key: str) -> str | None:
        return self._nodes[key].get("description") if key in self._nodes else None

    def was_dark(self, socket: Socket) -> bool:
        return socket[0] in self._nodes and socket not in self.beyond and socket not in self._blind

    def may_have_restarted(self, end: Record) -> bool:
        """Its link has been down since or can no longer say so, or its counters have started again."""
        old = self._ends.get((end["node"], end["port"]))
        if old is None:
            return False
        flaps = {(each.get("errors") or {}).get("link_downed", 0) for each in (old, end)}
        before, now = ((each.get("traffic") or {}).get("port_rcv_packets", 0) for each in (old, end))
        return len(flaps) > 1 or _STUCK_FLAPS in flaps or now < before
