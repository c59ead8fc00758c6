"""Choose the pairs: within each leaf, between the leaves of a rail, and between rails. Each port is in a few."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.plan import Plan
from rdmacheck.plan.paths import Paths
from rdmacheck.plan.slurm_topology import SlurmTopology, load_slurm_topology
from rdmacheck.scenarios.paths.job import Leaf, PathsJob
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.topology.planner import Planner, PortPair, job_settings, largest_mtu, shared_versions, traffic_seconds

#: Up to so many ports, every pair is tried: on a rail of which nothing is known, and on a leaf.
_SMALL_RAIL, _SMALL_LEAF = 8, 3
#: Between two leaves with few ports, each pair has more flows, so that every uplink still gets some.
_FEW_PAIRS = 4
#: A port that has a leaf to itself would else meet every port of a next leaf that is all the rest of its rail.
_MOST_PEERS_ON_A_LEAF = 32
_MOST_FLOWS = 64
#: Labels from 1 to 16,383 give a source port each.
_LABEL_BLOCKS = 16_383 // _MOST_FLOWS

Item = TypeVar("Item")
Ports = list[SurveyedPort]
#: A pair, and its share of the plan's `flows`.
Probe = tuple[PortPair, float]


def settings_of(plan: Plan) -> Paths | None:
    """None where the plan wants no probing. One that chooses its own traffic has to ask for it."""
    if plan.paths is not None:
        return plan.paths if plan.paths.enabled else None
    default = Plan()
    if (plan.workloads, plan.topology) == (default.workloads, default.topology):
        return Paths()
    return None


def schedule_paths(planner: Planner) -> None:
    if settings := settings_of(planner.plan):
        schedule_probes(planner, settings)


def schedule_probes(planner: Planner, settings: Paths) -> None:
    rails = _rails_with_datagrams(planner)
    leaves = _leaves_of(rails, settings)
    shares = dict(_probes([_by_leaf(rail, leaves) for rail in rails]))
    for number, pair in enumerate(in_rounds(shares)):
        flows = min(_MOST_FLOWS, max(1, round(settings.flows * shares[pair])))
        _add(planner, pair, (leaves[pair[0]], leaves[pair[1]]), flows, settings, number)


def may_hide_switches(rail: Ports) -> bool:
    """It has routers, or enough ports to fall into two groups."""
    return len(rail) > _SMALL_LEAF or len(set(map(_subnet, rail))) > 1


def _rails_with_datagrams(planner: Planner) -> list[Ports]:
    """In the order of the hosts' devices, which a port that is down does not change."""
    rails = [[port for port in rail if planner.supports("paths", [port], "ud")] for rail in planner.rails]
    return sorted(filter(None, rails), key=_position)


def _position(rail: Ports) -> tuple[int, int, str, int]:
    survey = rail[0].survey
    return survey.rail or 0, len(survey.device), survey.device, survey.port


def _leaves_of(rails: Sequence[Ports], settings: Paths) -> dict[SurveyedPort, Leaf]:
    """A port's own switch comes first, then topology.conf, then its subnet."""
    stated = load_slurm_topology(settings.topology_conf) if settings.topology_conf else SlurmTopology()
    leaves = {}
    for number, rail in enumerate(rails):
        for port in rail:
            name = port.survey.switch or _stated_leaf(stated.leaves_of(port.id.host), number, len(rails))
            if name:
                leaves[port] = Leaf(number, name, uplinks=tuple(stated.uplinks_of(name)))
            else:
                leaves[port] = Leaf(number, subnet=_subnet(port))
    return leaves


def _stated_leaf(names: list[str], rail: int, rails: int) -> str | None:
    """The file speaks of nodes, not ports, so a node's leaves are taken to be in the order of its rails."""
    if len(names) == rails or (len(names), rail) == (1, 0):
        return names[rail]
    return None


def _subnet(port: SurveyedPort) -> str | None:
    if port.is_infiniband or not port.ip_versions:
        return None
    return port.subnet(port.ip_versions[0])


