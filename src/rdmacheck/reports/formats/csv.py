"""One row a result, for a spreadsheet."""

import csv
import io

from rdmacheck.reports.report import Report
from rdmacheck.support.text import printable

_COLUMNS = ("verdict", "check", "host", "device", "port", "cause", "emulated", "counter", "value", "delta", "message")
_FABRIC_COLUMNS = ("switch", "link")


def write(report: Report) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_COLUMNS + _FABRIC_COLUMNS)
    for result in report.results:
        fields = result.details | result.to_json() | {"message": result.message + result.emulation_note}
        fields["link"] = result.link and ",".join(result.link)
        writer.writerow(_cell(fields.get(column)) for column in _COLUMNS + _FABRIC_COLUMNS)
    return output.getvalue()


def _cell(value: object) -> str:
    text = "" if value is None else printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
