"""Walk a subnet outwards from the local port, and read each node's counters as soon as its LID is known.

Directed routes need no subnet manager, and lead only through switches. A cable between switches is crossed from both
sides, which is what shows two switches with one GUID. With an earlier sweep, the walk leaves out that second crossing,
the descriptions, the GUIDs of adapters that kept their LIDs, and the ports that were dark and have received nothing.
"""

from __future__ import annotations

from typing import Generator, Optional

from . import attributes
from .attributes import NODE_DESCRIPTION, NODE_INFO, PORT_INFO, NodeInfo, PortInfo
from .found import Earlier, Found, Node, Record, Socket
from .port_counters import CounterReader
from .window import Agent, Get, Guess, Lane, NoAnswerError, Task, Window

_LONGEST_ROUTE = 63
_HIGHEST_UNICAST_LID = 0xBFFF
#: Each Get that an M_Key turns away sends the subnet manager a trap. So the walk stops when so many nodes have been
#: silent, and none has answered but the local one and its neighbour.
_MOST_EARLY_SILENCES, _NEAREST_NODES = 8, 2
_NOT_REACHED = "the sweep stopped before it got there"
_UP_FROM_ONE_SIDE = "it was up from one side and down from the other: it flaps, or two switches share a GUID"

_MaybeNode = Generator[Get, bytes, Optional[NodeInfo]]
_Answer = Generator[Get, bytes, bool]


