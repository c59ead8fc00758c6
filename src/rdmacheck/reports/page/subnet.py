"""A swept subnet for the page: its picture, and its cables by kind and rate."""

from collections import Counter
from dataclasses import dataclass, replace

from rdmacheck.audit.subnet.judge import JudgedSweep
from rdmacheck.audit.subnet.view import Link
from rdmacheck.counters.port import PortId
from rdmacheck.reports.page.drawing import Artist, Drawing
from rdmacheck.results import LinkPlace
from rdmacheck.support.text import counted

_KINDS = ("between adapters", "to an adapter", "between switches")


@dataclass
class _Layout:
    """As the artist asks for it. A leaf is a switch with a host."""

    rail_of: dict[str, int]
    leaf_of: dict[PortId, str]
    links: set[LinkPlace]
    known_links: set[LinkPlace]


def drawing_of(judged: JudgedSweep) -> Drawing | None:
    """Cables that are expected and gone are drawn too. None where there is no switch."""
    present = judged.subnet.links
    known = [*(cable.link for cable in judged.expected), *present]
    leaf_of = {
        PortId(host.name.host, host.name.device or "", host.end.port): switch.name.text
        for host, switch in (link.sides for link in known)
        if host.name.host and switch.is_switch
    }
    switches = {side.name.text for link in known for side in link.sides if side.is_switch}
    if not switches:
        return None
    layout = _Layout(dict.fromkeys(leaf_of.values() or switches, 0), leaf_of, _trunks(present), _trunks(known))
    results = [result for result in judged.results if switches.issuperset(result.link or ())]
    summary = f"{counted(len(present), 'cable')}, swept from {judged.subnet.sweep.origin}."
    drawing = Artist(layout, results).draw()
    return replace(drawing, summary=summary, dashed="A dashed link was expected, and not found.")


def _trunks(links: list[Link]) -> set[LinkPlace]:
    ends = ((link.sides[0].name.text, link.sides[1].name.text) for link in links if link.sides[0].is_switch)
    return {LinkPlace.between(one, other) for one, other in ends if one != other}


def cable_counts(judged: JudgedSweep) -> list[tuple[tuple[str, str, str], int]]:
    """Each kind, rate and state, with the commonest first."""
    return Counter(
        (_KINDS[sum(side.is_switch for side in link.sides)], str(link.rate or "unknown"), link.cable.state or "unknown")
        for link in judged.subnet.links
    ).most_common()
