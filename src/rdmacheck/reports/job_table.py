"""A job's figures as a table: a row for each host, each rail and the whole job. Every format for people shows it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from rdmacheck.account.figures import Figures, JobFigures
from rdmacheck.account.tally import Tally
from rdmacheck.account.troubles import Trouble
from rdmacheck.account.wording import bounded
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, printable, size

_HEADINGS = {
    "tx_bytes": "sent",
    "tx_packets": "packets",
    "rx_bytes": "received",
    "rx_packets": "packets",
    "ip_tx_bytes": "IP sent",
}
_LONGEST_NAME = 28

Row = list[str]


@dataclass(frozen=True)
class JobTable:
    heading: Row
    rows: list[Row]
    #: How many hosts, between the busiest and the quietest, have no row.
    hosts_left_out: int

    def lines(self) -> list[str]:
        table = [list(map(printable, row)) for row in (self.heading, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in table]
        if self.hosts_left_out:
            lines.append(f"Not shown: {counted(self.hosts_left_out, 'host')} in between, which --verbose lists.")
        return lines


def job_table(figures: JobFigures, most_host_rows: int | None) -> JobTable:
    """With no limit, every host and port has a row and bytes are not rounded."""
    names = [*_HEADINGS, *(trouble for trouble in Trouble if _tally(figures, trouble).least)]
    write_bytes = "{:,}".format if most_host_rows is None else size

    def cells(part: Figures) -> tuple[str, ...]:
        return tuple(_cell(part, name, write_bytes) for name in names)

    left_out = 0
    if most_host_rows is None:
        rows = [[name, *cells(host)] for name, host in figures.hosts.items()]
        rows += [[f"{port.host} {port.device}/{port.port}", *cells(port)] for port in figures.ports]
    else:
        rows, left_out = _host_rows(figures, cells, most_host_rows)
    if len(figures.rails) > 1:
        rows += [[f"rail {rail.rail} ({rail.devices})", *cells(rail)] for rail in figures.rails]
    rows.append(["all", *cells(figures)])
    return JobTable(["", *(_HEADINGS.get(name, name) for name in names)], rows, left_out)


def _host_rows(figures: JobFigures, cells: Callable[[Figures], tuple[str, ...]], most: int) -> tuple[list[Row], int]:
    """Hosts that look the same share a row. Of too many rows, the busiest and the quietest stay."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, host in figures.hosts.items():
        alike[cells(host)].append(name)

    def carried(row: tuple[str, ...]) -> int:
        host = figures.hosts[alike[row][0]]
        return (host.tx_bytes or 0) + (host.rx_bytes or 0)

    shown = list(alike)
    if len(shown) > most:
        shown.sort(key=carried, reverse=True)
        del shown[most // 2 : -most // 2]
    left_out = len(figures.hosts) - sum(len(alike[row]) for row in shown)
    return [[_label(alike[row]), *row] for row in shown], left_out


def _label(hosts: list[str]) -> str:
    if len(hosts) == 1:
        return hosts[0]
    folded = hostlist.fold(hosts)
    return f"{folded if len(folded) <= _LONGEST_NAME else counted(len(hosts), 'host')}, each"


def _tally(part: Figures, name: str) -> Tally:
    return Tally(*part.bounds[name]) if name in part.bounds else Tally.of(getattr(part, name))


def _cell(part: Figures, name: str, write_bytes: Callable[[int], str]) -> str:
    if not hasattr(part, name):
        return ""
    return bounded(_tally(part, name), write_bytes if name.endswith("bytes") else "{:,}".format)
