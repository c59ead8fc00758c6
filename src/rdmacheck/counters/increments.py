"""Explain each counter's new value: it grew, it wrapped, or it started again from zero."""

from rdmacheck.catalogue import Kind
from rdmacheck.counters.readings import Key, Reading

#: A fall counts as a wrap if it takes no more than this share of the counter's range.
_PLAUSIBLE_WRAP = 1 / 16

#: Counters that are taken to be cleared together: a family, and for errors a category.
_Bank = tuple[str, str | None]


class Increments:
    def __init__(self, before: dict[Key, Reading], now: dict[Key, Reading], restarted: bool) -> None:
        self._before, self.now = before, now
        #: A counter that cannot be compared has no entry, which is not the same as zero.
        self.deltas: dict[Key, int] = {}
        #: Counters whose deltas count from zero.
        self.from_zero: set[Key] = set()
        #: Error counters that may have survived a restart in the card. Their deltas are only what they rose by.
        self.survivors: set[Key] = set()
        self.reset: list[Reading] = []
        self.wrapped: list[Reading] = []
        #: The earlier readings of counters that are now absent or unsupported.
        self.lost = [earlier for key, earlier in before.items() if _is_lost(earlier, now.get(key))]
        if fallen := self._compare(restarted):
            self._explain_falls(fallen)

    def _compare(self, restarted: bool) -> dict[Key, int]:
        """Returns the earlier values of the counters that fell for no known reason."""
        cleared = self._banks_that_fell() if restarted else set()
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
            elif restarted:
                self._across_restart(key, delta, is_cleared=_bank(key, reading) in cleared)
            elif delta >= 0:
                self.deltas[key] = delta
            elif reading.counter and reading.counter.optional:
                self._count_from_zero(key)
            elif reading.counter:
                fallen[key] = earlier.value
        return fallen

    def _across_restart(self, key: Key, rise: int, *, is_cleared: bool) -> None:
        """An error counter counts from zero only where it is known to have been cleared."""
        reading = self.now[key]
        if rise < 0 or is_cleared or (reading.counter and reading.counter.kept_by_kernel):
            self._count_from_zero(key)
        elif reading.is_error:
            self.deltas[key] = rise
            self.survivors.add(key)
        elif rise == 0:
            self.deltas[key] = 0
        else:
            self._count_from_zero(key)

    def _count_from_zero(self, key: Key) -> None:
        self.deltas[key] = self.now[key].value or 0
        self.from_zero.add(key)

    def _banks_that_fell(self) -> set[_Bank]:
        banks = set()
        for key in self.now.keys() & self._before.keys():
            reading, earlier = self.now[key], self._before[key].value or 0
            if reading.counter and _is_cumulative(reading) and reading.value is not None and reading.value < earlier:
                banks.add(_bank(key, reading))
        return banks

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


def _bank(key: Key, reading: Reading) -> _Bank:
    """A card may clear a folder's traffic and keep its errors, or clear some kinds of error and keep others."""
    if reading.counter and reading.is_error:
        return key[0], reading.counter.category
    return key[0], None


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
