"""A rail is one port of each host, all on the same network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rdmacheck.counters.port import Port
from rdmacheck.evidence.ports import SurveyedPort

Rail = list[SurveyedPort]
Sign = Callable[[SurveyedPort], Hashable]
AnyPort = TypeVar("AnyPort", bound=Port)

#: What shows that two hosts' ports are on one rail, the surest first. None says nothing.
_SIGNS: tuple[Sign, ...] = (
    lambda port: port.stated_rail,
    lambda port: port.survey.switch,
    lambda port: port.subnet(4),
    lambda port: port.subnet(6),
    lambda port: port.survey.pci and (port.survey.pci, port.id.port),
    lambda port: (port.id.device, port.id.port),
)


def rails_of(ports: Iterable[SurveyedPort]) -> list[Rail]:
    """Fuller rails come first."""
    return sorted(joined_into_rails(ports, _SIGNS), key=lambda rail: -len(usable(rail)))


def joined_into_rails(ports: Iterable[AnyPort], signs: Iterable[Callable[[AnyPort], Hashable]]) -> list[list[AnyPort]]:
    """In the order of the ports. Those that no sign joins are matched in that order too."""
    order = {port: index for index, port in enumerate(ports)}
    parts = [[port] for port in order]
    for sign in signs:
        parts = _joined_by(sign, parts)
    rails = [sorted(rail, key=order.__getitem__) for rail in _joined_in_order(parts, order)]
    return sorted(rails, key=lambda rail: order[rail[0]])


def usable(rail: Rail) -> Rail:
    return [port for port in rail if port.is_usable]


def _joined_by(sign: Callable[[AnyPort], Hashable], parts: list[list[AnyPort]]) -> list[list[AnyPort]]:
    """Parts are joined where most of their ports agree, unless that would give a host two ports on the rail."""
    alike: dict[Hashable, list[list[AnyPort]]] = defaultdict(list)
    joined = []
    for part in parts:
        votes = Counter(vote for vote in map(sign, part) if vote is not None)
        if votes:
            alike[part[0].network_kind, votes.most_common(1)[0][0]].append(part)
        else:
            joined.append(part)
    for group in alike.values():
        whole = [port for part in group for port in part]
        if _is_one_rail(whole):
            joined.append(whole)
        else:
            joined += group
    return joined


def _is_one_rail(ports: list[AnyPort]) -> bool:
    stated = {port.stated_rail for port in ports} - {None}
    return len(stated) <= 1 and len({port.id.host for port in ports}) == len(ports)


def _joined_in_order(parts: list[list[AnyPort]], order: dict[AnyPort, int]) -> list[list[AnyPort]]:
    """Each part goes to the first rail that has none of its hosts."""
    rails: list[tuple[list[AnyPort], set[str]]] = []
    for part in sorted(parts, key=lambda each: (-len(each), min(map(order.__getitem__, each)))):
        own_hosts = {port.id.host for port in part}
        for rail, hosts in rails:
            if hosts.isdisjoint(own_hosts) and _may_join(rail, part):
                rail += part
                hosts |= own_hosts
                break
        else:
            rails.append((part, own_hosts))
    return [rail for rail, _ in rails]


def _may_join(rail: list[AnyPort], part: list[AnyPort]) -> bool:
    """They are of one kind. A port that the user put on one rail stays off the others."""
    if rail[0].network_kind != part[0].network_kind:
        return False
    return rail[0].stated_rail is None or part[0].stated_rail is None
