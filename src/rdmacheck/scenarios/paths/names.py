"""Give each switch one name, though it answers traces from another address on every link."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rdmacheck.scenarios.paths.flows import Probing
from rdmacheck.scenarios.paths.job import Leaf
from rdmacheck.topology.groups import joined_groups

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Names:
    """What the site states comes first, then reverse lookups, then a subnet or an address."""

    def __init__(self, probing: Probing, stated: Mapping[str, Sequence[str]]) -> None:
        self._probing = probing
        networks = [(ipaddress.ip_network(text), name) for name, texts in stated.items() for text in texts]
        #: Each with its rank: the narrowest first, and then in the site's order.
        self._stated: dict[Network, tuple[int, int, str]] = {}
        for place, (network, name) in enumerate(networks):
            self._stated.setdefault(network, (-network.prefixlen, place, name))
        self._prefixes = {(network.version, network.prefixlen) for network, _ in networks}
        self._stated_names = {name for _, name in networks}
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
        networks = (network for address in addresses for network in self._networks_around(address))
        if ranks := [self._stated[network] for network in networks if network in self._stated]:
            return min(ranks)[-1]
        looked_up = next(filter(None, map(self._probing.names.get, addresses)), None)
        return looked_up and self._as_in_topology_conf(looked_up)

    def _networks_around(self, address: str) -> Iterator[Network]:
        """Of the sizes that the site has stated."""
        for version, length in self._prefixes:
            if (parsed := _parsed(address)).version == version:
                yield ipaddress.ip_network((parsed, length), strict=False)

    def _as_in_topology_conf(self, name: str) -> str:
        """Its `spine1` is the `spine1.example.com` or the `swp3.spine1.example.com` of a reverse lookup."""
        return next(filter(None, map(self._uplinks.get, name.lower().split("."))), name)

    def _routers(self) -> list[list[str]]:
        """The addresses of each router."""
        alone = [(hop,) for hop in {hop for flow in self._probing.flows for hop in flow.hops if hop}]
        aliases = [pair for pair in self._aliases() if self._may_be_one(*pair)]
        return list(map(sorted, joined_groups([*alone, *aliases])))

    def _may_be_one(self, one: str, other: str) -> bool:
        """No guess joins two switches that the site has named apart."""
        names = {self._known_name([one]), self._known_name([other])}
        return len(names) == 1 or not names <= self._stated_names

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
