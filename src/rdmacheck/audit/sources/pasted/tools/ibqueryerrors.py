"""`ibqueryerrors`, which lists only the counters that are above its thresholds."""

import re
from dataclasses import dataclass

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import is_error_counter
from rdmacheck.audit.sources.pasted.record import FABRIC, Address, Record
from rdmacheck.audit.sources.pasted.tools import iblinkinfo
from rdmacheck.audit.sources.pasted.tools.fabric_nodes import port_on
from rdmacheck.audit.sources.pasted.tools.wrapping import rejoined
from rdmacheck.catalogue.perfquery_names import ERROR_NAMES, sysfs_name
from rdmacheck.counters.port import is_active
from rdmacheck.evidence.snapshot import ErrorScan, StoredFolder, StoredPort, Trouble

_GUID = r"0x[0-9a-f]{1,16}"
_NODE = re.compile(rf'(?P<kind>Errors|Data Counters) for (?:(?P<guid>{_GUID}) )?"(?P<name>[^"]{{0,99}})"', re.I)
_ROW = re.compile(rf"(?:GUID (?P<guid>{_GUID}) port |(?=\w+: \[\w+ ==))(?P<port>\d{{1,3}}|ALL):", re.IGNORECASE)
#: Matched with the spaces taken out, since a line may have been broken anywhere.
_COUNTER = re.compile(r"\[(?P<name>\w{1,60})==?(?P<value>[^\](]{0,40})(?:\([^)]{0,40}\))?\]")
_SUMMARY = re.compile(r"## *(?:Summary:|\d+ (?:ports|PMA)|Thresholds:|Suppress?ed:)", re.IGNORECASE)
_PORT_TOTALS = re.compile(r"(\d{1,9}) ports checked, (\d{1,9}) ports have errors", re.IGNORECASE)
_ALL_PORTS = 255


def _prints(text: str) -> bool:
    return bool(_NODE.match(text) or _ROW.match(text) or _SUMMARY.match(text))


def _is_continued(row: str, text: str) -> bool:
    if row.lower().startswith("link info:"):
        return iblinkinfo.is_row_continued(row, text) and not _prints(text)
    if _prints(text) or not (_ROW.match(row) or _SUMMARY.match(row)):
        return False
    return text.startswith("[") or row.count("[") > row.count("]")


def _take_from_sum(record: Record, address: Address) -> None:
    """A switch's sum comes before its ports. Only the counters that none of them shows stay in it."""
    ports = record.device(address.device).ports
    total = ports.get(str(_ALL_PORTS))
    if total is None:
        return
    shown = {name for folder in record.port(address).counters.values() for name in folder.values}
    for folder in total.counters.values():
        folder.values = {name: value for name, value in folder.values.items() if name not in shown}
    if not any(is_error_counter(name) for folder in total.counters.values() for name in folder.values):
        del ports[str(_ALL_PORTS)]


