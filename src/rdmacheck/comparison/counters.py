"""The counters whose values differ."""

from collections.abc import Iterator

from rdmacheck.comparison.difference import Difference
from rdmacheck.comparison.hardware import Hardware


def compare_counters(before: Hardware, after: Hardware) -> Iterator[Difference]:
    """Each has its kind in the catalogue, such as `error` or `traffic`. None is a value that was not read."""
    for place, counters in after.counters.items():
        earlier = before.counters[place].readings() if place in before.counters else {}
        for key, reading in counters.readings().items():
            if key in earlier and earlier[key].value != reading.value:
                kind = reading.counter.kind.value if reading.counter else "unknown"
                yield Difference(place, kind, reading.name, earlier[key].value, reading.value)
