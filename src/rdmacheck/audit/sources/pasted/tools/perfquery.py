"""`perfquery`, plain, extended or for one of the sets of details."""

import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address, Record
from rdmacheck.audit.sources.pasted.suspicion import is_failure
from rdmacheck.catalogue.loading import unknown_driver
from rdmacheck.catalogue.perfquery_names import sysfs_name
from rdmacheck.evidence.snapshot import NAMELESS_HOST, StoredFolder

_PROGRAM = ("perfquery",)
_HEADER = re.compile(
    r"#?\s*(?P<set>Port[\w ]{0,80}?) counters:\s*(?P<target>.{1,200}?)\s+port\s+(?P<port>\d{1,9})\b", re.IGNORECASE
)
#: As `smpquery` and `perfquery -c` print, before dotted lines that are no counters.
_OTHER_HEADER = re.compile(r"#\s*(?:Port ?info|Node ?info|Switch ?info|PortSamplesControl)\b", re.IGNORECASE)
#: Where grep has taken that header out.
_OF_SMPQUERY = re.compile(
    r"Link(?:Width|Speed|State|Down|RoundTrip)|Phys|Local(?:Port|Phys)|Overrun|[MPQ]key|VL(?:Cap|High|Arb|Stall)|SM|Lid$"
    r"|LMC|Gid|Guid|Cap|Diag|Protect|Neighbor|Init|Mtu|Hoq|Oper|Part|Filter|Client|Mcast|Subnet|Resp|MaxCredit|RoundTrip",
    re.IGNORECASE,
)
_FOLDERS = {"port": "counters", "port extended": "counters_ext"}
_FIELD = re.compile(r"(?P<name>\w+):(?P<dots>[.\u2026]*)\s*(?P<value>.*)")
_FIELD_WITHIN_LINE = re.compile(r"\s(?=\w{1,40}:\.{2}|# Port)")
_SELECTORS = ("portselect", "counterselect", "counterselect2")
_LID = re.compile(r"\bLid\s+(0x[0-9a-f]{1,4}|\d{1,9})", re.IGNORECASE)
_OPTIONS_WITH_VALUES = ("-C", "--Ca", "-P", "--Port", "-t", "--timeout", "-s", "--sm_port", "-y", "-z", "--config")


def _prints(text: str) -> bool:
    field = _FIELD.match(text)
    is_own_field = field and (sysfs_name(field["name"]) or field["name"].lower() in _SELECTORS)
    return bool(is_own_field or _HEADER.match(text) or text.startswith("perfquery: iberror:"))


