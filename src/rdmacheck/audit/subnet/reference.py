"""The cables that a baseline or a cabling file expects, in terms of the nodes that are there now."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from rdmacheck.audit.subnet.view import Link, Side, Subnet
from rdmacheck.evidence.sweep import Socket

Source = Literal["baseline", "cabling"]
_WORDS: dict[Source, str] = {"baseline": "the baseline", "cabling": "the cabling file"}
CHECKS: dict[Source, str] = {"baseline": "baseline", "cabling": "expect"}
_GUID = re.compile("[0-9a-f]{16}")


@dataclass(slots=True)
class Expected:
    #: As the reference has it, and named as it names it.
    link: Link
    #: Where its two sides are now.
    sockets: tuple[Socket, Socket]
    source: Source

    @property
    def words(self) -> str:
        return _WORDS[self.source]

    @property
    def check(self) -> str:
        return CHECKS[self.source]


class Reference:
    def __init__(self, then: Subnet, now: Subnet, source: Source) -> None:
        self.then, self.source, self.words = then, source, _WORDS[source]
        #: For each node that is gone, the new one that has taken its name or its cables.
        self.successors = _successors(then, now)
        self.successors |= _by_place(then, now, self.successors)
        self.is_of_this_subnet = bool(self.successors) or not then.nodes.keys().isdisjoint(now.nodes)
        self.cables = [
            Expected(link, (self._socket_now(link.sides[0]), self._socket_now(link.sides[1])), source)
            for link in then.links
            if then.twins.isdisjoint(side.end.node for side in link.sides)
        ]

    def _socket_now(self, side: Side) -> Socket:
        return self.successors.get(side.end.node, side.end.node), side.end.port


def _successors(then: Subnet, now: Subnet) -> dict[str, str]:
    gone, new = _by_description(then, now), _by_description(now, then)
    return {key: new[identity] for identity, key in gone.items() if identity in new and new[identity] not in now.twins}


def _by_description(subnet: Subnet, other: Subnet) -> dict[tuple[str, str], str]:
    """The nodes that the other lacks, if their descriptions are their own."""
    uses = Counter(node.description for node in subnet.nodes.values())
    return {
        (node.kind, node.description): key
        for key, node in subnet.nodes.items()
        if key not in other.nodes and node.description and uses[node.description] == 1
    }


def _by_place(then: Subnet, now: Subnet, successors: dict[str, str]) -> dict[str, str]:
    """The nodes that are gone, where one new node has most of their cables in the same ports."""
    cables: Counter[str] = Counter()
    inherited: Counter[tuple[str, str]] = Counter()
    for link in then.links:
        for old, neighbour in link.sides, link.sides[::-1]:
            key = old.end.node
            if key in now.nodes or key in successors or not is_guid(key):
                continue
            cables[key] += 1
            socket = successors.get(neighbour.end.node, neighbour.end.node), neighbour.end.port
            new = now.link_at[socket].opposite(socket) if socket in now.link_at else None
            if new and new.end.node not in then.nodes and _could_replace(new, old):
                inherited[key, new.end.node] += 1
    found, taken = {}, {*successors.values(), *now.twins}
    for (key, heir), count in inherited.most_common():
        if count > cables[key] / 2 and heir not in taken:
            found[key] = heir
            taken.add(heir)
    return found


def _could_replace(new: Side, old: Side) -> bool:
    """An adapter with another name may be in another host."""
    if (new.node.kind, new.end.port) != (old.node.kind, old.end.port):
        return False
    if new.name.host and old.name.host:
        return new.name.text == old.name.text
    return new.is_switch or new.node.description == old.node.description


def is_guid(key: str) -> bool:
    """A cabling file may give names alone."""
    return _GUID.fullmatch(key) is not None


def expected_cables(references: list[Reference]) -> list[Expected]:
    """Where two say different things of a port, the first is right."""
    cables: list[Expected] = []
    for reference in references:
        taken = {socket for cable in cables for socket in cable.sockets}
        cables += [cable for cable in reference.cables if taken.isdisjoint(cable.sockets)]
    return cables
