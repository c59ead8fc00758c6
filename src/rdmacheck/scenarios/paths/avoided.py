"""Find uplinks that lose nothing because routes avoid them."""

import math
from collections import Counter, defaultdict

from rdmacheck.results.place import LinkPlace, Place, SwitchPlace
from rdmacheck.scenarios.paths.fabric import Fabric

#: How rarely an even hash may leave a sound uplink without a flow.
_CHANCE = 1e-7


def avoided_places(fabric: Fabric) -> dict[Place, int]:
    """Each with the number of flows that could have crossed it. A spine stands for its links if all are avoided."""
    used = _flows_by_uplink(fabric)
    seen = {switch for crossing in fabric.crossings for switch in crossing.route}
    avoided: Counter[Place] = Counter()
    # Leaves are many, and the sets of spines that they use are few.
    kinds = Counter(frozenset(flows) for flows in used.values())
    usual = {spines: _usual(spines, kinds) for spines in kinds}
    for leaf, flows in used.items():
        expected = _stated(fabric, leaf, flows) | usual[frozenset(flows)]
        if not _would_show(flows.total(), len(expected | set(flows))):
            continue
        for spine in sorted(expected - set(flows)):
            avoided[LinkPlace.between(leaf, spine) if spine in seen else SwitchPlace(spine)] += flows.total()
    return avoided


def leaves_of_unknown_uplinks(fabric: Fabric) -> list[str]:
    """A spine that all routes avoid leaves no sign at these."""
    return sorted(leaf for leaf, flows in _flows_by_uplink(fabric).items() if not _stated(fabric, leaf, flows))


def _flows_by_uplink(fabric: Fabric) -> dict[str, Counter[str]]:
    """By leaf, then by spine."""
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for crossing in fabric.crossings:
        route = crossing.route
        if len(route) < 3:
            continue
        for leaf, spine in (route[:2], route[:-3:-1]):
            if leaf and spine:
                used[leaf][spine] += 1
    return used


def _stated(fabric: Fabric, leaf: str, flows: Counter[str]) -> set[str]:
    """topology.conf often has switches that do not exist, so it counts only where it has every traced uplink."""
    stated = set(fabric.stated_uplinks[leaf])
    return stated if stated.issuperset(flows) else set()


def _usual(own: frozenset[str], kinds: Counter[frozenset[str]]) -> set[str]:
    """The spines of most of the other leaves that have all of this leaf's spines."""
    alike = Counter({spines: leaves - (spines == own) for spines, leaves in kinds.items() if spines >= own})
    users: Counter[str] = Counter()
    for spines, leaves in alike.items():
        users.update(dict.fromkeys(spines, leaves))
    return {spine for spine, leaves in users.items() if leaves >= 2 and 2 * leaves > alike.total()}


def _would_show(flows: int, uplinks: int) -> bool:
    return uplinks > 1 and flows * math.log(1 - 1 / uplinks) < math.log(_CHANCE)
