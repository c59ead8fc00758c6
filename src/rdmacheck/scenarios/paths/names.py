"""Give each switch one name, though it answers traces from another address on every link."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rdmacheck.scenarios.paths.flows import Probing
from rdmacheck.scenarios.paths.job import Leaf


class Names:
    """What the site states comes first, then reverse lookups, then a subnet or an address."""

    def __init__(self, probing: Probing, stated: Mapping[str, Sequence[str]]) -> None:
        self._probing = probing
        networks = [(ipaddress.ip_network(text), name) for name, texts in stated.items() for text in texts]
        self._stated = sorted(networks, key=lambda entry: -entry[0].prefixlen)
        self._uplinks = {name.lower(): name for leaf in probing.leaves.values() for name in leaf.uplinks}
        self._gateways: dict[Leaf, Counter[str]] = defaultdict(Counter)
        for flow in probing.flows:
            if flow.hops and flow.hops[0]:
                self._gateways[probing.leaves[flow.source]][flow.hops[0]] += 1
        self.of_leaf = {leaf: self._name_leaf(leaf) for leaf in set(probing.leaves.values())}
        self.of_router: dict[str, str] = {}
        for addresses in self._routers():
            self.of_router |= dict.fromkeys(addresses, self._known_name(addresses) or addresses[0])

    def _name_leaf(self, leaf: Leaf) -> str:
        gateways = [address for address, _ in self._gateways[leaf].most_common(1)]
        return leaf.name or self._known_name(gateways) or leaf.subnet or f"rail {leaf.rail}"

    def _known_name(self, addresses: list[str]) -> str | None:
        for network, name in self._stated:
            if any(_parsed(address) in network for address in addresses):
                return name
        looked_up = next(filter(None, map(self._probing.names.get, addresses)), None)
        return looked_up and self._as_in_topology_conf(looked_up)

    def _as_in_topology_conf(self, name: str) -> str:
        """Its `spine1` is the `spine1.example.com` or the `swp3.spine1.example.com` of a reverse lookup."""
        return next(filter(None, map(self._uplinks.get, name.lower().split("."))), name)

    def _routers(self) -> list[list[str]]:
        """The addresses of each router."""
        routers = {hop: {hop} for flow in self._probing.flows for hop in flow.hops if hop}
        for one, other in self._aliases():
            if self._may_be_one(one, other):
                merged = routers[one] | routers[other]
                routers |= dict.fromkeys(merged, merged)
        return [sorted(addresses) for addresses in set(map(frozenset, routers.values()))]

    def _may_be_one(self, one: str, other: str) -> bool:
        """No guess joins two switches that the site has named apart."""
        names = {self._known_name([one]), self._known_name([other])}
        stated = {name for _, name in self._stated}
        return len(names) == 1 or not names <= stated

    def _aliases(self) -> set[tuple[str, str]]:
        """A flow that enters a leaf by one end of a link has come from the router that owns the other end."""
        above: dict[Leaf, set[str]] = defaultdict(set)
        arrivals = set()
        for flow in self._probing.flows:
            if len(flow.hops) >= 3 and flow.hops[1]:
                above[self._probing.leaves[flow.source]].add(flow.hops[1])
            if len(flow.hops) >= 3 and flow.hops[-2] and flow.hops[-1]:
                arrivals.add((flow.hops[-2], flow.hops[-1], self._probing.leaves[flow.destination]))
        aliases = set()
        for router, entrance, leaf in arrivals:
            far_ends = [address for address in _link_mates(entrance) if address in above[leaf]]
            # A leaf that always answers from one address says nothing of its links.
            if far_ends and entrance not in self._gateways[leaf]:
                aliases.add((router, far_ends[0]))
        return aliases


def _parsed(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(address)
    except ValueError:
        return ipaddress.IPv6Address(0)


def _link_mates(address: str) -> list[str]:
    """The other end's address, if the link is a /31 or else a /30."""
    parsed = _parsed(address)
    return [str(type(parsed)(int(parsed) ^ bits)) for bits in (1, 3)]