@dataclass
class _Reader:
    block: Block
    node: re.Match[str] | None = None
    last: tuple[Record, Address] | None = None
    rows: int = 0
    #: A node's heading, until a row follows it.
    bare_heading: Line | None = None
    #: From the summary.
    totals: tuple[Line, int, int] | None = None
    thresholds: str | None = None
    suppressed: str = ""

    def read(self) -> None:
        for line in rejoined(self.block.lines, _is_continued):
            if heading := _NODE.match(line.text):
                self._require_row()
                self.node, self.bare_heading = heading, line
                if "==" in line.text:
                    self.block.puzzle(line, FABRIC)
            elif row := _ROW.match(line.text):
                self._row(row, line)
            elif _SUMMARY.match(line.text):
                self._summary(line)
            elif not (self.last and iblinkinfo.describe_link(*self.last, line)):
                self.block.skip(line, FABRIC)
        self._require_row()
        self._conclude()

    def _require_row(self) -> None:
        if self.bare_heading:
            self.block.record_of(FABRIC).doubt(self.bare_heading, f"no counters follow {self.bare_heading.quoted}")

    def _row(self, row: re.Match[str], line: Line) -> None:
        number = _ALL_PORTS if row["port"].upper() == "ALL" else int(row["port"])
        record, address = self.last = self._locate(row, number)
        self.rows += 1
        self.bare_heading = None
        record.describe(address, "link_layer", "InfiniBand", line)
        counters = "".join(line.text[row.end() :].split())
        for found in _COUNTER.finditer(counters):
            name = sysfs_name(found["name"])
            folder = "counters" if name else "details"
            record.count(record.port(address).counters, folder, name or found["name"], found["value"], line)
        if not counters or re.search(r"\[|==|GUID0x", _COUNTER.sub("", counters)):
            self.block.puzzle(line, FABRIC)
        if number != _ALL_PORTS:
            _take_from_sum(record, address)

    def _locate(self, row: re.Match[str], number: int) -> tuple[Record, Address]:
        if self.node is None or self.block.command.runs("grep", "egrep"):
            return port_on(self.block, "", row["guid"] or "", number, is_switch=False)
        # Old versions, and the list of data counters, give an adapter's GUID in the heading too.
        guid, name = self.node["guid"], self.node["name"]
        is_switch = bool(guid) and not re.search(r" (?:HCA-|mlx\d_|qib|hfi1_)\d+$", name)
        return port_on(self.block, name, guid or row["guid"] or "", number, is_switch=is_switch)

    def _summary(self, line: Line) -> None:
        title, _, rest = line.text.lstrip("# ").partition(":")
        fabric = self.block.record_of(FABRIC)
        if totals := _PORT_TOTALS.search(line.text):
            self.totals = line, int(totals[1]), int(totals[2])
        elif title.lower() == "thresholds":
            self.thresholds = " ".join(re.findall(r"\[\w+ *= *[1-9]\w*\]", rest))
        elif title.lower().startswith("suppres"):
            self.suppressed = " ".join(rest.split())
        elif re.search(r"[1-9]\d* PMA", line.text):
            fabric.doubt(line, f"some ports did not answer: {line.quoted}", Trouble.FAILED)
        elif title.lower() != "summary":
            self.block.puzzle(line, FABRIC)

    def _conclude(self) -> None:
        if self.totals is None or (self.node and self.node["kind"].lower() != "errors"):
            return
        (line, checked, bad), fabric = self.totals, self.block.record_of(FABRIC)
        if bad > self.rows:
            fabric.doubt(line, f"the summary has {bad} ports with errors, and the paste shows {self.rows}")
        elif checked > bad:
            fabric.host.error_scan = ErrorScan(checked - bad, self.thresholds or "", self.suppressed)
        if self.thresholds == "" and not fabric.host.gaps:
            self._fill_in_zeros(checked)

    def _fill_in_zeros(self, checked: int) -> None:
        """With no thresholds, an error counter that was asked for and is not listed is zero."""
        unasked = set(map(sysfs_name, self.suppressed.split()))
        zeros = dict.fromkeys((name for name in ERROR_NAMES.values() if name not in unasked), 0)
        listed, linked = self._ports_of("ibqueryerrors"), self._ports_of("iblinkinfo")
        active = [port for port in linked if port.peer and is_active(port.state)]
        # A run over a part of the fabric says nothing of the ports that iblinkinfo shows.
        for port in [port for port in listed if "counters" in port.counters] + (
            active if checked >= len(active) else []
        ):
            folder = port.counters.setdefault("counters", StoredFolder({}, {}))
            folder.values = zeros | folder.values

    def _ports_of(self, tool: str) -> list[StoredPort]:
        records = (record for record in self.block.paste.records.values() if tool in record.tools)
        return [port for record in records for _, port in record.ports()]


TOOL = Tool("ibqueryerrors", lambda block: _Reader(block).read(), _prints, re.compile(r"\bibqueryerrors\b"))
