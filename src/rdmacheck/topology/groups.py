"""The groups that pairs join things into."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TypeVar

from rdmacheck.counters.port import PortId

#: A port, or an address.
Node = TypeVar("Node", PortId, str)


def joined_groups(pairs: Iterable[Collection[Node]]) -> list[frozenset[Node]]:
    """Two nodes are in one group if a chain of pairs leads from one to the other. The lowest node's comes first."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for pair in pairs:
        for node in pair:
            neighbours[node].extend(pair)
    groups = []
    while neighbours:
        start, frontier = neighbours.popitem()
        group = {start}
        while frontier:
            node = frontier.pop()
            group.add(node)
            frontier += neighbours.pop(node, ())
        groups.append(frozenset(group))
    return sorted(groups, key=min)