class _Reader:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._record: Record | None = None
        self._address, self._folder = Address(UNNAMED), "counters"
        #: Warnings, which are a failure only if no answer follows.
        self._warnings: list[Line] = []
        self._lids = {_lid_in(header["target"]) for line in block.lines if (header := _HEADER.match(line.text))}

    def read(self) -> None:
        for line in self._block.lines:
            for text in _FIELD_WITHIN_LINE.split(line.text):
                self._read_part(line._replace(text=text.strip()))
        self._fail()

    def _read_part(self, line: Line) -> None:
        field = _FIELD.match(line.text)
        if header := _HEADER.match(line.text):
            self._begin(header)
        elif _OTHER_HEADER.match(line.text):
            self._record = None
        elif line.text.startswith("ibwarn:") and is_failure(line.text):
            self._warnings.append(line)
        elif "iberror:" in line.text:
            self._warnings.append(line)
            self._fail()
        elif field and field["name"].lower() in _SELECTORS:
            return
        elif field and (counter := sysfs_name(field["name"])):
            self._count(counter, field["value"], line)
        elif field and field["dots"] and self._is_detail(field["name"]):
            self._count_detail(field["name"], field["value"], line)
        elif field and field["dots"] and self._is_new_counter(field):
            self._current().count_on_port(self._address, self._folder, field["name"], field["value"], line)
        elif sysfs_name(line.text.strip(":.")):
            self._block.puzzle(line)
        else:
            self._block.skip(line)

    def _begin(self, header: re.Match[str]) -> None:
        lid = _lid_in(header["target"])
        if any(_lid_in(line.text) not in (None, lid) for line in self._warnings):
            self._fail()
        self._warnings = []
        self._record, self._address = self._locate(lid, int(header["port"]), header["target"])
        self._folder = _FOLDERS.get(header["set"].lower(), "details")
        self._record.port(self._address)
        if self._folder != "counters_ext":
            self._record.asked_for_errors.add(self._address)

    def _current(self) -> Record:
        """Where grep has left no header, the command says which port it was."""
        if self._record is None:
            lid, port, *_ = [*map(values.count, self._targets()), None, None]
            self._record, self._address = self._locate(lid, port, UNNAMED)
            is_extended = "-x" in self._block.command.arguments(*_PROGRAM)
            has_unicast = any(line.text.lower().startswith("portunicast") for line in self._block.lines)
            self._folder = "counters_ext" if is_extended or has_unicast else "counters"
        return self._record

    def _count(self, counter: str, text: str, line: Line) -> None:
        record = self._current()
        folder = "counters" if self._folder == "details" else self._folder
        record.count_on_port(self._address, folder, counter, text, line)
        # Without -x, perfquery prints VL15Dropped's field under the name QP1Dropped too.
        found = record.port(self._address).counters.get("counters", StoredFolder({}, {})).values
        if "qp1_dropped" in found and found["qp1_dropped"] == found.get("VL15_dropped"):
            del found["qp1_dropped"]

    def _is_detail(self, name: str) -> bool:
        return unknown_driver().describe("details", name) is not None

    def _is_new_counter(self, field: re.Match[str]) -> bool:
        """One that the catalogue lacks is kept, and reported as that. smpquery's dotted fields are not."""
        is_count = values.count(field["value"]) is not None
        return self._record is not None and is_count and not _OF_SMPQUERY.match(field["name"])

    def _count_detail(self, name: str, text: str, line: Line) -> None:
        record = self._current()
        record.count_on_port(self._address, "details", name, text, line)
        record.asked_for_errors.add(self._address)

    def _fail(self) -> None:
        """One failed query prints several lines, of which only some name the LID."""
        if not self._warnings:
            return
        lid = next(filter(None, (_lid_in(line.text) for line in self._warnings)), None)
        record, address = self._locate(lid, None, UNNAMED)
        last = self._warnings[-1]
        record.device(address.device).error = f"line {last.number}: perfquery failed: {last.text:.200}"
        self._warnings = []

    def _targets(self) -> list[str]:
        """The LID and port that the command names."""
        words = self._block.command.arguments(*_PROGRAM)
        pairs = zip(["", *words], words, strict=False)
        return [word for before, word in pairs if word[0] != "-" and before not in _OPTIONS_WITH_VALUES]

    def _locate(self, lid: int | None, port: int | None, otherwise: str) -> tuple[Record, Address]:
        block, is_aimed = self._block, bool(self._targets())
        known = block.paste.records.get(block.host)
        owners = known.ports_with_lid(lid) if known else []
        device = block.section.subject or block.command.option(_PROGRAM, "-C", "--Ca")
        if device and not is_aimed and len(self._lids) <= 1:
            asked_port = values.count(block.command.option(_PROGRAM, "-P", "--Port") or "1")
            return block.record, Address(device, port or asked_port or 1)
        if len(owners) == 1:
            return block.record, owners[0]
        # Any host can ask for any LID, so one that is not its own must not count against it.
        record = block.record_of(NAMELESS_HOST) if is_aimed and not block.section.label else block.record
        if lid is not None:
            return record, Address(f"lid{lid}", 1 if port is None else port)
        return record, Address(otherwise, 1 if port is None else port) if is_aimed or port else record.only_port()


def _lid_in(text: str) -> int | None:
    lid = _LID.search(text)
    return values.count(lid[1]) if lid else None


TOOL = Tool("perfquery", lambda block: _Reader(block).read(), _prints, re.compile(r"\bperfquery\b"))
