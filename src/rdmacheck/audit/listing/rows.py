"""One row for each wanted counter of a port, a device or an interface."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from rdmacheck.audit.listing.names import Names
from rdmacheck.catalogue import FIGURES, Kind
from rdmacheck.counters.growth import Growth
from rdmacheck.counters.readings import BYTES_PER_WORD, Counters, Key, Reading, key_of
from rdmacheck.results import HostPlace


class State(StrEnum):
    """Why a row has no value or no growth, or how its growth is known."""

    ABSENT = "absent"
    UNSUPPORTED = "unsupported"
    UNREADABLE = "unreadable"
    SATURATED = "saturated"
    VANISHED = "vanished"
    RESET = "reset"
    NO_BASELINE = "no-baseline"
    GAUGE = "gauge"
    WRAPPED = "wrapped"


_STATE_BY_REASON = {"absent": State.ABSENT, "unsupported": State.UNSUPPORTED, "saturated": State.SATURATED}


class Row(Struct, gc=False):
    """The fields are the keys of the JSON. A number that is not known is None, and `state` says why."""

    host: str
    device: str
    #: None for a counter of the whole device or of its PCIe link.
    port: int | None
    name: str
    value: int | None = None
    growth: int | None = None
    per_second: float | None = None
    #: None where the catalogue does not know the counter.
    unit: str | None = None
    kind: Kind | None = None
    state: State | None = None
    #: The Ethernet interface, for a counter of one.
    interface: str | None = None
    source: str | None = None
    emulated: str | None = None


@dataclass(frozen=True)
class Owner:
    """Something that has counters, and what is known of its past."""

    place: HostPlace
    now: Counters
    emulated: str | None
    #: Whether growth was asked for.
    is_compared: bool
    before: Counters | None = None
    seconds: float | None = None
    restarted: bool = False
    interface: str | None = None

    def row(self, name: str, state: State | None = None, unit: str | None = None, source: str | None = None) -> Row:
        place = self.place
        row = Row(place.host, place.device or "", place.port, name, unit=unit, state=state, source=source)
        row.interface, row.emulated = self.interface, self.emulated
        return row


class OwnerRows:
    def __init__(self, owner: Owner, names: Names) -> None:
        self._owner, self._names = owner, names
        self._growth = Growth(owner.before or Counters(owner.now.driver, {}), owner.now)
        self._increments = self._growth.increments

    def figures(self) -> Iterator[Row]:
        """A port's traffic, under names that are the same on every driver."""
        for name in FIGURES:
            if self._names.wants(name, name):
                figure = self._owner.now.traffic(name)
                row = self._owner.row(name, _state_for(figure.reason), name.partition("_")[2], figure.source)
                row.value, row.kind = figure.value, Kind.TRAFFIC
                yield self._with_growth(row, [key_of(*counter) for counter in figure.counters], figure.scale)

    def counters(self, taken: set[str]) -> Iterator[Row]:
        """A name that is `taken` is given with its folder, as rxe's second `link_downed` is."""
        taken = set(taken)
        for key, reading in self._increments.now.items():
            name = reading.path if reading.name in taken else reading.name
            taken.add(name)
            if reading.name != "*" and self._names.wants(name, reading.path):
                yield self._counter(name, key, reading)
        for reading in self._increments.lost:
            if key_of(reading.folder, reading.name) in self._increments.now:
                continue
            name = reading.path if reading.name in taken else reading.name
            if self._names.wants(name, reading.path):
                yield self._owner.row(name, State.VANISHED, source=reading.path)

    def _counter(self, name: str, key: Key, reading: Reading) -> Row:
        unit = reading.counter.unit if reading.counter else None
        row = self._owner.row(name, _state_for(reading.error), unit, reading.path)
        row.kind = reading.counter.kind if reading.counter else None
        scale = 1
        if unit == "words":
            scale, row.unit, row.source = BYTES_PER_WORD, "bytes", f"{reading.path} x {BYTES_PER_WORD}"
        if reading.is_saturated:
            row.state = State.SATURATED
        elif reading.value is not None:
            row.value = reading.value * scale
        return self._with_growth(row, [key], scale)

    def _with_growth(self, row: Row, keys: list[Key], scale: int) -> Row:
        if row.value is None or not self._owner.is_compared:
            return row
        row.state = self._state_of_growth(keys)
        if row.state in (None, State.WRAPPED):
            row.growth = sum(self._increments.deltas[key] for key in keys) * scale
            row.per_second = row.growth / self._owner.seconds if self._owner.seconds else None
        return row

    def _state_of_growth(self, keys: list[Key]) -> State | None:
        """What a counter had counted before it was reset is lost, so its growth is not known."""
        increments = self._increments
        readings = [increments.now[key] for key in keys]
        if any(each.counter and each.counter.kind in (Kind.GAUGE, Kind.SETTING) for each in readings):
            return State.GAUGE
        if self._owner.restarted or not increments.from_zero.isdisjoint(keys):
            return State.RESET
        if not all(key in increments.deltas for key in keys):
            has_fallen = any(self._growth.differences.get(each.path, 0) < 0 for each in readings)
            return State.RESET if has_fallen else State.NO_BASELINE
        return State.WRAPPED if any(each in increments.wrapped for each in readings) else None


def _state_for(reason: str | None) -> State | None:
    return _STATE_BY_REASON.get(reason, State.UNREADABLE) if reason else None
