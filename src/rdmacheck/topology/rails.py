"""A rail is one port of each host, all on the same network."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rdmacheck.evidence.ports import SurveyedPort

Rail = list[SurveyedPort]


def rails_of(ports: Iterable[SurveyedPort]) -> list[Rail]:
    """Every host's first port of a link layer, then every host's second, and so on. Fuller rails come first."""
    rails: dict[tuple[str | None, int], Rail] = defaultdict(list)
    seen: Counter[tuple[str, str | None]] = Counter()
    for port in ports:
        rails[port.link_layer, seen[port.id.host, port.link_layer]].append(port)
        seen[port.id.host, port.link_layer] += 1
    return sorted(rails.values(), key=lambda rail: -len(usable(rail)))


def usable(rail: Rail) -> Rail:
    return [port for port in rail if port.is_usable]
