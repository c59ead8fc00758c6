"""Find a host, a rail or a port that carried far less than its peers.

A job may well use only some of them, so this warns unless a policy sets the share, and it blames nobody.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from statistics import fmean, median_high
from typing import TypeVar

from rdmacheck.account.measured import MeasuredJob, Rail
from rdmacheck.account.meters import MeteredHost, MeteredPort
from rdmacheck.results import Cause, Fact, Result, Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import listed, size

_DEFAULT_SHARE = 0.25
#: Where the typical peer carried less than this, there was no job to speak of.
_LEAST_TO_COMPARE = {"bytes": 2**20, "packets": 256}
#: A peer that carried less than this share of the mean took no part in the job.
_IDLE_SHARE = 0.01

Part = TypeVar("Part")


class Laggards(Fact, frozen=True):
    unit: str
    #: What each sent and received. A rail's figure is that of its mean port.
    carried: dict[str, int]
    typical: int

    def topic(self, result: Result) -> str:
        return ", ".join(sorted(self.carried))


def check_peers(job: MeasuredJob, least_share: float | None) -> Iterator[Result]:
    """A port is named only where neither its host nor its rail explains it."""
    unit = "packets" if any(port.is_in_use and port.lacks("tx_bytes") for port in job.ports) else "bytes"
    comparison = _Comparison(unit, least_share, job.emulated)
    hosts = comparison.laggards({host: comparison.carried(host) for host in job.hosts if host.ports})
    if hosts:
        yield comparison.finding(hostlist.fold(host.name for host in hosts), "host", {h.name: hosts[h] for h in hosts})
    rails: dict[Rail, tuple[int, int]] = {}
    for alike in _like_rails(job.rails):
        rails |= comparison.laggards({rail: comparison.carried(rail, len(rail.ports)) for rail in alike})
    if rails:
        yield comparison.finding(listed(map(str, rails)), "rail", {str(rail): rails[rail] for rail in rails})
    explained = {host.name for host in hosts}
    ports: dict[str, tuple[int, int]] = {}
    for rail in (rail for rail in job.rails if rail not in rails):
        peers = {str(port.now): comparison.carried(port) for port in rail.ports if port.now.id.host not in explained}
        ports |= comparison.laggards(peers)
    if ports:
        yield comparison.finding(listed(ports), "port of the same rail", ports)
    if comparison.has_compared and not (hosts or rails or ports):
        text = f"No host, rail or port carried less than {comparison.share:.0%} of what its peers did."
        yield Result("peers", Verdict.PASS, text, emulated=job.emulated)
    if least_share and not comparison.has_compared:
        text = "The policy's min_peer_share was not applied: there were too few peers, or too little traffic."
        yield Result("peers", Verdict.WARN, text, cause=Cause.UNUSED_LIMIT)


def _like_rails(rails: list[Rail]) -> list[list[Rail]]:
    """A storage or management network is no peer of the compute rails."""
    groups: dict[Hashable, list[Rail]] = defaultdict(list)
    for rail in rails:
        groups[rail.ports[0].now.link_layer, max(port.now.stored.rate or 0 for port in rail.ports)].append(rail)
    return list(groups.values())


def _typical(carried: list[int]) -> int:
    """The median of those that took part, or a job on one rail of eight would make idleness typical."""
    idle_below = _IDLE_SHARE * fmean(carried)
    return median_high(each for each in carried if each >= idle_below)


class _Comparison:
    def __init__(self, unit: str, least_share: float | None, emulated: str | None) -> None:
        self._unit, self._emulated = unit, emulated
        self.share = _DEFAULT_SHARE if least_share is None else least_share
        self._verdict = Verdict.WARN if least_share is None else Verdict.FAIL
        self.has_compared = False

    def carried(self, part: MeteredHost | Rail | MeteredPort, ports: int = 1) -> int | None:
        both_ways = (part.traffic(f"tx_{self._unit}") + part.traffic(f"rx_{self._unit}")).exact
        return None if both_ways is None else both_ways // ports

    def laggards(self, peers: Mapping[Part, int | None]) -> dict[Part, tuple[int, int]]:
        """Each with what it carried, and what is typical."""
        known = {part: carried for part, carried in peers.items() if carried is not None}
        typical = _typical(list(known.values())) if len(known) > 1 else 0
        if typical < _LEAST_TO_COMPARE[self._unit]:
            return {}
        self.has_compared = True
        return {part: (carried, typical) for part, carried in known.items() if carried < self.share * typical}

    def finding(self, names: str, peer: str, laggards: dict[str, tuple[int, int]]) -> Result:
        carried, typical = max(laggards.values())
        text = (
            f"{names} carried {'at most ' if carried and len(laggards) > 1 else ''}{self._amount(carried)}, against "
            f"{self._amount(typical)} for a typical {peer}. If the job should spread evenly, check where its ranks "
            "run and which devices its library may use."
        )
        fact = Laggards(self._unit, {name: own for name, (own, _) in laggards.items()}, typical)
        return Result("peers", self._verdict, text, cause=Cause.UNEVEN_TRAFFIC, emulated=self._emulated, facts=(fact,))

    def _amount(self, carried: int) -> str:
        return size(carried) if self._unit == "bytes" else f"{carried:,} packets"
