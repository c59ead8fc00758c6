"""Load the catalogue, recognise a device's driver and describe its counters."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

_DATA = Path(__file__).parent / "data"
_ALL_ONES = (1 << 64) - 1
_NARROW_SUFFIX = ",32"


class Kind(StrEnum):
    ERROR = "error"
    CONGESTION = "congestion"
    TRAFFIC = "traffic"
    GAUGE = "gauge"
    SETTING = "setting"


@dataclass(frozen=True, slots=True)
class Counter:
    kind: Kind
    #: A finer class than the kind, such as `link`, `retransmission` or `drop`: see `data/categories.toml`.
    category: str
    meaning: str
    advice: str
    #: `bytes`, `words` (of 4 bytes), `packets`, `events` and so on.
    unit: str = "events"
    width: int = 64
    #: At the top of its range it `wraps` or `sticks`, or that is `unconfirmed`.
    overflow: str = "wraps"
    #: The growth per hour above which an audit fails. Only error counters have one.
    per_hour: float | None = None
    #: Exists only while someone has enabled it, and restarts from zero each time.
    optional: bool = False
    #: `tx` or `rx` on drop counters that account exactly for packets missing from the packet counters.
    direction: str | None = None

    def is_saturated(self, value: int) -> bool:
        # A wide counter is too unlikely to be caught passing its maximum, whatever it is said to do there.
        return value == _ALL_ONES or (value == (1 << self.width) - 1 and (self.overflow != "wraps" or self.width >= 32))


@dataclass(eq=False)
class Driver:
    #: None for a driver that the catalogue does not know. It still has the standard counters.
    name: str | None
    counters: dict[str, Counter] = field(default_factory=dict)
    #: For each traffic figure, its sources in order of preference. A source is `folder/name`, or a sum of them.
    traffic: dict[str, list[str]] = field(default_factory=dict)
    modules: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)
    weak_signatures: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    #: Its rate means nothing, and it has no firmware.
    software: bool = False
    prefer_standard: bool = False
    standard_overflow: str = "sticks"
    all_ones_unreadable: bool = False
    device_covers_ports: bool = False
    _described: dict[tuple[str, str], Counter | None] = field(default_factory=dict, repr=False)

    def describe(self, folder: str, name: str) -> Counter | None:
        """The counter `name` of a folder (`counters`, `counters_ext`, `hw_counters`, `netlink` or `netdev`)."""
        key = (folder, name)
        if key not in self._described:
            self._described[key] = self._look_up(folder, name)
        return self._described[key]

    def is_unreadable(self, value: int) -> bool:
        return self.all_ones_unreadable and value == _ALL_ONES

    def _look_up(self, folder: str, name: str) -> Counter | None:
        if folder == "netdev":
            return _counter("congestion", "pause or priority flow control on the interface", {})
        if folder in ("counters", "counters_ext"):
            counter = standard().counters.get(name)
            if counter and folder == "counters_ext":
                return replace(counter, width=64)
            return counter and replace(counter, overflow=self.standard_overflow)
        if name == "lifespan":
            return _counter("setting", "how long the kernel caches these counters", {"unit": "milliseconds"})
        base = name.removesuffix(_NARROW_SUFFIX)
        patterns = (counter for pattern, counter in self.counters.items() if fnmatchcase(base, pattern))
        counter = self.counters.get(base) or next(patterns, None)
        return replace(counter, width=32, overflow="wraps") if counter and base != name else counter


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def _categories() -> dict[str, Any]:
    return _read(_DATA / "categories.toml")


def _counter(category: str, entry: str | dict[str, Any], defaults: dict[str, Any]) -> Counter:
    fields = {**_categories()[category], **defaults, **({"meaning": entry} if isinstance(entry, str) else entry)}
    return Counter(**{**fields, "kind": Kind(fields["kind"])}, category=category)


def _load(name: str | None, path: Path) -> Driver:
    data = _read(path)
    defaults: dict[str, Any] = {key: data.pop(key) for key in ("width", "overflow") if key in data}
    counters = {
        alias: _counter(category, entry, defaults)
        for category, entries in data.pop("counters", {}).items()
        for aliases, entry in entries.items()
        for alias in aliases.split("|")
    }
    return Driver(name, counters, **data)


@cache
def standard() -> Driver:
    """The PMA counters that any driver may have."""
    return _load(None, _DATA / "standard.toml")


@cache
def drivers() -> dict[str, Driver]:
    return {path.stem: _load(path.stem, path) for path in sorted((_DATA / "drivers").glob("*.toml"))}


@cache
def _unknown_driver() -> Driver:
    return Driver(None)


def _counter_names(device: Mapping[str, Any]) -> Iterator[str]:
    for owner in (device, *device.get("ports", {}).values()):
        for folder in owner.get("counters", {}).values():
            yield from folder.get("values", ())
            yield from folder.get("errors", ())


def _by_counters(names: set[str]) -> Driver | None:
    def score(driver: Driver) -> tuple[int, int]:
        return len(names.intersection(driver.signatures)), len(names.intersection(driver.weak_signatures))

    best = max(drivers().values(), key=score)
    return best if any(score(best)) else None


def recognise(device: Mapping[str, Any]) -> Driver:
    """The driver of a device as `sysfs.read_device` gives it: by its driver link, its counters or its model.

    The device's name is never used, because anyone can change it.
    """
    known = drivers().values()
    # Only rxe has a parent interface, and older kernels link it to that interface's driver.
    if device.get("parent"):
        return _by_counters(set(_counter_names(device))) or drivers()["rxe"]
    if module := device.get("driver"):
        # A link to some other driver settles it, however familiar the counters' names look.
        return next((driver for driver in known if module in driver.modules), _unknown_driver())
    model = device.get("hca_type") or ""
    by_model = (driver for driver in known if any(fnmatchcase(model, pattern) for pattern in driver.models))
    return _by_counters(set(_counter_names(device))) or next(by_model, _unknown_driver())
