"""Rank the pairs and the ports of a run by how long their traffic took."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from rdmacheck.checks.case import Observation
from rdmacheck.counters.port import PortId
from rdmacheck.results.facts import Duration
from rdmacheck.scenarios.perftest import Measured
from rdmacheck.scenarios.transfer.facts import Account, Sent

MOST_ROWS = 10

Measure = Literal["perftest", "transfers"]

_MEANINGS: dict[Measure, str] = {
    "perftest": "The rate is what ib_write_bw measured.",
    "transfers": (
        "The rate is payload over the time of the plan's transfers, which Python drives in small batches and checks"
        " byte by byte. It is far below the link's and varies with the hosts' load, so it only compares pairs with"
        " each other, and changes no verdict. A transfer that did not deliver everything is left out,"
        " so the order is by time at the same work, and not by rate."
    ),
}


@dataclass(frozen=True)
class _Timing:
    ends: tuple[PortId, ...]
    #: Equal for timings that can be compared.
    work: Hashable
    bits: float
    seconds: float


@dataclass(frozen=True)
class Row:
    #: A requester and a responder, or one port.
    ends: tuple[PortId, ...]
    bits_per_second: float
    #: Its time over that of the median pair at the same work.
    slowdown: float

    @property
    def name(self) -> str:
        return " -> ".join(map(str, self.ends))

    @property
    def rate(self) -> str:
        for unit, size in (("Gb/s", 1e9), ("Mb/s", 1e6)):
            if self.bits_per_second >= size:
                return f"{self.bits_per_second / size:,.1f} {unit}"
        return f"{self.bits_per_second / 1e3:,.1f} kb/s"

    def to_json(self) -> dict[str, Any]:
        ports = [{"host": end.host, "device": end.device, "port": end.port} for end in self.ends]
        where = ports[0] if len(ports) == 1 else {"from": ports[0], "to": ports[1]}
        return {**where, "bits_per_second": round(self.bits_per_second), "slowdown": round(self.slowdown, 2)}


@dataclass(frozen=True)
class Ranking:
    measure: Measure
    #: The slowest few, slowest first.
    pairs: list[Row]
    ports: list[Row]
    pair_count: int
    port_count: int

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.measure]

    @property
    def tables(self) -> list[tuple[str, list[Row], int]]:
        """Each with what it ranks, and how many of those there are."""
        return [("pair", self.pairs, self.pair_count), ("port", self.ports, self.port_count)]

    def lines(self) -> Iterator[str]:
        for noun, rows, count in self.tables:
            yield f"The slowest {noun}s ({len(rows)} of {count:,}), with their time over the median pair's:"
            width = max(len(row.name) for row in rows)
            yield from (f"  {row.name:<{width}}  {row.rate:>12}  {row.slowdown:6.2f}x" for row in rows)

    def to_json(self) -> dict[str, Any]:
        rows = {"pairs": [row.to_json() for row in self.pairs], "ports": [row.to_json() for row in self.ports]}
        return {"measure": self.measure, "meaning": self.meaning, **rows}


def rank(observations: Iterable[Observation]) -> Ranking | None:
    """By perftest where the plan ran it. None with fewer than two pairs, since one is neither slow nor fast."""
    planned = [each for each in observations if each.job and not each.is_retest and len(set(each.ends)) == 2]
    return _ranking("perftest", list(_of_perftest(planned))) or _ranking("transfers", list(_of_transfers(planned)))


def _of_perftest(observations: list[Observation]) -> Iterator[_Timing]:
    for each in observations:
        found = each.result.fact(Measured)
        if each.result.check == "bandwidth" and found and found.measured:
            yield _Timing(each.ends, None, 1e9, 1 / found.measured)


def _of_transfers(observations: list[Observation]) -> Iterator[_Timing]:
    for each in observations:
        account, sent, took = each.result.fact(Account), each.result.fact(Sent), each.result.fact(Duration)
        if account and sent and took and took.seconds > 0 and account.verified_messages == sent.workload.count:
            yield _Timing(each.ends, sent.workload, 8 * account.predicted.total.payload, took.seconds)


def _ranking(measure: Measure, timings: list[_Timing]) -> Ranking | None:
    times: dict[Hashable, list[float]] = defaultdict(list)
    by_pair: dict[tuple[PortId, ...], list[_Timing]] = defaultdict(list)
    by_port: dict[tuple[PortId, ...], list[_Timing]] = defaultdict(list)
    for timing in timings:
        times[timing.work].append(timing.seconds)
        by_pair[timing.ends].append(timing)
        for end in timing.ends:
            by_port[end,].append(timing)
    if len(by_pair) < 2:
        return None
    usual = {work: median(seconds) for work, seconds in times.items()}
    return Ranking(measure, _slowest(by_pair, usual), _slowest(by_port, usual), len(by_pair), len(by_port))


def _slowest(groups: dict[tuple[PortId, ...], list[_Timing]], usual: dict[Hashable, float]) -> list[Row]:
    rows = []
    for ends, timings in groups.items():
        seconds = sum(each.seconds for each in timings)
        usual_seconds = sum(usual[each.work] for each in timings)
        rows.append(Row(ends, sum(each.bits for each in timings) / seconds, seconds / usual_seconds))
    return sorted(rows, key=lambda row: -row.slowdown)[:MOST_ROWS]
