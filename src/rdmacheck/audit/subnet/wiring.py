"""Hold the cables against those that are expected: which are gone, moved, new or out of sight."""

from collections import defaultdict
from collections.abc import Iterator

from rdmacheck.audit.subnet.findings import Against, about_cable, about_ports, place_of
from rdmacheck.audit.subnet.reference import CHECKS, Expected, Reference, is_guid
from rdmacheck.audit.subnet.view import Side, Subnet
from rdmacheck.evidence.sweep import Socket
from rdmacheck.results import Cause, Result, SwitchPlace, Verdict
from rdmacheck.support.text import counted


class WiringCheck:
    """A cable is gone only if a port that it was in is seen to be down or to have another.

    A switch that is gone is one finding, and the hosts behind it are not blamed.
    """

    def __init__(self, subnet: Subnet, expected: list[Expected]) -> None:
        self._subnet, self._expected = subnet, expected
        self._absent = [cable for cable in expected if not self._is_present(cable) and not self._meets_a_twin(cable)]
        #: By the key of each switch that is not in the sweep, the cables that it should have.
        self._lost_switches: dict[str, list[Expected]] = defaultdict(list)
        for cable in self._absent:
            for side, (key, _) in zip(cable.link.sides, cable.sockets, strict=True):
                if side.is_switch and key not in subnet.nodes:
                    self._lost_switches[key].append(cable)

    def findings(self) -> Iterator[Result]:
        explained: set[int] = set()
        for key, cables in self._lost_switches.items():
            if finding := self._lost_switch(key, cables):
                yield finding
                explained.update(id(cable) for cable in cables if self._is_explained(cable, finding))
        for cable in self._absent:
            if id(cable) not in explained:
                yield from self._absent_cable(cable)

    def _is_present(self, cable: Expected) -> bool:
        link = self._subnet.link_at.get(cable.sockets[0])
        return link is not None and link.opposite(cable.sockets[0]).socket == cable.sockets[1]

    def _meets_a_twin(self, cable: Expected) -> bool:
        """Where a GUID is shared, who is cabled to whom cannot be told, and that is the finding."""
        now = [self._subnet.link_at[socket] for socket in cable.sockets if socket in self._subnet.link_at]
        nodes = [*(key for key, _ in cable.sockets), *(side.end.node for link in now for side in link.sides)]
        return not self._subnet.twins.isdisjoint(nodes)

    def _is_down(self, socket: Socket) -> bool:
        node = self._subnet.nodes.get(socket[0])
        is_seen = node is not None and node.kind == "switch" and socket not in self._subnet.blind
        return is_seen and socket not in self._subnet.link_at

    def _is_rewired(self, cable: Expected) -> bool:
        return any(socket in self._subnet.link_at for socket in cable.sockets)

    def _is_explained(self, cable: Expected, about_switch: Result) -> bool:
        """A switch that is only silent does not explain a cable that is down."""
        is_down = any(map(self._is_down, cable.sockets))
        return not self._is_rewired(cable) and (about_switch.cause is Cause.VANISHED or not is_down)

    def _lost_switch(self, key: str, cables: list[Expected]) -> Result | None:
        first = cables[0]
        switch = first.link.sides[first.sockets[0][0] != key]
        sockets = [socket for cable in cables for socket in cable.sockets]
        down = sum(map(self._is_down, sockets))
        sides = [side for cable in cables for side in cable.link.sides]
        place, of_all = SwitchPlace(switch.name.text), f"its {counted(len(cables), 'cable')} in {first.words}"
        if down and not any(socket in self._subnet.blind for socket in sockets):
            text = f"{place}: the switch is gone. Of {of_all}, {down:,} can be seen, and all of those are down."
            advice = " Check its power and its uplinks."
            return about_ports(
                sides, place, first.check, Verdict.FAIL, Cause.VANISHED, text + advice, Against(first.source)
            )
        if all(map(self._is_rewired, cables)):
            return None
        text = f"{place}: the switch was not reached, so nothing is known of {of_all}."
        advice = " Check it, and the nodes between it and the host that sweeps."
        return about_ports(sides, place, "device", Verdict.UNKNOWN, Cause.SILENT, text + advice, Against(first.source))

    def _absent_cable(self, cable: Expected) -> Iterator[Result]:
        link_at, against = self._subnet.link_at, Against(cable.source)
        sides = dict(zip(cable.sockets, cable.link.sides, strict=True))
        seen = [f"{sides[each]} now leads to {link_at[each].opposite(each)}" for each in sides if each in link_at]
        if seen:
            text = f"{cable.words} has this cable, but {' and '.join(seen)}."
            yield about_cable(cable.link, cable.check, Verdict.FAIL, Cause.MISCABLED, text, against)
        elif down := [str(side) for socket, side in sides.items() if self._is_down(socket)]:
            ports = "both ports are" if len(down) > 1 else f"{down[0]} is"
            text = f"{cable.words} has this cable, and {ports} down."
            yield about_cable(cable.link, "link", Verdict.FAIL, Cause.LINK_DOWN, text, against)
        elif self._subnet.blind.keys().isdisjoint(cable.sockets):
            text = f"{cable.words} has this cable, and neither of its ports was reached."
            yield about_cable(cable.link, "device", Verdict.UNKNOWN, Cause.SILENT, text, against)


def new_cables(subnet: Subnet, expected: list[Expected], reference: Reference) -> Iterator[Result]:
    """Those whose ports were both free. Any other is told of as the cable that it displaced."""
    known = {socket for cable in reference.cables for socket in cable.sockets}
    displaced = {
        socket
        for cable in expected
        if len({subnet.link_at.get(socket) for socket in cable.sockets}) > 1
        for socket in cable.sockets
    }
    for link in subnet.links:
        sockets = [side.socket for side in link.sides]
        is_new = known.isdisjoint(sockets) and displaced.isdisjoint(sockets)
        if is_new and subnet.twins.isdisjoint(key for key, _ in sockets):
            text = f"the cable is not in {reference.words}."
            yield about_cable(link, CHECKS[reference.source], Verdict.WARN, Cause.NEW, text, Against(reference.source))


def replaced_nodes(subnet: Subnet, reference: Reference) -> Iterator[Result]:
    """A file that gives names and no GUIDs has none."""
    sides: dict[str, list[Side]] = defaultdict(list)
    for side in subnet.sides if reference.successors else ():
        sides[side.end.node].append(side)
    for old, new in reference.successors.items():
        if is_guid(old) and sides[new]:
            side = sides[new][0]
            text = f"{side.name.text}: its GUID is 0x{new}, where {reference.words} has 0x{old}."
            fact = Against(reference.source)
            yield about_ports(sides[new], place_of(side), "baseline", Verdict.WARN, Cause.SWAPPED, text, fact)
