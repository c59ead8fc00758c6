"""The fabric as the probes found it: its switches and links, and the parts that each flow crossed."""

import ipaddress
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import msgspec

from rdmacheck.checks.case import Case
from rdmacheck.counters.port import PortId
from rdmacheck.errors import InputError
from rdmacheck.results.place import LinkPlace, SwitchPlace
from rdmacheck.scenarios.paths.flows import Flow, probing_of
from rdmacheck.scenarios.paths.names import Names
from rdmacheck.scenarios.paths.parts import Part, SwitchPart, link_parts, port_parts

#: Switches in order, from the sender's leaf to the receiver's. None stands for what the trace does not show.
Route = tuple[str | None, ...]


class Settings(msgspec.Struct):
    """The keys of a stored plan's `paths` that the check reads."""

    switches: dict[str, list[str]] = {}
    missing_link: Literal["fail", "warn"] = "fail"
    unrouted_rails: Literal["auto", "pass", "fail"] = "auto"

    def __post_init__(self) -> None:
        for network in itertools.chain.from_iterable(self.switches.values()):
            ipaddress.ip_network(network)


def _settings_of(case: Case) -> Settings:
    try:
        return msgspec.convert(case.run.plan.get("paths") or {}, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"the run is damaged: in its plan's paths: {error}") from None


@dataclass(frozen=True, eq=False)
class Crossing:
    flow: Flow
    route: Route
    parts: frozenset[Part]
    #: What it may have crossed where its trace has a gap. That can explain its failure, but clears nothing.
    possible_parts: frozenset[Part]

    @property
    def is_within_a_leaf(self) -> bool:
        return len(self.route) == 1


class Fabric:
    def __init__(self, case: Case) -> None:
        self.settings = _settings_of(case)
        probing = probing_of(case)
        self._names = Names(probing, self.settings.switches)
        self.rails_apart = probing.rails_apart
        self.rail_of_port = {port: leaf.rail for port, leaf in probing.leaves.items()}
        self.leaf_of: dict[PortId, str] = {port: self._names.of_leaf[leaf] for port, leaf in probing.leaves.items()}
        self.rail_of = {self._names.of_leaf[leaf]: leaf.rail for leaf in probing.leaves.values()}
        self.stated_uplinks = {self._names.of_leaf[leaf]: leaf.uplinks for leaf in probing.leaves.values()}
        self._lengths = self._route_lengths(probing.flows)
        self._usual_length = max(Counter(self._lengths.values()).most_common(1), default=(0, 0))[0]
        routes = {flow: self._route(flow) for flow in probing.flows}
        self._index(set(routes.values()))
        self.crossings = self._crossings(routes)
        #: Each with the number of flows that were traced across it.
        self.links = Counter(link for route in routes.values() for link in links_on(route))

    @property
    def known_links(self) -> set[LinkPlace]:
        stated = {LinkPlace.between(leaf, upper) for leaf, uppers in self.stated_uplinks.items() for upper in uppers}
        return stated | set(self.links)

    @property
    def spines(self) -> set[str]:
        """The switches above the leaves that some flow was traced through."""
        return {switch for switches in self._at_depth.values() for switch in switches}

    @property
    def routes_between_rails(self) -> bool:
        return any(crossing.flow.job.may_be_apart for crossing in self.crossings)

    def _leaves(self, flow: Flow) -> tuple[str, str]:
        return self.leaf_of[flow.source], self.leaf_of[flow.destination]

    def _route_lengths(self, flows: list[Flow]) -> dict[frozenset[str], int]:
        """How many routers lie between two leaves, by the flows that got through."""
        lengths: dict[frozenset[str], int] = {}
        for flow in flows:
            if flow.hops and not flow.is_dead:
                leaves = frozenset(self._leaves(flow))
                lengths[leaves] = max(lengths.get(leaves, 0), len(flow.hops))
        return lengths

    def _route(self, flow: Flow) -> Route:
        first, last = self._leaves(flow)
        if first == last:
            return (first,)
        length = self._lengths.get(frozenset((first, last)), self._usual_length)
        if length < 2 or not any(flow.hops):
            return first, None, last
        hops = [*flow.hops, *[None] * length][1 : length - 1]
        return first, *(hop and self._names.of_router[hop] for hop in hops), last

    def _index(self, routes: set[Route]) -> None:
        self._at_depth: dict[int, set[str]] = defaultdict(set)
        self._between: dict[tuple[str | None, str | None], set[Part]] = defaultdict(set)
        for route in routes:
            self._between[route[0], route[-1]] |= _parts_on(route)
            for depth, switch in enumerate(route[1:-1], 1):
                if switch:
                    self._at_depth[depth].add(switch)

    def _crossings(self, routes: dict[Flow, Route]) -> list[Crossing]:
        # Flows far outnumber routes, so they share their sets.
        @cache
        def parts(source: PortId, destination: PortId, route: Route) -> frozenset[Part]:
            return port_parts(source, destination) | _parts_on(route)

        possible = cache(self._possible_parts)
        return [
            Crossing(flow, route, parts(flow.source, flow.destination, route), possible(route, _is_cut(flow)))
            for flow, route in routes.items()
        ]

    def _possible_parts(self, route: Route, is_cut: bool) -> frozenset[Part]:
        if None not in route:
            return frozenset()
        possible = set(self._between[route[0], route[-1]])
        if is_cut:
            # A link that nothing gets across is in no trace, so it may lead to any switch of the next tier.
            depth = route.index(None)
            for switch in self._at_depth[depth]:
                possible |= _parts_on((route[depth - 1], switch))
        return frozenset(possible)


def _is_cut(flow: Flow) -> bool:
    return flow.is_dead and any(flow.hops)


def _steps(route: Route) -> Iterable[tuple[str, str]]:
    return ((one, other) for one, other in itertools.pairwise(route) if one and other and one != other)


def links_on(route: Route) -> list[LinkPlace]:
    return [LinkPlace.between(*step) for step in _steps(route)]


def _parts_on(route: Route) -> set[Part]:
    parts: set[Part] = {SwitchPart(SwitchPlace(switch)) for switch in route if switch}
    for step in _steps(route):
        parts |= link_parts(*step)
    return parts
