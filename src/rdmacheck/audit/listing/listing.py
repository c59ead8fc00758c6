"""The wanted counters of every host, and what could not be listed."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from msgspec import Struct

from rdmacheck.audit.card import Card, cards_of
from rdmacheck.audit.checks.history import History, Past, trace
from rdmacheck.audit.judge import baseline_hosts
from rdmacheck.audit.listing.names import Names
from rdmacheck.audit.listing.owners import Owners
from rdmacheck.audit.listing.packed_rows import PackedRows
from rdmacheck.audit.listing.rows import Owner, OwnerRows, Row, State
from rdmacheck.catalogue import FIGURES, Kind
from rdmacheck.evidence.snapshot import Host, Snapshot
from rdmacheck.results import Cause, HostPlace

_GAPS_IN_HISTORY = {
    Cause.NO_BASELINE: "growth is not known, because there is no earlier reading of it",
    Cause.BASELINE_NEWER: "growth is not known, because the earlier snapshot is the newer one",
    Cause.VANISHED: "it has vanished since the earlier reading",
}


class Unread(Struct, frozen=True):
    """A host, device or port of which the listing says less than was asked."""

    host: str
    device: str | None
    port: int | None
    reason: str

    @classmethod
    def at(cls, place: HostPlace, reason: str) -> "Unread":
        return cls(place.host, place.device, place.port, reason)


@dataclass
class Listing:
    time: datetime | None
    is_compared: bool
    #: Whether patterns chose the counters.
    is_chosen: bool
    #: Whether any host had one, whatever the patterns.
    has_devices: bool = False
    rows: PackedRows = field(default_factory=PackedRows)
    unread: list[Unread] = field(default_factory=list)
    hosts_without_devices: list[str] = field(default_factory=list)
    #: Patterns that match no counter, each with the names that are near it.
    unmatched: dict[str, list[str]] = field(default_factory=dict)
    #: For each host that was compared, the time between its two readings.
    seconds: list[float] = field(default_factory=list)
    #: Set by `top`: the rows that might belong among the largest, if their numbers were known.
    unranked: PackedRows | None = None

    @property
    def is_complete(self) -> bool:
        return bool(self.rows or self.unranked) and not self.unread and not self.unmatched

    def top(self, count: int) -> "Listing":
        """The rows that grew most or, with nothing to compare, are largest."""

        def measure(row: Row) -> int | None:
            return row.growth if self.is_compared else row.value

        def rows() -> Iterator[Row]:
            """Unless they were asked for, a driver's counters of traffic would only repeat the common figures."""
            return (row for row in self.rows if self.is_chosen or row.kind is not Kind.TRAFFIC or row.name in FIGURES)

        measured = (row for row in rows() if measure(row) is not None)
        ranked = heapq.nlargest(count, measured, key=lambda row: measure(row) or 0)
        countless = (State.ABSENT, State.UNSUPPORTED, State.GAUGE)
        unranked = (row for row in rows() if measure(row) is None and row.state not in countless)
        return replace(self, rows=PackedRows(ranked), unranked=PackedRows(unranked if ranked else rows()))


def list_counters(snapshot: Snapshot, baseline: Snapshot | None, patterns: list[str]) -> Listing:
    names = Names(patterns)
    listing = Listing(snapshot.time, is_compared=baseline is not None, is_chosen=bool(names.patterns))
    earlier = baseline_hosts(snapshot, baseline) if baseline else {}
    for name, host in snapshot.hosts.items():
        _add_host(listing, names, name, host, earlier.get(name))
    if snapshot.groups is not None and snapshot.limit is None:
        gone = (name for name in earlier if name not in snapshot.hosts)
        listing.unread += (Unread.at(HostPlace(name), "it is only in the earlier snapshot") for name in gone)
    listing.unmatched = {pattern: names.near(pattern) for pattern in names.idle()}
    if listing.unmatched:
        # A name that no port has is said once, and not in a row for each port.
        listing.rows = PackedRows(row for row in listing.rows if row.name not in listing.unmatched)
    return listing


def _add_host(listing: Listing, names: Names, name: str, host: Host, before: Host | None) -> None:
    if host.error:
        listing.unread.append(Unread.at(HostPlace(name), f"it could not be read: {host.error}"))
        return
    listing.unread += (Unread.at(HostPlace(name), str(gap)) for gap in host.gaps)
    cards = cards_of(name, host)
    if cards:
        listing.has_devices = True
    elif not host.gaps and not host.role:
        listing.hosts_without_devices.append(name)
    history = trace(name, cards, host, before) if listing.is_compared else History()
    for finding in history.findings:
        if finding.cause in _GAPS_IN_HISTORY and isinstance(finding.place, HostPlace):
            listing.unread.append(Unread.at(finding.place, _GAPS_IN_HISTORY[finding.cause]))
    listing.seconds += {past.whole_seconds for past in history.past.values() if past.whole_seconds}
    for card in cards:
        listing.unread += _unread_parts(card)
        listing.rows.extend(_rows_of(card, history.past.get(card.name), names, listing.is_compared))


def _rows_of(card: Card, past: Past | None, names: Names, is_compared: bool) -> Iterator[Row]:
    owners = Owners(card, past, is_compared=is_compared)
    shared = [row for owner in owners.of_device() for row in OwnerRows(owner, names).counters(set())]
    yield from shared
    for port in card.ports.values():
        if card.device.error and not port.counters.folders:
            continue
        own, *interfaces = owners.of_port(port)
        rows = OwnerRows(own, names)
        found = [*rows.figures(), *rows.counters(set(FIGURES))]
        found += [row for owner in interfaces for row in OwnerRows(owner, names).counters(set(FIGURES))]
        yield from found
        yield from _lacking(own, [*shared, *found], names, is_blind=any(port.unread_sources()))


def _lacking(port: Owner, rows: list[Row], names: Names, *, is_blind: bool) -> Iterator[Row]:
    """A port that lacks a counter which was asked for by name says so."""
    present = {row.name.lower() for row in rows} | {(row.source or "").partition(" ")[0].lower() for row in rows}
    for name in names.exact:
        if name.lower() not in present:
            yield port.row(name, State.UNREADABLE if is_blind else State.ABSENT)


def _unread_parts(card: Card) -> Iterator[Unread]:
    if card.device.error:
        yield Unread.at(HostPlace(card.host, card.name), f"it could not be read: {card.device.error}")
    for port in card.ports.values():
        yield from (Unread.at(port.id.place, reason) for reason in port.unread_sources())
