"""Choose the hosts that suspects are tested against."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import HostEvidence

#: With two, a failure can be pinned on one end.
_PEERS_EACH = 2


@dataclass(frozen=True)
class _Build:
    """What makes two hosts a good match."""

    link_layers: frozenset[str | None]
    subnets: frozenset[str | None]
    ports: int

    @classmethod
    def of(cls, name: str, host: HostEvidence) -> "_Build":
        ports = [SurveyedPort(name, survey) for survey in host.ports]
        subnets = frozenset(port.subnet(4) or port.subnet(6) for port in ports)
        return cls(frozenset(port.link_layer for port in ports), subnets, len(ports))

    def unlikeness(self, other: "_Build") -> tuple[bool, bool, bool]:
        return not self.link_layers <= other.link_layers, self.ports != other.ports, not self.subnets <= other.subnets


def choose_peers(suspects: Iterable[str], candidates: Iterable[str], hosts: Mapping[str, HostEvidence]) -> set[str]:
    """For each suspect, the candidates most like it. Among equals, the least used, so that suspects go side by side."""
    by_build: dict[_Build, list[str]] = defaultdict(list)
    for name in candidates:
        by_build[_Build.of(name, hosts[name])].append(name)
    uses: Counter[str] = Counter()
    for suspect in suspects:
        own = _Build.of(suspect, hosts[suspect])
        # Of a host that was down, nothing is known.
        ranks = {build: own.unlikeness(build) if own.ports else () for build in by_build}
        ranked = sorted((ranks[build], uses[name], name) for build, names in by_build.items() for name in names)
        uses.update(name for *_, name in ranked[:_PEERS_EACH])
    return set(uses)
