"""Deal the ports of a large subnet into jobs of bounded size. A port is given by its place on the subnet's rail."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

#: So many members send where the plan names no sender. It also takes so many to tell a deaf port from a mute one.
FEW_SENDERS = 3


@dataclass(frozen=True)
class Cast:
    """Some senders, and the ports of each job that they send in. They take these jobs in turn, on one address."""

    senders: list[int]
    turns: list[list[int]]


def evenly(items: Sequence[Item], most: int) -> list[list[Item]]:
    """Runs of consecutive items, as few as may be, whose lengths differ by one at most."""
    runs = math.ceil(len(items) / most)
    return [list(items[len(items) * run // runs : len(items) * (run + 1) // runs]) for run in range(runs)]


def overlapping(ports: Sequence[int], most: int) -> list[list[int]]:
    """Sets of neighbours, then sets of ports from all over the subnet. Each port is in one of either kind.

    The first kind shows that a port works, and the second that the switches between ports do. Each set of the second
    kind joins two consecutive sets of the first, so however the ports are split in two, some set has both sides.
    """
    near = evenly(ports, most)
    if len(near) == 1:
        return near
    far: list[list[int]] = [[] for _ in near]
    for number, neighbours in enumerate(near):
        for seat, port in enumerate(neighbours):
            shift = seat if seat < 2 or len(near) <= most else seat * len(near) // most
            far[(number + shift) % len(near)].append(port)
    return [_topped_up(each, ports) for each in near + far]


def _topped_up(chosen: list[int], ports: Sequence[int]) -> list[int]:
    """A set that one of the lowest bounds has left too small borrows the port that follows it."""
    if len(chosen) >= FEW_SENDERS:
        return chosen
    after = bisect.bisect(ports, chosen[-1])
    following = (ports[(after + step) % len(ports)] for step in range(FEW_SENDERS))
    return sorted([*chosen, next(port for port in following if port not in chosen)])


def casts_of_named_senders(ports: int, senders: list[int], members: list[int], most: int) -> list[Cast]:
    """Every sender sends to every other port, so its own work has to grow with them. Theirs does not."""
    outsiders = _all_but(range(ports), members)
    casts = []
    for own in evenly(senders, most // 2):
        room = most - len(own)
        audiences = evenly(_all_but(members, own), room) + evenly(_all_but(outsiders, own), room)
        casts.append(Cast(own, [sorted(own + audience) for audience in audiences]))
    return casts


def casts_of_members(ports: int, members: list[int], most: int) -> list[Cast]:
    """The first of each set of members send. The other ports are shared out among the sets, to get nothing."""
    outsiders = _all_but(range(ports), members)
    # Telling members apart comes first, so at the very lowest bound a job has one port too many.
    sets = overlapping(members, max(FEW_SENDERS, most // 2) if outsiders else most)
    casts = []
    for number, own in enumerate(sets):
        audiences = evenly(outsiders[number :: len(sets)], max(1, most - len(own))) or [[]]
        casts.append(Cast(own[:FEW_SENDERS], [sorted(own + audience) for audience in audiences]))
    return casts


def _all_but(ports: Sequence[int], left_out: list[int]) -> list[int]:
    unwanted = set(left_out)
    return [port for port in ports if port not in unwanted]
