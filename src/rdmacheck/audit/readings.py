"""Merge a port's counter folders into one set of readings, and compare it with an earlier one."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rdmacheck.catalogue import Counter, Driver, Kind
from rdmacheck.evidence.snapshot import Folders

#: A later folder's reading of the same counter replaces an earlier one's.
_FAMILIES = {"counters": "pma", "counters_ext": "pma", "netlink": "driver", "hw_counters": "driver"}
_ORDER = {folder: rank for rank, folder in enumerate(_FAMILIES)}
#: A fall counts as a wrap if it takes no more than this share of the counter's range.
_PLAUSIBLE_WRAP = 1 / 16

Key = tuple[str, str]


def key_of(folder: str, name: str) -> Key:
    """The same for one counter, whichever folder gave it."""
    return _FAMILIES.get(folder, folder), name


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
        return f"{self.folder}/{self.name}"

    @property
    def is_error(self) -> bool:
        return self.counter is not None and self.counter.kind is Kind.ERROR

    @property
    def is_saturated(self) -> bool:
        return bool(self.value and self.counter and self.counter.is_saturated(self.value))


def read(driver: Driver, folders: Folders) -> dict[Key, Reading]:
    readings: dict[Key, Reading] = {}
    for folder in sorted(folders, key=lambda name: _ORDER.get(name, len(_ORDER))):
        family = _FAMILIES.get(folder, folder)
        for name, value in folders[folder]["values"].items():
            counter = driver.describe(folder, name)
            if value and driver.is_unreadable(value):
                readings[family, name] = Reading(folder, name, counter, None, "undecodable")
            else:
                readings[family, name] = Reading(folder, name, counter, value)
        for name, error in folders[folder]["errors"].items():
            readings.setdefault((family, name), Reading(folder, name, driver.describe(folder, name), None, error))
    return readings


@dataclass(slots=True)
class Growth:
    """How much each counter grew. A counter that cannot be compared has no entry, which is not the same as zero."""

    deltas: dict[Key, int] = field(default_factory=dict)
    #: Counters that started again from zero; their deltas count from then.
    restarted: set[Key] = field(default_factory=set)
    reset: list[Reading] = field(default_factory=list)
    wrapped: list[Reading] = field(default_factory=list)
    #: The earlier readings of counters that are now absent or unsupported.
    lost: list[Reading] = field(default_factory=list)


def _is_cumulative(reading: Reading) -> bool:
    return reading.counter is None or reading.counter.kind not in (Kind.GAUGE, Kind.SETTING)


def _wrap_delta(reading: Reading, before: int, packets: int) -> int | None:
    counter = reading.counter
    if counter is None or counter.overflow == "sticks" or reading.value is None or before >> counter.width:
        return None
    span = 1 << counter.width
    delta = reading.value + span - before
    # A busy port wraps a 32-bit request counter within hours, so there any fall that its packets cover is a wrap.
    return delta if delta <= span * _PLAUSIBLE_WRAP or (not reading.is_error and delta <= packets) else None


def compare(now: dict[Key, Reading], before: dict[Key, Reading], *, restarted: bool) -> Growth:
    """`restarted` says that the host or the device is known to have started again since `before`."""
    growth = Growth(lost=[earlier for key, earlier in before.items() if _is_lost(earlier, now.get(key))])
    cleared = _families_that_fell(now, before) if restarted else set()
    fallen: dict[Key, int] = {}
    for key, reading in now.items():
        earlier = before.get(key)
        if earlier is None or earlier.value is None or reading.value is None:
            continue
        if reading.value == earlier.value == 0:
            growth.deltas[key] = 0
        elif reading.is_saturated or not _is_cumulative(reading) or _widths_differ(reading, earlier):
            continue
        # Some counters survive a restart in the card. An unchanged one is taken for such, unless its neighbours fell.
        elif key[0] not in cleared and (
            reading.value == earlier.value or (reading.value > earlier.value and not restarted)
        ):
            growth.deltas[key] = reading.value - earlier.value
        elif restarted or (reading.counter and reading.counter.optional):
            growth.deltas[key] = reading.value
            growth.restarted.add(key)
        elif reading.counter:
            fallen[key] = earlier.value
    if fallen:
        _explain_falls(growth, now, fallen)
    return growth


def _is_lost(earlier: Reading, now: Reading | None) -> bool:
    if now is not None and now.error != "unsupported":
        return False
    return earlier.value is not None and not (earlier.counter and earlier.counter.optional)


def _families_that_fell(now: dict[Key, Reading], before: dict[Key, Reading]) -> set[str]:
    return {
        key[0]
        for key, reading in now.items()
        if reading.counter and _is_cumulative(reading) and reading.value is not None and key in before
        if reading.value < (before[key].value or 0)
    }


def _widths_differ(one: Reading, other: Reading) -> bool:
    return bool(one.counter and other.counter and one.counter.width != other.counter.width)


def _explain_falls(growth: Growth, now: dict[Key, Reading], fallen: dict[Key, int]) -> None:
    counted = ((now[key].counter, delta) for key, delta in growth.deltas.items())
    packets = max((delta for counter, delta in counted if counter and counter.unit == "packets"), default=0)
    wraps = {key: _wrap_delta(now[key], before, packets) for key, before in fallen.items()}
    reset_families = {family for (family, _), delta in wraps.items() if delta is None}
    for key, delta in wraps.items():
        if delta is None or key[0] in reset_families:
            growth.deltas[key] = now[key].value or 0
            growth.restarted.add(key)
            growth.reset.append(now[key])
        else:
            growth.deltas[key] = delta
            growth.wrapped.append(now[key])
