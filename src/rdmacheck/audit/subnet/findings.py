"""Results about cables and nodes: where each is placed, and when a host is to blame."""

from collections.abc import Hashable, Sequence
from typing import Any

from msgspec import Struct

from rdmacheck.audit.checks.waivers import Waived
from rdmacheck.audit.subnet.names import short_name
from rdmacheck.audit.subnet.view import Link, Side
from rdmacheck.results import Cause, Fact, HostPlace, LinkPlace, Place, Result, SwitchPlace, Verdict
from rdmacheck.results.facts import OfSweep
from rdmacheck.results.folding import Foldable
from rdmacheck.support.text import listed

_MOST_NAMED = 3


class SweptPort(Struct, frozen=True):
    name: str
    guid: str
    port: int
    host: str | None
    device: str | None

    @classmethod
    def of(cls, side: Side) -> "SweptPort":
        return cls(side.name.text, side.node.guid, side.end.port, side.name.host, side.name.device)

    @property
    def aliases(self) -> set[str]:
        """What a list of hosts may call its node."""
        return {self.host or self.name, short_name(self.name)}


class AtPorts(OfSweep, frozen=True):
    """The two ends of a cable, or the ports that a finding about nodes stands for."""

    ports: list[SweptPort]
    is_cable: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"cable" if self.is_cable else "ports": super().to_json()["ports"]}

    def label(self) -> str | None:
        return "ports " + "-".join(str(each.port) for each in self.ports) if self.is_cable else None

    def topic(self, result: Result) -> str | None:
        if self.is_cable:
            return str(sorted((each.guid, each.port) for each in self.ports))
        return None if result.place else str(sorted({each.guid for each in self.ports}))

    def suspects(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.ports))


class Against(Fact, frozen=True):
    """What the finding could not have been made without: `baseline`, `cabling` or `policy`."""

    against: str


class Alike(Foldable, frozen=True):
    """Warnings and unknowns with one summary share a row. Each failure keeps its own."""

    where: str
    summary: str
    #: The row quotes the largest.
    size: float = 0
    folds_problems = True

    def to_json(self) -> dict[str, Any]:
        return {"summary": self.summary}

    def likeness(self, result: Result) -> Hashable:
        return id(result) if result.verdict is Verdict.FAIL else (self.summary, result.fact(Waived))

    def summarise(self, group: list[Result]) -> str:
        worst = max(group, key=lambda result: result.require(Alike).size)
        others = listed((each.require(Alike).where for each in group if each is not worst), _MOST_NAMED)
        return f"{worst.message} The like on {others}."


def about_cable(
    link: Link,
    check: str,
    verdict: Verdict,
    cause: Cause,
    text: str,
    *facts: Fact,
    summary: str = "",
    size: float = 0,
    is_own_fault: bool = True,
) -> Result:
    """It is placed at a host only if it is about that host's own cable, and `is_own_fault`."""
    hosts = [side for side in link.sides if side.name.host]
    place: Place | None = LinkPlace.between(*(side.name.text for side in link.sides))
    if is_own_fault and len(hosts) == 1:
        place = place_of(hosts[0])
    own = AtPorts([SweptPort.of(side) for side in link.sides], True), Alike(str(link), summary or text, size)
    return Result(check, verdict, f"{link}: {text}", place, cause, facts=(*facts, *own))


def about_ports(
    sides: Sequence[Side], place: Place | None, check: str, verdict: Verdict, cause: Cause, message: str, *facts: Fact
) -> Result:
    return Result(check, verdict, message, place, cause, facts=(*facts, AtPorts(list(map(SweptPort.of, sides)))))


def about_subnet(check: str, verdict: Verdict, cause: Cause | None, message: str, *facts: Fact) -> Result:
    return Result(check, verdict, message, None, cause, facts=(OfSweep(), *facts))


def place_of(side: Side) -> Place | None:
    """None for an adapter whose host is not known."""
    if side.name.host:
        return HostPlace(side.name.host, side.name.device, side.end.port)
    return SwitchPlace(side.name.text) if side.is_switch else None
