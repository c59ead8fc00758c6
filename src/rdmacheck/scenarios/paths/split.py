"""Tell whether ports fall into groups that are sound within themselves and fail with each other."""

from collections.abc import Collection, Iterable

from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.paths.symptoms import Trial, failures_among, may_be_spared_by_chance, pairs_in
from rdmacheck.topology.groups import joined_groups


def groups_of(trials: list[Trial]) -> tuple[frozenset[PortId], ...]:
    """Empty where there is no split. A port that is sound with no other is in no group: the fault may be its own."""
    failed = pairs_in(failures_among(trials))
    groups = joined_groups(pairs_in(trials) - failed)
    if not any(spans(pair, groups) for pair in failed) or may_be_spared_by_chance(trials):
        return ()
    if any(pair <= group for pair in failed for group in groups):
        return ()
    return tuple(groups)


def spans(ports: Collection[PortId], groups: Iterable[frozenset[PortId]]) -> bool:
    return sum(not group.isdisjoint(ports) for group in groups) > 1
