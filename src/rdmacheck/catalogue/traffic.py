"""A port's bytes and packets, each from exactly one source."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from rdmacheck.catalogue.drivers import Driver, standard

FIGURES = ("tx_bytes", "rx_bytes", "tx_packets", "rx_packets")
_BYTES_PER_WORD = 4


@dataclass(frozen=True, slots=True)
class Figure:
    """`value` is the sum of `counters` times `scale`, or None with the `reason`."""

    value: int | None
    #: As (folder, name). Empty where the port has no such counter.
    counters: tuple[tuple[str, str], ...] = ()
    scale: int = 1
    #: `absent`, `saturated`, `unsupported`, `invalid` or an errno's name.
    reason: str | None = None

    @property
    def source(self) -> str | None:
        names = " + ".join(f"{folder}/{name}" for folder, name in self.counters)
        return f"{names} x {self.scale}" if self.scale != 1 else names or None


_ABSENT = Figure(None, reason="absent")


@cache
def _sources(driver: Driver, figure: str) -> list[tuple[tuple[str, str], ...]]:
    own = driver.traffic.get(figure, [])
    own = own + [source.replace("hw_counters/", "netlink/") for source in own]
    common = standard().traffic[figure]
    sources = common + own if driver.prefer_standard else own + common
    return [tuple((part.split("/")[0], part.split("/")[1]) for part in source.split(" + ")) for source in sources]


def _read(driver: Driver, folders: Mapping[str, Any], counters: tuple[tuple[str, str], ...]) -> Figure:
    total, scale = 0, 1
    for folder, name in counters:
        readings = folders.get(folder)
        if readings is None:
            return _ABSENT
        value = readings.get("values", {}).get(name)
        if value is None:
            reason = readings.get("errors", {}).get(name)
            return Figure(None, counters, reason=reason) if reason else _ABSENT
        counter = driver.describe(folder, name)
        assert counter is not None, f"the catalogue takes traffic from {name} and does not describe it"
        scale = _BYTES_PER_WORD if counter.unit == "words" else 1
        if driver.is_unreadable(value):
            return Figure(None, counters, scale, "invalid")
        if counter.is_saturated(value):
            return Figure(None, counters, scale, "saturated")
        total += value
    return Figure(total * scale, counters, scale)


def _best(driver: Driver, folders: Mapping[str, Any], figure: str) -> Figure:
    failure = _ABSENT
    for counters in _sources(driver, figure):
        reading = _read(driver, folders, counters)
        if reading.value is not None:
            return reading
        if failure is _ABSENT:
            failure = reading
    return failure


def traffic(driver: Driver, folders: Mapping[str, Any]) -> dict[str, Figure]:
    """`tx_bytes`, `rx_bytes`, `tx_packets` and `rx_packets` from a port's counter folders.

    Each comes from the first of the driver's sources that can be read. Overlapping counters are never added.
    """
    return {figure: _best(driver, folders, figure) for figure in FIGURES}