def _by_leaf(rail: Ports, leaves: dict[SurveyedPort, Leaf]) -> list[Ports]:
    groups = defaultdict(list)
    for port in rail:
        groups[leaves[port]].append(port)
    return list(groups.values())


def _probes(rails: list[list[Ports]]) -> Iterator[Probe]:
    for leaves in rails:
        for ports in leaves:
            yield from _within(ports, is_whole_rail=len(leaves) == 1)
        for one, other in _ring(leaves):
            yield from _between_leaves(one, other)
    routable = [leaves for leaves in rails if _subnet(leaves[0][0])]
    for one_rail, other_rail in _ring(routable):
        yield from _between_rails(one_rail, other_rail)


def _ring(items: Sequence[Item], stride: int = 1) -> list[tuple[Item, Item]]:
    """Each item with the one `stride` further on, and no pair twice."""
    count = len(items)
    if count < 2:
        return []
    starts = stride if 2 * stride == count else count
    return [(items[start], items[(start + stride) % count]) for start in range(starts)]


def _within(ports: Ports, is_whole_rail: bool) -> list[Probe]:
    """A whole rail may hide switches, so its pairs reach further than a leaf's."""
    count = len(ports)
    if count <= _SMALL_LEAF:
        return [(pair, 1 / 2) for pair in itertools.combinations(ports, 2)]
    if not is_whole_rail:
        return [(pair, 1 / 4) for pair in _ring(ports)]
    if count <= _SMALL_RAIL:
        return [(pair, 1 / 4) for pair in itertools.combinations(ports, 2)]
    return [(pair, 1 / 4) for stride in sorted({1, 2, count // 3, count // 2}) for pair in _ring(ports, stride)]


def _between_leaves(one: Ports, other: Ports) -> list[Probe]:
    fewer, more = sorted((len(one), len(other)))
    count = min(more, fewer * _MOST_PEERS_ON_A_LEAF)
    share = 2 if count < _FEW_PAIRS else 1
    return [((one[index % len(one)], other[index % len(other)]), share) for index in range(count)]


def _between_rails(one_rail: list[Ports], other_rail: list[Ports]) -> Iterator[Probe]:
    """Each leaf meets two of the other rail. Without that, the uplinks of a rail's two leaves look alike."""
    for index in range(max(len(one_rail), len(other_rail))):
        for turn in (0, 1):
            own, others = one_rail[index % len(one_rail)], other_rail[(index + turn) % len(other_rail)]
            # Where a rail has fewer leaves than the other, they come round again, each time with other ports.
            port = own[(2 * (index // len(one_rail)) + turn) % len(own)]
            if peers := _two_peers(port, others, skipped=2 * (index // len(other_rail))):
                yield (port, peers[turn % len(peers)]), 2


def _two_peers(port: SurveyedPort, leaf: Ports, skipped: int) -> Ports:
    """Counted from the leaf's last port."""
    backwards = (leaf[(-1 - skipped - step) % len(leaf)] for step in range(len(leaf)))
    return list(itertools.islice((peer for peer in backwards if _can_route(port, peer)), 2))


def _can_route(port: SurveyedPort, peer: SurveyedPort) -> bool:
    return port.id.host != peer.id.host and _subnet(port) != _subnet(peer) and bool(shared_versions((port, peer)))


def _add(planner: Planner, pair: PortPair, leaves: tuple[Leaf, Leaf], flows: int, settings: Paths, number: int) -> None:
    ip = planner.ip_version("paths", pair)
    if ip is None:
        return
    mtu = largest_mtu(pair)
    job = PathsJob(
        ip=ip,
        leaves=leaves,
        flows=flows,
        count=settings.count,
        mtu=mtu,
        first_label=1 + number % _LABEL_BLOCKS * _MOST_FLOWS,
        source_ports=(pair[0].can.datagram_source_port, pair[1].can.datagram_source_port),
        is_routed=_subnet(pair[0]) != _subnet(pair[1]),
        may_be_apart=leaves[0].rail != leaves[1].rail and settings.unrouted_rails != "fail",
        **job_settings(planner.plan, pair, traffic_seconds(mtu, flows * settings.count, mtu), readings=0),
    )
    planner.add(job)
