"""For a spreadsheet: one row a result, or one for each counter where a result gives the growth of several."""

import csv
import io

from rdmacheck.reports.report import Report
from rdmacheck.support.text import printable

_COLUMNS = ("verdict", "check", "host", "device", "port", "cause", "emulated", "counter", "value", "delta", "message")


def write(report: Report) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for result in report.results:
        fields = result.details | result.to_json() | {"message": result.message + result.emulation_note}
        rows = [fields | counter._asdict() for fact in result.facts for counter in fact.counter_growth()]
        for row in rows or [fields]:
            writer.writerow(cell(row.get(column)) for column in _COLUMNS)
    return output.getvalue()


def cell(value: object) -> str:
    text = "" if value is None else printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
