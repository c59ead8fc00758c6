"""How much the cables carried, and which had to wait the most. Neither is a fault."""

import heapq
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, to_builtins

from rdmacheck.audit.subnet.counters import WAIT, PastReadings
from rdmacheck.audit.subnet.findings import about_subnet
from rdmacheck.audit.subnet.view import Side, Subnet
from rdmacheck.counters.readings import BYTES_PER_WORD
from rdmacheck.results import Fact, Result, Verdict
from rdmacheck.support.text import counted, size

MOST_RANKED = 10
_MOST_IN_WORDS = 3
_STUCK = (2**32 - 1, 2**64 - 1)


class Hop(Struct):
    """One direction of a cable."""

    sender: str
    receiver: str
    wait_ticks: int
    #: None where the counter is stuck, or was not read.
    tx_bytes: int | None


class Ranking(Fact, frozen=True):
    #: Otherwise the figures are from whenever each port's counters were last cleared.
    is_since_baseline: bool
    congested: list[Hop]

    def to_json(self) -> dict[str, Any]:
        return {"since_baseline": self.is_since_baseline, "congested": to_builtins(self.congested)}


class Sent(Fact, frozen=True):
    tx_bytes: int


class Load:
    def __init__(self, subnet: Subnet, past: PastReadings) -> None:
        self._subnet, self._past = subnet, past
        self._read = [side for side in subnet.sides if subnet.has_errors_read(side)]
        self._period = "since the baseline" if past.exists else "since the counters were last cleared"
        waits = ((self._figure(side, "errors", WAIT), side) for side in self._read if WAIT in (side.end.errors or ()))
        self._waiting = [(ticks, side) for ticks, side in waits if ticks]
        longest = heapq.nlargest(MOST_RANKED, self._waiting, key=lambda pair: pair[0])
        self.ranking = Ranking(past.exists, [self._hop(side, ticks) for ticks, side in longest])

    def results(self) -> Iterator[Result]:
        if hops := self.ranking.congested[:_MOST_IN_WORDS]:
            most = "; ".join(f"{hop.sender} -> {hop.receiver}, {hop.wait_ticks:,} ticks" for hop in hops)
            text = f"{counted(len(self._waiting), 'port')} waited to send {self._period}, and these the most: {most}."
            yield about_subnet("congestion", Verdict.PASS, None, text, self.ranking)
        sent = [each for side in self._read if not side.is_switch and (each := self._bytes(side)) is not None]
        if sent:
            text = f"{counted(len(sent), 'port')} of adapters sent {size(sum(sent))} {self._period}."
            yield about_subnet("traffic", Verdict.PASS, None, text, Sent(sum(sent)))

    def _hop(self, side: Side, ticks: int) -> Hop:
        return Hop(str(side), str(self._subnet.link_at[side.socket].opposite(side.socket)), ticks, self._bytes(side))

    def _bytes(self, side: Side) -> int | None:
        if (side.end.traffic or {}).get("port_xmit_data") in _STUCK:
            return None
        words = self._figure(side, "traffic", "port_xmit_data")
        return None if words is None else words * BYTES_PER_WORD

    def _figure(self, side: Side, group: str, name: str) -> int | None:
        """With a baseline its growth, which counts from zero if it fell; without one its value."""
        now: dict[str, int] | None = getattr(side.end, group)
        if now is None or not self._past.exists:
            return None if now is None else now.get(name, 0)
        earlier = self._past.of(side)
        before: dict[str, int] | None = getattr(earlier.side.end, group) if earlier else None
        if before is None:
            return None
        growth = now.get(name, 0) - before.get(name, 0)
        return growth if growth >= 0 else now.get(name, 0)
