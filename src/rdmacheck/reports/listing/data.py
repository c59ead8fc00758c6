"""A listing as JSON and as CSV: one row for each counter of each port, never folded."""

import csv
import io
import json

import msgspec

from rdmacheck.audit.listing import Listing, Row
from rdmacheck.reports.formats.csv import cell

LISTING_FORMAT = 1


def as_json(listing: Listing, *, indent: int | None = 2) -> str:
    document = {
        "format": LISTING_FORMAT,
        "time": listing.time,
        "counters": listing.rows,
        "unranked": listing.unranked or [],
        "unread": listing.unread,
        "unmatched": list(listing.unmatched),
    }
    return json.dumps(msgspec.to_builtins(document), indent=indent) + "\n"


def as_csv(listing: Listing, *, header: bool = True) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    if header:
        writer.writerow([*Row.__struct_fields__, "time"])
    time = listing.time.isoformat(timespec="milliseconds") if listing.time else None
    writer.writerows(map(cell, [*msgspec.structs.astuple(row), time]) for row in listing.rows)
    return output.getvalue()
