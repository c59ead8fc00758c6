"""What a port's counters read at one moment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from rdmacheck.catalogue import Counter, Driver, Kind, standard

BYTES_PER_WORD = 4
#: A later folder's reading of the same counter replaces an earlier one's.
_FAMILIES = {"counters": "pma", "counters_ext": "pma", "netlink": "driver", "hw_counters": "driver"}
_ORDER = {folder: rank for rank, folder in enumerate(_FAMILIES)}

#: A folder, or a family of them, and a counter's name.
Key = tuple[str, str]


def key_of(folder: str, name: str) -> Key:
    """The same for one counter, whichever folder gave it."""
    return _FAMILIES.get(folder, folder), name


class Folder(Struct, omit_defaults=True, gc=False):
    """One folder of counters. `errors` says why a counter could not be read; `*` stands for all."""

    values: dict[str, int] = {}
    errors: dict[str, str] = {}

    def settled_part(self, name: str) -> int:
        """How many of a counter's errors need no more attention. Only a baseline knows of any."""
        return 0


def names_in(folders: Mapping[str, Folder]) -> Iterator[str]:
    for folder in folders.values():
        yield from folder.values
        yield from folder.errors


# Results keep these two for every port of a fleet, so each text is made only once.
@cache
def _path(folder: str, name: str) -> str:
    return f"{folder}/{name}"


@cache
def _source(counters: tuple[Key, ...], scale: int) -> str | None:
    names = " + ".join(map("/".join, counters))
    return f"{names} x {scale}" if scale != 1 else names or None


class Reading(NamedTuple):
    folder: str
    name: str
    #: None where the catalogue does not know it.
    counter: Counter | None
    value: int | None
    #: Why there is no value.
    error: str | None = None

    @property
    def path(self) -> str:
        return _path(self.folder, self.name)

    @property
    def is_error(self) -> bool:
        return self.counter is not None and self.counter.kind is Kind.ERROR

    @property
    def is_saturated(self) -> bool:
        return bool(self.value and self.counter and self.counter.is_saturated(self.value))


@dataclass(frozen=True, slots=True)
class Figure:
    """`value` is the sum of `counters` times `scale`, or None with the `reason`."""

    value: int | None
    #: Empty where the port has no such counter.
    counters: tuple[Key, ...] = ()
    scale: int = 1
    #: `absent`, `saturated`, `unsupported`, `invalid` or an errno's name.
    reason: str | None = None

    @property
    def source(self) -> str | None:
        return _source(self.counters, self.scale)


ABSENT = Figure(None, reason="absent")


class _Zeros(dict[str, tuple[Key, Reading]]):
    """By name, the key of each counter in a driver's folder and its reading of zero, which most ports can share."""

    def __init__(self, driver: Driver, folder: str) -> None:
        self._driver, self._folder = driver, folder

    def __missing__(self, name: str) -> tuple[Key, Reading]:
        zero = Reading(self._folder, name, self._driver.describe(self._folder, name), 0)
        return self.setdefault(name, (key_of(self._folder, name), zero))


_zeros = cache(_Zeros)


class Counters:
    def __init__(self, driver: Driver, folders: Mapping[str, Folder]) -> None:
        self.driver, self.folders = driver, folders

    @cached_property
    def by_path(self) -> dict[str, int]:
        """Every value that could be read, as `folder/name`."""
        folders = self.folders.items()
        return {f"{folder}/{name}": value for folder, found in folders for name, value in found.values.items()}

    def readings(self) -> dict[Key, Reading]:
        """Each counter once, though several folders may show it."""
        readings: dict[Key, Reading] = {}
        for folder in sorted(self.folders, key=lambda name: _ORDER.get(name, len(_ORDER))):
            zeros = _zeros(self.driver, folder)
            for name, value in self.folders[folder].values.items():
                key, zero = zeros[name]
                if value == 0:
                    readings[key] = zero
                elif self.driver.is_unreadable(value):
                    readings[key] = Reading(folder, name, zero.counter, None, "undecodable")
                else:
                    readings[key] = Reading(folder, name, zero.counter, value)
            for name, error in self.folders[folder].errors.items():
                key, zero = zeros[name]
                readings.setdefault(key, Reading(folder, name, zero.counter, None, error))
        return readings

    def traffic(self, figure: str) -> Figure:
        """One of `FIGURES`, from the first of the driver's sources that can be read. Overlaps are never added."""
        failure = ABSENT
        for counters in _sources(self.driver, figure):
            reading = self._sum(counters)
            if reading.value is not None:
                return reading
            if failure is ABSENT:
                failure = reading
        return failure

    def _sum(self, counters: tuple[Key, ...]) -> Figure:
        total, scale = 0, 1
        for folder, name in counters:
            if folder not in self.folders:
                return ABSENT
            value = self.folders[folder].values.get(name)
            if value is None:
                reason = self.folders[folder].errors.get(name)
                return Figure(None, counters, reason=reason) if reason else ABSENT
            counter = self.driver.describe(folder, name)
            assert counter is not None, f"the catalogue takes traffic from {name} and does not describe it"
            scale = BYTES_PER_WORD if counter.unit == "words" else 1
            if self.driver.is_unreadable(value):
                return Figure(None, counters, scale, "invalid")
            if counter.is_saturated(value):
                return Figure(None, counters, scale, "saturated")
            total += value
        return Figure(total * scale, counters, scale)


@cache
def _sources(driver: Driver, figure: str) -> list[tuple[Key, ...]]:
    own = driver.traffic.get(figure, [])
    own = own + [source.replace("hw_counters/", "netlink/") for source in own]
    common = standard().traffic[figure]
    sources = common + own if driver.prefer_standard else own + common
    return [tuple(part.partition("/")[::2] for part in source.split(" + ")) for source in sources]
