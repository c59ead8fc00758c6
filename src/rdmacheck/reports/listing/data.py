"""A listing as JSON and as CSV: one row for each counter of each port, never folded."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

import msgspec

from rdmacheck.audit.listing import Listing, Row
from rdmacheck.reports.formats.csv import cell
from rdmacheck.reports.indented_json import indented_pieces
from rdmacheck.support.batches import batches

LISTING_FORMAT = 1
_ROWS_IN_A_PIECE = 2000


def as_json(listing: Listing) -> Iterator[str]:
    return indented_pieces(_document(listing, []), "counters", map(msgspec.to_builtins, listing.rows))


def as_json_line(listing: Listing) -> str:
    return json.dumps(_document(listing, list(listing.rows))) + "\n"


def _document(listing: Listing, rows: list[Row]) -> dict[str, object]:
    document = {
        "format": LISTING_FORMAT,
        "time": listing.time,
        "counters": rows,
        "unranked": list(listing.unranked or ()),
        "unread": listing.unread,
        "unmatched": list(listing.unmatched),
    }
    return {key: msgspec.to_builtins(value) for key, value in document.items()}


def as_csv(listing: Listing, *, header: bool = True) -> Iterator[str]:
    for lines in batches(_csv_lines(listing, header), _ROWS_IN_A_PIECE):
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(lines)
        yield output.getvalue()


def _csv_lines(listing: Listing, header: bool) -> Iterator[Iterable[str]]:
    if header:
        yield [*Row.__struct_fields__, "time"]
    time = listing.time.isoformat(timespec="milliseconds") if listing.time else None
    yield from (map(cell, [*msgspec.structs.astuple(row), time]) for row in listing.rows)