class Walk:
    def __init__(self, window: Window, subnet: Lane, performance: Lane, service_level: int, earlier: Earlier) -> None:
        self._window, self._subnet, self._performance = window, subnet, performance
        self._service_level, self._earlier = service_level, earlier
        self._found = Found()
        self._dark: set[Socket] = set()
        self._doubted: set[str] = set()
        self._silences = 0
        self._readers: dict[str, CounterReader] = {}
        #: Another adapter has the LID by which one was recognised, so the record is wrong.
        self.was_misled = False

    def run(self) -> Record:
        """Raises OSError if the local port leads nowhere."""
        self._subnet.waiting.append(self._begin())
        self._window.run(self._subnet, self._performance)
        return {"stopped": self._window.stopped, **self._found.record()}

    def _begin(self) -> Task:
        local = self._subnet.port
        try:
            info = attributes.node_info((yield b"", NODE_INFO, 0))
            own_port = PortInfo((yield b"", PORT_INFO, info.port))
        except NoAnswerError as error:
            raise OSError(f"{local} does not answer its own host ({error}); does the subnet need an M_Key?") from None
        node = self._found.add_node(info, b"")
        self._queue(node, explore=node.is_switch)
        if node.is_switch:
            return
        if not own_port.is_up:
            raise OSError(f"{local} is down, so no subnet can be reached from it")
        self._lose_sight((node.key, info.port), _NOT_REACHED)
        yield from self._visit(node, info.port)
        if (node.key, info.port) in self._found.plugged:
            self._read_adapter(node, info, own_port)

    def _describe(self, node: Node, *, afresh: bool = False) -> Task:
        known = None if afresh else self._earlier.description(node.key)
        try:
            node.record["description"] = known or attributes.description((yield node.route, NODE_DESCRIPTION, 0))
        except NoAnswerError:
            node.record["description"] = ""

    def _explore(self, switch: Node) -> Task:
        numbers = range(1, switch.info.port_count + 1)
        try:
            switch.own_port = PortInfo((yield switch.route, PORT_INFO, 0))
        except NoAnswerError as error:
            for number in numbers:
                self._lose_sight((switch.key, number), f"the switch gave no PortInfo ({error})")
            return
        switch.record.update(lid=switch.own_port.lid, lmc=switch.own_port.lmc)
        reader = self._reader_at(switch.own_port.lid)
        were_dark = [number for number in numbers if reader and self._earlier.was_dark((switch.key, number))]
        for number in numbers:
            if number not in were_dark:
                yield from self._visit(switch, number)
        if reader:
            self._readers[switch.key] = reader
            self._performance.waiting.append(self._read_switch(switch, reader, were_dark))

    def _visit(self, near: Node, number: int) -> Task:
        """Find out what is plugged into one port."""
        socket, route = (near.key, number), near.route + bytes([number])
        if len(route) > _LONGEST_ROUTE:
            self._lose_sight(socket, f"it is more than {_LONGEST_ROUTE} hops away")
            return
        if (yield from self._is_crossed_already(socket, route)) or (yield from self._recognise_adapter(socket, route)):
            return
        try:
            port = PortInfo((yield near.route, PORT_INFO, number))
        except NoAnswerError as error:
            self._lose_sight(socket, f"its state could not be read ({error})")
            return
        if not port.is_up:
            self._note_dark(socket)
            return
        info = yield from self._ask_who(socket, route)
        if info is None or self._found.beyond(socket) == (info.guid, info.port):
            return
        far, cable = self._join(socket, info, route)
        _note_link(cable, port, near.own_port or port)
        if not far.is_switch:
            yield from self._ask_adapter(far, info, route, cable)

    def _is_crossed_already(self, socket: Socket, route: bytes) -> _Answer:
        known = self._found.beyond(socket)
        if known is None or known == self._earlier.beyond.get(socket):
            return known is not None
        try:
            info = attributes.node_info((yield Guess(route), NODE_INFO, 0))
        except NoAnswerError:
            return False
        return (info.guid, info.port) == known

    def _recognise_adapter(self, socket: Socket, route: bytes) -> _Answer:
        """One Get is enough for an adapter that has its earlier LID: a subnet manager gives each GUID its own."""
        remembered = self._earlier.adapter_beyond(socket)
        if remembered is None:
            return False
        info, lid = remembered
        try:
            port = PortInfo((yield Guess(route), PORT_INFO, info.port))
        except NoAnswerError:
            return False
        if (port.lid, port.entered_by) != (lid, info.port):
            return False
        adapter, cable = self._join(socket, info, route)
        _note_link(cable, port, port)
        self._read_adapter(adapter, info, port)
        return True

    def _ask_who(self, socket: Socket, route: bytes) -> _MaybeNode:
        try:
            return attributes.node_info((yield route, NODE_INFO, 0))
        except NoAnswerError as error:
            self._lose_sight(socket, f"its link is up, and the far end does not answer ({error})")
        self._silences += 1
        if self._silences >= _MOST_EARLY_SILENCES and len(self._found.nodes) <= _NEAREST_NODES:
            self._window.stopped = f"the first {self._silences} nodes were all silent, as they are without their M_Key"
        return None

    def _lose_sight(self, socket: Socket, why: str) -> None:
        if socket not in self._found.plugged:
            self._found.blind[socket] = why

    def _note_dark(self, socket: Socket) -> None:
        self._dark.add(socket)
        self._found.blind.pop(socket, None)
        if socket in self._found.plugged:
            self._found.blind[socket] = _UP_FROM_ONE_SIDE

    def _join(self, socket: Socket, info: NodeInfo, route: bytes) -> tuple[Node, Record]:
        """Add the cable. A port that has one already belongs to a second node with the same GUID."""
        found = self._found
        if socket in found.plugged:
            found.give_to_twin(socket)
        is_twin = (info.guid, info.port) in found.plugged or (info.guid, info.port) == socket
        if is_twin or info.guid not in found.nodes:
            far = found.add_node(info, route)
            # Which of two switches with one GUID a later route leads to cannot be told, so a twin is not explored.
            self._queue(far, explore=far.is_switch and not is_twin)
        else:
            far = found.nodes[info.guid]
        cable = found.add_cable(socket, (far.key, info.port))
        if (far.key, info.port) in self._dark:
            found.blind[far.key, info.port] = _UP_FROM_ONE_SIDE
        for end in cable["ends"]:
            self._read_late_end(end)
        return far, cable

    def _queue(self, node: Node, *, explore: bool) -> None:
        self._subnet.waiting.appendleft(self._describe(node))
        if explore:
            for number in range(1, node.info.port_count + 1):
                self._lose_sight((node.key, number), _NOT_REACHED)
            self._subnet.waiting.append(self._explore(node))

    def _ask_adapter(self, adapter: Node, info: NodeInfo, route: bytes, cable: Record) -> Task:
        try:
            port = PortInfo((yield route, PORT_INFO, info.port))
        except NoAnswerError as error:
            cable["ends"][1]["unread"] = f"its LID could not be read: {error}"
            return
        _note_link(cable, port, port)
        self._read_adapter(adapter, info, port)

    def _reader_at(self, lid: int) -> CounterReader | None:
        return CounterReader(Agent(lid, self._service_level)) if 0 < lid <= _HIGHEST_UNICAST_LID else None

    def _read_adapter(self, adapter: Node, info: NodeInfo, port: PortInfo) -> None:
        """Each port of an adapter answers only at its own LID."""
        end = self._found.plugged[adapter.key, info.port][0]
        end.update(guid=info.port_guid, lid=port.lid, lmc=port.lmc)
        if reader := self._reader_at(port.lid):
            self._performance.waiting.append(self._read(adapter, reader, [end]))

    def _read_switch(self, switch: Node, reader: CounterReader, were_dark: list[int]) -> Task:
        sockets = [(switch.key, number) for number in range(1, switch.info.port_count + 1)]
        plugged = self._found.plugged
        yield from self._read(switch, reader, [plugged[socket][0] for socket in sockets if socket in plugged])
        for number in were_dark:
            if (yield from reader.never_received(number)):
                self._found.blind.pop((switch.key, number), None)
            else:
                self._subnet.waiting.append(self._visit(switch, number))

    def _read_late_end(self, end: Record) -> None:
        """A cable may turn up at a switch whose ports have been read already."""
        if reader := self._readers.get(end["node"]):
            self._performance.waiting.append(self._read(self._found.nodes[end["node"]], reader, [end]))

    def _read(self, node: Node, reader: CounterReader, ends: list[Record]) -> Task:
        yield from reader.read(ends)
        if reader.masks:
            node.record["capabilities"] = reader.masks
        # A card is changed while its host is off, and a host names its cards as it boots.
        for end in filter(self._earlier.may_have_restarted, ends):
            self._doubt(node)
            # A new card has counted no flap, and may have more traffic than the old one. The switch saw it come.
            far = self._found.nodes[self._found.plugged[end["node"], end["port"]][1]["node"]]
            if not far.is_switch:
                self._doubt(far)

    def _doubt(self, node: Node) -> None:
        if node.key not in self._doubted:
            self._doubted.add(node.key)
            self._subnet.waiting.append(self._ask_again(node))

    def _ask_again(self, node: Node) -> Task:
        try:
            info = attributes.node_info((yield node.route, NODE_INFO, 0))
        except NoAnswerError:
            return
        if info.guid != node.info.guid:
            self.was_misled = True
        yield from self._describe(node, afresh=True)


def _note_link(cable: Record, port: PortInfo, capable: PortInfo) -> None:
    """A link is only as far up as the end that lags."""
    if cable.get("state") in (None, "ACTIVE"):
        cable["state"] = port.state
    cable["width"], cable["speed"] = port.width, port.speed(capable)
