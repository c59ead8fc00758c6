"""For a spreadsheet: one row a result."""

import csv
import io

from rdmacheck.reports.report import Report
from rdmacheck.results.result import CounterGrowth, Result
from rdmacheck.support.text import printable

_COLUMNS = ("verdict", "check", "host", "device", "port", "cause", "emulated", "counter", "value", "delta", "message")


def write(report: Report) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for result in report.results:
        fields = result.details | result.to_json() | {"message": result.message + result.emulation_note}
        for row in [fields | each._asdict() for each in _counters(result, report.verbose)] or [fields]:
            writer.writerow(cell(row.get(column)) for column in _COLUMNS)
    return output.getvalue()


def _counters(result: Result, verbose: bool) -> list[CounterGrowth]:
    """Of the several whose growth a result may give, only the first has a row unless all are asked for."""
    counters = [counter for fact in result.facts for counter in fact.counter_growth()]
    return counters if verbose else counters[:1]


def cell(value: object) -> str:
    text = "" if value is None else printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
