"""`mlxlink` and `mstlink`, as text or JSON."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address
from rdmacheck.audit.sources.pasted.tools.json_text import WITHIN_DOCUMENT, documents
from rdmacheck.evidence.snapshot import Pcie, PcieLink, Trouble

_PROGRAMS = ("mlxlink", "mstlink")
_OWN_LINE = re.compile(
    r"(?:PCIe )?Operational (?:\(Enabled\) )?Info|Troubleshooting Info|Physical Counters and BER|Module Info$"
    r"|(?:State|Physical state|Recommendation|Symbol (?:Errors|BER)|Link Down Counter) +: "
    r"|(?:Effective|Raw) Physical (?:Errors|BER)",
    re.IGNORECASE,
)
_FIELD = re.compile(r"(?P<key>[^:]{1,60}?) *:(?: +(?P<value>.*)|$)")
_COUNTERS = {
    "symbol errors": "physical_symbol_errors",
    "effective physical errors": "effective_physical_errors",
    "link down counter": "link_down_counter",
    "link error recovery counter": "link_error_recovery_counter",
    "rx errors": "pcie_rx_errors",
    "tx errors": "pcie_tx_errors",
    "crc error dllp": "pcie_dllp_crc_errors",
    "crc error tlp": "pcie_tlp_crc_errors",
}
#: Ethernet and InfiniBand allow one bit in 10^12 after FEC, and the strongest FEC corrects 2.4 in 10^4.
_WORST_BER = {"effective physical ber": 1e-12, "symbol ber": 1e-12, "raw physical ber": 2.4e-4}
_BER = re.compile(r"\d{1,3}(?:\.\d{1,20})?(?:E[-+]?\d{1,3})?", re.IGNORECASE)
_DECIMAL = r"-?\d{1,9}(?:\.\d{1,9})?"
_WITH_LIMITS = re.compile(rf"(?P<readings>[-\d., ]{{1,200}})\[(?P<low>{_DECIMAL})\.\.(?P<high>{_DECIMAL})\]")
_IB_LANE_RATES = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
#: Fields that are judged with the link, or that only describe a cable or what FEC corrected.
_NO_SURPRISE = re.compile(r"state|physical state|recommendation|(?:.* )?width|link width active .*|bin .*")
_PCIE_SPEED, _PCIE_WIDTH = "link speed active (enabled)", "link width active (enabled)"


_KNOWN_KEYS = {"state", "physical state", "speed", "width", "recommendation", "status opcode", *_COUNTERS, *_WORST_BER}


class _Field(NamedTuple):
    key: str
    value: str
    line: Line


class _Report:
    """What one run says of one port."""

    def __init__(self, block: Block, address: Address, fields: dict[str, _Field]) -> None:
        self._block, self._record, self._address, self._fields = block, block.record, address, fields

    def store(self) -> None:
        self._link()
        self._pcie()
        for key, field in self._fields.items():
            if key in _COUNTERS and _COUNTERS[key].startswith("pcie_"):
                self._record.count(self._bus().counters, "mlxlink", _COUNTERS[key], field.value, field.line)
            elif key in _COUNTERS:
                self._record.count_on_port(self._address, "mlxlink", _COUNTERS[key], field.value, field.line)
            elif key == "firmware version":
                self._record.describe(self._address, "firmware", field.value, field.line)
            elif self._is_complaint(key, field):
                self._record.port(self._address).complaints.append(f"{field.key} is '{field.value:.200}'")
            elif not _NO_SURPRISE.fullmatch(key):
                self._block.skip(field.line._replace(text=f"{field.key}: {field.value}"))

    def _text(self, key: str) -> str:
        return self._fields[key].value if key in self._fields else ""

    def _link(self) -> None:
        if "state" not in self._fields:
            return
        state, speed, line = self._text("state"), self._text("speed").upper(), self._fields["state"].line
        lanes = values.lanes(self._text("width"))
        if values.state(state) == "ACTIVE":
            said = {"state": "ACTIVE", "width": self._text("width"), **_rate_and_layer(speed, lanes)}
        else:
            # Its states are the physical ones, such as Polling.
            said = {"state": "DOWN" if state else "", "phys_state": state}
        # The firmware calls a link active that still waits for a subnet manager.
        if said["state"] == "ACTIVE" and self._record.port(self._address).state in ("INIT", "ARMED"):
            del said["state"]
        for field, text in said.items():
            self._record.describe(self._address, field, text, line)

    def _bus(self) -> Pcie:
        device = self._record.device(self._address.device)
        device.pcie = device.pcie or Pcie()
        return device.pcie

    def _pcie(self) -> None:
        speeds = re.findall(r"(\d{1,2}(?:\.\d)?)G-Gen", self._text(_PCIE_SPEED))
        widths = re.findall(r"(\d{1,2})X", self._text(_PCIE_WIDTH), re.IGNORECASE)
        if len(speeds) == len(widths) == 2:
            link, limit = (PcieLink(int(width), float(speed)) for width, speed in zip(widths, speeds, strict=True))
            bus = self._bus()
            # A card may have several links, of which the slowest matters.
            if bus.link is None or link.gigabits < bus.link.gigabits:
                bus.link, bus.card_limit = link, limit
        elif _PCIE_WIDTH in self._fields:
            self._record.doubt(self._fields[_PCIE_WIDTH].line, "the PCIe link's width and speed were not understood")

    def _is_complaint(self, key: str, field: _Field) -> bool:
        if key == "recommendation":
            return not field.value.lower().startswith(("no issue", "n/a"))
        if key == "status opcode":
            return "recommendation" not in self._fields and bool(values.count(field.value))
        if key in _WORST_BER:
            ber = _BER.match(field.value)
            return ber is not None and float(ber[0]) > _WORST_BER[key]
        # A split cable leaves the module's other lanes dark.
        lanes = values.lanes(self._text("width"))
        if limited := _WITH_LIMITS.match(field.value):
            readings = map(float, re.findall(_DECIMAL, limited["readings"])[:lanes])
            return not all(float(limited["low"]) <= reading <= float(limited["high"]) for reading in readings)
        return bool(re.search(r"\b(?:fault|los|lol)\b", key)) and "1" in field.value.split(",")[:lanes]


def _rate_and_layer(speed: str, lanes: int | None) -> dict[str, str]:
    if lane_rate := _IB_LANE_RATES.get(speed.removeprefix("IB-").partition(" ")[0]):
        return {"link_layer": "InfiniBand"} | ({"rate": f"{lane_rate * lanes:g}"} if lanes else {})
    return {"link_layer": "Ethernet", "rate": speed.partition("G")[0]} if re.match(r"\d+G", speed) else {}


def _store(block: Block, fields: Iterable[_Field]) -> None:
    """A field that comes again starts the next run of a loop."""
    runs: list[dict[str, _Field]] = [{}]
    for field in fields:
        key = field.key.lower()
        if key in runs[-1] and key in ("state", _PCIE_SPEED, *_COUNTERS):
            runs.append({})
        runs[-1][key] = field
    asked_for = block.section.subject or block.command.option(_PROGRAMS, "-d", "--device")
    port = values.count(block.command.option(_PROGRAMS, "-p", "--port") or "1") or 1
    for run in filter(None, runs):
        first = next(iter(run.values())).line
        if asked_for:
            address = Address(posixpath.basename(asked_for), port)
        else:
            address = block.record.only_port() if len(runs) == 1 else Address(f"{UNNAMED}-line{first.number}")
        _Report(block, address, run).store()


def _text_fields(block: Block) -> Iterator[_Field]:
    for line in block.lines:
        field = _FIELD.match(line.text)
        # Where the spaces before a colon were lost, only a known key tells a field from a remark.
        if field and (" :" in line.text or field["key"].lower() in _KNOWN_KEYS):
            yield _Field(field["key"], field["value"] or "", line)
        elif re.match(r"(?:Effective Physical|Symbol|Link Down|State\b|Recommendation)", line.text):
            block.puzzle(line)
        else:
            block.skip(line)


def _json_fields(block: Block) -> Iterator[_Field]:
    for line, document in documents(block):
        sections = _within(_within(document, "result"), "output")
        status = _within(document, "status")
        if status.get("code"):
            block.record.doubt(line, f"mlxlink failed: {status.get('message')!a:.200}", Trouble.FAILED)
        elif not sections:
            block.record.doubt(line, "the JSON that starts here is not mlxlink's; give a snapshot a file of its own")
        for title in sections:
            yield from (_Field(_as_text(key), _as_text(value), line) for key, value in _within(sections, title).items())


def _within(document: object, key: str) -> dict[str, Any]:
    inner = document.get(key) if isinstance(document, dict) else None
    return inner if isinstance(inner, dict) else {}


def _as_text(value: object) -> str:
    listed = value.get("values") if isinstance(value, dict) else None
    text = ",".join(map(str, listed)) if isinstance(listed, list) else str(value)
    return text.encode("ascii", "replace").decode()


TOOL = Tool(
    "mlxlink", lambda block: _store(block, _text_fields(block)), _OWN_LINE.match, re.compile(r"\bm(?:lx|st)link\b")
)
JSON_TOOL = Tool(
    "mlxlink",
    lambda block: _store(block, _json_fields(block)),
    re.compile(r'\{\s*(?:"|$)').match,
    keeps=WITHIN_DOCUMENT,
)
