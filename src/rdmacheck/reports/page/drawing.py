"""The fabric as a picture: switches in tiers, their links, and what is at fault."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rdmacheck.audit.subnet.names import short_name
from rdmacheck.checks.case import Case
from rdmacheck.counters.port import PortId
from rdmacheck.reports.report import Report
from rdmacheck.results import LinkPlace, Place, Result, SwitchPlace, Verdict
from rdmacheck.scenarios.paths.fabric import Fabric
from rdmacheck.support.text import counted, named

#: A tier with more switches shows those in trouble, and one box for most of the others.
MOST_IN_A_TIER = 12
_BOX_WIDTH, _BOX_HEIGHT, _COLUMN, _ROW, _MARGIN = 92, 40, 102, 150, 22
_LONGEST_LABEL = 13


@dataclass(frozen=True)
class Box:
    """`x` is its middle and `y` its top."""

    name: str
    x: int
    y: int
    verdict: Verdict
    caption: str
    title: str
    #: The hosts of a leaf whose ports are at fault.
    bad_hosts: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return _short(short_name(self.name))

    @property
    def bad_label(self) -> str:
        if len(self.bad_hosts) == 1:
            return _short(self.bad_hosts[0])
        return counted(len(self.bad_hosts), "port")


@dataclass(frozen=True)
class Line:
    lower: Box
    upper: Box
    verdict: Verdict
    is_crossed: bool
    title: str


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    #: Those in trouble come last, and so lie on top.
    lines: list[Line]
    summary: str
    box_width: int = _BOX_WIDTH
    box_height: int = _BOX_HEIGHT
    #: What a dashed line means.
    dashed: str = "No flow crossed a dashed link."


class Layout(Protocol):
    """The leaves with their rails, the leaf of each host's port, the links in use, and all links."""

    @property
    def rail_of(self) -> Mapping[str, Any]: ...

    @property
    def leaf_of(self) -> Mapping[PortId, str]: ...

    @property
    def links(self) -> Collection[LinkPlace]: ...

    @property
    def known_links(self) -> set[LinkPlace]: ...


def drawing_of(report: Report) -> Drawing | None:
    """None where no more than one switch is known."""
    if report.run is None:
        return None
    fabric = Fabric(Case(report.run))
    if len(fabric.rail_of) < 2:
        return None
    return Artist(fabric, report.results).draw()


class Artist:
    def __init__(self, fabric: Layout, results: list[Result]) -> None:
        self._fabric = fabric
        self._problems: dict[Place | None, Result] = {}
        for result in results:
            if result.verdict.is_problem:
                self._problems.setdefault(result.place, result)
        self._links = fabric.known_links | {place for place in self._problems if isinstance(place, LinkPlace)}
        self._ports = Counter(fabric.leaf_of.values())
        self._bad_hosts: dict[str, list[str]] = defaultdict(list)
        for port, leaf in fabric.leaf_of.items():
            if self._verdict(port.place) is Verdict.FAIL:
                self._bad_hosts[leaf].append(port.host)

    def draw(self) -> Drawing:
        tiers = self._tiers()
        width = _COLUMN * min(MOST_IN_A_TIER, max(map(len, tiers)))
        boxes = []
        for level, tier in enumerate(reversed(tiers)):
            boxes += self._row(tier, width, top=2 + level * _ROW)
        lines = sorted(self._lines({box.name: box for box in boxes}), key=lambda line: -line.verdict.rank)
        summary = (
            f"{counted(len(self._fabric.leaf_of), 'port')} on {len(tiers[0]):,} leaves. Traced flows crossed "
            f"{len(self._fabric.links):,} of {counted(len(self._links), 'known link')}."
        )
        return Drawing(width, (len(tiers) - 1) * _ROW + _BOX_HEIGHT + _MARGIN, boxes, lines, summary)

    def _tiers(self) -> list[list[str]]:
        """The leaves, then the switches that are one link from them, and so on."""
        rails = self._fabric.rail_of
        tiers = [sorted(rails, key=lambda leaf: (rails[leaf], len(leaf), leaf))]
        placed = set(rails)
        while above := self._neighbours(placed) - placed:
            tiers.append(sorted(above, key=lambda name: (len(name), name)))
            placed |= above
        return tiers

    def _neighbours(self, switches: set[str]) -> set[str]:
        return {name for link in self._links if not switches.isdisjoint(link.switches) for name in link.switches}

    def _row(self, tier: list[str], width: int, top: int) -> list[Box]:
        shown = self._worth_showing(tier)
        hidden = [name for name in tier if name not in shown]
        columns = len(shown) + bool(hidden)
        middles = [width * (2 * column + 1) // (2 * columns) for column in range(columns)]
        boxes = [self._box(name, x, top) for name, x in zip(shown, middles, strict=False)]
        if hidden:
            boxes.append(self._box_for_the_rest(hidden, middles[-1], top))
        return boxes

    def _worth_showing(self, tier: list[str]) -> list[str]:
        if len(tier) <= MOST_IN_A_TIER:
            return tier
        troubled = self._troubled()
        chosen = sorted(tier, key=lambda name: name not in troubled)[: MOST_IN_A_TIER - 1]
        return sorted(chosen, key=tier.index)

    def _troubled(self) -> set[str]:
        names = set(self._bad_hosts)
        for result in self._problems.values():
            names.update(filter(None, result.link or (result.switch,)))
        return names

    def _box(self, name: str, x: int, y: int) -> Box:
        place = SwitchPlace(name)
        caption = self._port_count([name])
        return Box(name, x, y, self._verdict(place), caption, self._title(place), tuple(self._bad_hosts.get(name, ())))

    def _box_for_the_rest(self, names: list[str], x: int, y: int) -> Box:
        verdict = Verdict.SKIP if self._troubled().isdisjoint(names) else Verdict.FAIL
        return Box(f"{len(names):,} more", x, y, verdict, self._port_count(names), named(names))

    def _port_count(self, switches: list[str]) -> str:
        ports = sum(self._ports[name] for name in switches)
        return counted(ports, "port") if ports else ""

    def _lines(self, boxes: dict[str, Box]) -> Iterable[Line]:
        for link in sorted(self._links, key=str):
            if boxes.keys() >= set(link.switches):
                upper, lower = sorted((boxes[name] for name in link.switches), key=lambda box: box.y)
                yield Line(lower, upper, self._verdict(link), link in self._fabric.links, self._title(link))

    def _verdict(self, place: Place) -> Verdict:
        problem = self._problems.get(place)
        return problem.verdict if problem else Verdict.PASS

    def _title(self, place: Place) -> str:
        problem = self._problems.get(place)
        return problem.message if problem else str(place)


def _short(name: str) -> str:
    if len(name) <= _LONGEST_LABEL:
        return name
    return name[: _LONGEST_LABEL - 1] + "…"
