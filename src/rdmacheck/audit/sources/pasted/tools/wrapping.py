"""Put together the rows that a mail program or a narrow terminal has broken."""

from collections.abc import Callable, Iterator, Sequence

from rdmacheck.audit.sources.pasted.lines import Line

#: No row of any tool is longer, so a paste of nothing but fragments stays quick.
_LONGEST_ROW = 4000


def rejoined(lines: Sequence[Line], is_continued: Callable[[str, str], bool], joint: str = " ") -> Iterator[Line]:
    """`is_continued` is given the row so far and the next line. Each row has the number of its first line."""
    row = None
    for line in lines:
        if row and len(row.text) < _LONGEST_ROW and is_continued(row.text, line.text):
            row = row._replace(text=f"{row.text}{joint}{line.text}")
            continue
        if row:
            yield row
        row = line
    if row:
        yield row
