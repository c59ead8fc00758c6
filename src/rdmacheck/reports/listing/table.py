"""A listing as a table, in which ports that read the same share a line."""

import re
import statistics
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from rdmacheck.audit.listing import Listing, Row, State
from rdmacheck.audit.listing.packed_rows import PackedRows
from rdmacheck.catalogue import FIGURES, Kind
from rdmacheck.reports.listing.notices import notices
from rdmacheck.reports.listing.places import Part, fold_places, natural_order, part_of
from rdmacheck.support.text import amount, counted, duration, printable

_UNKNOWN = "-"
#: A longer list of hosts or ports goes on in the next line.
_WIDEST_NAMES = 32
_NAME_OR_RANGE = re.compile(r"[^,]*,|[^,]+")
_BYTE_PREFIXES = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))
_MEANINGS = {
    State.ABSENT: "the port has no such counter",
    State.UNSUPPORTED: "the port lists the counter and does not keep it",
    State.UNREADABLE: "reading the counter failed",
    State.SATURATED: "the counter is stuck at its maximum, so the true count is not known",
    State.VANISHED: "the earlier reading had the counter, and this one does not",
    State.RESET: "the counter, its device or its host started again, so its growth is not known",
    State.NO_BASELINE: "the earlier reading has no number for the counter",
    State.GAUGE: "it is a level and not a count, so it has no growth",
    State.WRAPPED: "the counter passed its maximum, and is taken to have done so once",
}


class _Line(NamedTuple):
    name: str
    hosts: str
    ports: str
    value: str
    growth: str
    rate: str
    unit: str


_HEADINGS = _Line("COUNTER", "HOSTS", "PORT", "VALUE", "GROWTH", "PER SECOND", "UNIT")
_NUMBERS = ("value", "growth", "rate")


def as_table(listing: Listing, width: int, *, notices_first: bool = False) -> str:
    """`width` is for the words around the table. Numbers are never cut."""
    shown = listing.rows if listing.is_chosen or listing.unranked is not None else _eventful(listing)
    table = list(_aligned(_lines(listing, shown), listing.is_compared)) if shown else []
    lacks, notes = _wrapped(notices(listing), width), _wrapped(list(_notes(listing, shown)), width)
    blocks = [lacks, table, notes] if notices_first else [table, notes + lacks]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _eventful(listing: Listing) -> PackedRows:
    """Traffic once, by its common names, and each other counter that has something to show on any port."""

    def has_news(row: Row) -> bool:
        number = row.growth if listing.is_compared else row.value
        return bool(number) or row.state not in (None, State.UNSUPPORTED, State.GAUGE)

    names = {row.name for row in listing.rows if row.kind is not Kind.TRAFFIC and has_news(row)}
    return PackedRows(row for row in listing.rows if row.name in names or row.name in FIGURES)


def _lines(listing: Listing, rows: PackedRows) -> list[_Line]:
    bonded = _bonded_ports(rows)

    def place(row: Row) -> tuple[str, Part]:
        interface = row.interface if (row.host, row.device, row.port) in bonded else None
        return row.host, part_of(row.device, row.port, interface)

    alike: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        alike[row.name, row.unit, row.state, row.growth if listing.is_compared else row.value].append(row)
    lines: list[_Line] = []
    for group in alike.values():
        lines += _folded(group, [*map(place, group)])
        # Its lines take the place of its rows in memory.
        group.clear()
    if listing.unranked is not None:
        return lines
    name_order, host_order = cache(_name_order), cache(natural_order)
    return sorted(lines, key=lambda line: (name_order(line.name), host_order(line.hosts.replace("[", ""))))


def _bonded_ports(rows: Iterable[Row]) -> set[tuple[str, str, int | None]]:
    """Those with several interfaces, which must then be told apart."""
    interfaces = defaultdict(set)
    for row in rows:
        if row.interface:
            interfaces[row.host, row.device, row.port].add(row.interface)
    return {port for port, names in interfaces.items() if len(names) > 1}


def _name_order(name: str) -> tuple[int, str]:
    return FIGURES.index(name) if name in FIGURES else len(FIGURES), name.lower()


def _folded(group: list[Row], places: list[tuple[str, Part]]) -> Iterator[_Line]:
    """Ports that grew by the same amount share a line, though their values and their clocks may differ."""
    first = group[0]
    values = {row.value for row in group}
    value = _number(first.value, first.state) if len(values) == 1 else "various"
    growth = _UNKNOWN if first.value is None else _number(first.growth, first.state)
    if first.state is State.WRAPPED:
        growth += f" ({first.state})"
    rates = sorted(row.per_second for row in group if row.per_second is not None)
    rate = _rates(rates[0], rates[-1], first.unit) if len(rates) == len(group) else _UNKNOWN
    for hosts, ports in fold_places(places):
        name, hosts, ports, unit = map(sys.intern, map(printable, (first.name, hosts, ports, first.unit or "")))
        yield _Line(name, hosts, ports, value, growth, rate, unit)


def _number(number: int | None, state: State | None) -> str:
    return (state or _UNKNOWN) if number is None else f"{number:,}"


def _rates(least: float, most: float, unit: str | None) -> str:
    return " to ".join(dict.fromkeys(_rate(rate, unit) for rate in (least, most)))


def _rate(rate: float, unit: str | None) -> str:
    for prefix, size in _BYTE_PREFIXES if unit == "bytes" else ():
        if rate >= size:
            return f"{amount(rate / size)} {prefix}"
    return amount(rate)


def _aligned(lines: list[_Line], is_compared: bool) -> Iterator[str]:
    columns = [name for name in _Line._fields if is_compared or name not in ("growth", "rate")]
    rows = [_HEADINGS, *(each for line in lines for each in _continued(line))]
    widths = {column: max(len(getattr(row, column)) for row in rows) for column in columns}
    for row in rows:
        cells = (f"{getattr(row, name):{'>' if name in _NUMBERS else '<'}{widths[name]}}" for name in columns)
        yield "  ".join(cells).rstrip()


def _continued(line: _Line) -> Iterator[_Line]:
    if max(len(line.hosts), len(line.ports)) <= _WIDEST_NAMES:
        yield line
        return
    pairs = zip_longest(_broken(line.hosts), _broken(line.ports), fillvalue="")
    for number, (hosts, ports) in enumerate(pairs):
        yield _Line("", hosts, ports, "", "", "", "") if number else line._replace(hosts=hosts, ports=ports)


def _broken(names: str) -> list[str]:
    pieces = [""]
    for word in _NAME_OR_RANGE.findall(names):
        if pieces[-1] and len(pieces[-1] + word) > _WIDEST_NAMES:
            pieces.append("")
        pieces[-1] += word
    return pieces


def _notes(listing: Listing, shown: PackedRows) -> Iterator[str]:
    if listing.seconds and shown:
        seconds = statistics.median(listing.seconds)
        yield f"Growth is over {f'{seconds:.1f} s' if seconds < 60 else duration(seconds)}."
    if hidden := {row.name for row in listing.rows} - {row.name for row in shown}:
        idle = "did not grow" if listing.is_compared else "are zero"
        yield f"Not shown: {counted(len(hidden), 'counter')} that {idle} or only detail traffic. --name '*' shows all."
    states = {row.state for row in shown}
    yield from (f"{state}: {meaning}." for state, meaning in _MEANINGS.items() if state in states)
    if profiles := sorted({row.emulated for row in shown if row.emulated}):
        yield f"Emulated devices: {', '.join(profiles)}."


def _wrapped(sentences: list[str], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(printable(sentence))]
