"""Explain each counter's new value: it grew, it wrapped, or it started again from zero."""

from rdmacheck.catalogue import Kind
from rdmacheck.counters.readings import Key, Reading

#: A fall counts as a wrap if it takes no more than this share of the counter's range.
_PLAUSIBLE_WRAP = 1 / 16


class Increments:
    def __init__(self, before: dict[Key, Reading], now: dict[Key, Reading], restarted: bool) -> None:
        self._before, self.now = before, now
        #: A counter that cannot be compared has no entry, which is not the same as zero.
        self.deltas: dict[Key, int] = {}
        #: Counters whose deltas count from zero.
        self.from_zero: set[Key] = set()
        self.reset: list[Reading] = []
        self.wrapped: list[Reading] = []
        #: The earlier readings of counters that are now absent or unsupported.
        self.lost = [earlier for key, earlier in before.items() if _is_lost(earlier, now.get(key))]
        if fallen := self._compare(restarted):
            self._explain_falls(fallen)

    def _compare(self, restarted: bool) -> dict[Key, int]:
        """Returns the earlier values of the counters that fell for no known reason."""
        cleared = self._families_that_fell() if restarted else set()
        fallen: dict[Key, int] = {}
        for key, reading in self.now.items():
            earlier = self._before.get(key)
            if earlier is None or earlier.value is None or reading.value is None:
                continue
            delta = reading.value - earlier.value
            if reading.value == earlier.value == 0:
                self.deltas[key] = 0
            elif reading.is_saturated or not _is_cumulative(reading) or _widths_differ(reading, earlier):
                continue
            elif delta == 0 and key[0] not in cleared:
                # Some counters survive a restart in the card. This is taken for one, as its neighbours did not fall.
                self.deltas[key] = 0
            elif delta > 0 and not restarted:
                self.deltas[key] = delta
            elif restarted or (reading.counter and reading.counter.optional):
                self._count_from_zero(key)
            elif reading.counter:
                fallen[key] = earlier.value
        return fallen

    def _count_from_zero(self, key: Key) -> None:
        self.deltas[key] = self.now[key].value or 0
        self.from_zero.add(key)

    def _families_that_fell(self) -> set[str]:
        families = set()
        for key in self.now.keys() & self._before.keys():
            reading, earlier = self.now[key], self._before[key].value or 0
            if reading.counter and _is_cumulative(reading) and reading.value is not None and reading.value < earlier:
                families.add(key[0])
        return families

    def _explain_falls(self, fallen: dict[Key, int]) -> None:
        """A fall is a wrap only if every fall in its family can be one."""
        packets = max((delta for key, delta in self.deltas.items() if _counts_packets(self.now[key])), default=0)
        wraps = {key: _wrap_delta(self.now[key], before, packets) for key, before in fallen.items()}
        reset_families = {family for (family, _), delta in wraps.items() if delta is None}
        for key, delta in wraps.items():
            if delta is None or key[0] in reset_families:
                self._count_from_zero(key)
                self.reset.append(self.now[key])
            else:
                self.deltas[key] = delta
                self.wrapped.append(self.now[key])


def _is_cumulative(reading: Reading) -> bool:
    return reading.counter is None or reading.counter.kind not in (Kind.GAUGE, Kind.SETTING)


def _counts_packets(reading: Reading) -> bool:
    return reading.counter is not None and reading.counter.unit == "packets"


def _widths_differ(one: Reading, other: Reading) -> bool:
    return bool(one.counter and other.counter and one.counter.width != other.counter.width)


def _is_lost(earlier: Reading, now: Reading | None) -> bool:
    if now is not None and now.error != "unsupported":
        return False
    return earlier.value is not None and not (earlier.counter and earlier.counter.optional)


def _wrap_delta(reading: Reading, before: int, packets: int) -> int | None:
    counter = reading.counter
    if counter is None or counter.overflow == "sticks" or reading.value is None or before >> counter.width:
        return None
    span = 1 << counter.width
    delta = reading.value + span - before
    # A busy port wraps a 32-bit request counter within hours, so there any fall that its packets cover is a wrap.
    is_covered = not reading.is_error and delta <= packets
    return delta if is_covered or delta <= span * _PLAUSIBLE_WRAP else None
