"""The parts of a fabric that can be at fault. Ports and links may fail in one direction only."""

from dataclasses import dataclass
from typing import Literal

from rdmacheck.counters.port import PortId
from rdmacheck.results.place import LinkPlace, Place, SwitchPlace


@dataclass(frozen=True, slots=True)
class PortPart:
    port: PortId
    direction: Literal["in", "out", "both"]

    @property
    def place(self) -> Place:
        return self.port.place


@dataclass(frozen=True, slots=True)
class LinkPart:
    place: LinkPlace
    #: None for both directions.
    toward: str | None


@dataclass(frozen=True, slots=True)
class SwitchPart:
    place: SwitchPlace


Part = PortPart | LinkPart | SwitchPart


def port_parts(source: PortId, destination: PortId) -> frozenset[Part]:
    one_way = PortPart(source, "out"), PortPart(destination, "in")
    return frozenset((*one_way, PortPart(source, "both"), PortPart(destination, "both")))


def link_parts(sender: str, receiver: str) -> set[Part]:
    place = LinkPlace.between(sender, receiver)
    return {LinkPart(place, receiver), LinkPart(place, None)}
