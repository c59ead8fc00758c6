"""Choose who sends to whom, in an order that lets pairs with no port in common run at the same time."""

import itertools
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Party = TypeVar("Party", bound=tuple[Hashable, ...])


def pairs_of(topology: str, nodes: Sequence[Node], sample: int | None = None, seed: int = 0) -> list[tuple[Node, Node]]:
    """(requester, responder) pairs. A node alone is paired with itself."""
    count = len(nodes)
    if count < 2:
        return [(node, node) for node in nodes]
    if topology == "mesh":
        indexes = list(itertools.permutations(range(count), 2))
    elif topology == "pairs":
        # With an odd number, the last pairs with the first.
        couples = [(first, (first + 1) % count) for first in range(0, count, 2)]
        indexes = [pair for couple in couples for pair in (couple, couple[::-1])]
    elif topology == "sample":
        possible = count * (count - 1)
        drawn = random.Random(seed).sample(range(possible), min(sample or count, possible))
        indexes = [(number % count, (number % count + 1 + number // count) % count) for number in drawn]
    else:
        indexes = [(index, (index + 1) % count) for index in range(count)]
    return [(nodes[requester], nodes[responder]) for requester, responder in indexes]


def in_rounds(pairs: Iterable[Party]) -> list[Party]:
    """Reorder pairs, or larger parties, into rounds that have no node twice. Else a ring would run one by one."""
    taken: dict[Hashable, int] = {}
    rounds = {}
    for pair in pairs:
        busy = 0
        for node in pair:
            busy |= taken.get(node, 0)
        # Rounds are bits, and this is the lowest that is clear.
        rounds[pair] = first_free = ~busy & (busy + 1)
        for node in pair:
            taken[node] = taken.get(node, 0) | first_free
    return sorted(rounds, key=rounds.__getitem__)
