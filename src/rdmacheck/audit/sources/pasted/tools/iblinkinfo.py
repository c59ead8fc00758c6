"""`iblinkinfo`, by node or with -l."""

import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import FABRIC, Address, Record
from rdmacheck.audit.sources.pasted.tools.fabric_nodes import port_on
from rdmacheck.audit.sources.pasted.tools.wrapping import rejoined

_GUID = r"0x[0-9a-f]{1,16}"
_NODE = re.compile(rf"(?:Switch:? (?P<guid>{_GUID})|(?:CA|Router):(?! +'))(?P<name>(?: .{{0,99}})?):$", re.IGNORECASE)
_ROW_START = re.compile(
    rf'(?:(?P<guid>{_GUID}) +)?(?:"(?P<name>[^"]{{0,99}})" +)?'
    r"(?P<lid>\d{1,5}) +(?P<port>\d{1,3})\[[ \d]{0,3}\] *=",
    re.IGNORECASE,
)
#: Matched with the spaces taken out, since a row may have been broken anywhere.
_LINK = re.compile(
    r"==\((?:(?P<width>\d+X)(?P<speed>[\d.]+)Gbps(?:\(FDR10\))?)?(?P<state>\w+)/(?P<physical>\w+)\)"
    r'(?:\(HOQ[^)]{0,40}\))?==>[\dxa-f]{0,40}\[\d{0,3}\](?:"[^"]{0,99}")?\((?P<note>[^)]{0,200})\)',
    re.IGNORECASE,
)
_PEER = re.compile(r'(?P<port>\d{1,3}) ?\[[ \d]{0,4}\] *"(?P<name>[^"]{0,99})"')


def _link_in(row: str) -> re.Match[str] | None:
    return _LINK.search("".join(row.split()))


def is_row_continued(row: str, text: str) -> bool:
    return "=" in row and "[" in row and not _link_in(row) and not _prints(text)


def describe_link(record: Record, address: Address, line: Line) -> bool:
    """From a row's `==( 4X ...)==>` and what follows it. False if that is not whole, or is there twice."""
    link = _link_in(line.text)
    if link is None or _LINK.search(link.string, link.end()):
        return False
    for field, text in (("link_layer", "InfiniBand"), ("state", link["state"]), ("phys_state", link["physical"])):
        record.describe(address, field, text, line)
    lanes, lane_rate = values.lanes(link["width"] or ""), values.lane_rate(link["speed"] or "")
    if lanes and lane_rate:
        record.describe(address, "rate", f"{lanes * lane_rate:g} Gb/sec ({lanes}X)", line)
    port = record.port(address)
    if peer := _PEER.search(line.text):
        port.peer = f"{peer['name'].strip()} port {peer['port']}"
    _, *better = re.split("Couldbe", link["note"].partition("(")[0], flags=re.IGNORECASE)
    port.could_be = " and ".join(better).replace("Gbps", " Gb/s a lane") or port.could_be
    return True


def _prints(text: str) -> bool:
    return bool(_NODE.match(text) or _ROW_START.match(text))


def _read(block: Block) -> None:
    node = None
    for line in rejoined(block.lines, is_row_continued):
        if heading := _NODE.match(line.text):
            node = heading
        elif row := _ROW_START.match(line.text):
            record, address = _locate(block, row, node)
            record.describe(address, "lid", row["lid"], line)
            if not describe_link(record, address, line):
                block.puzzle(line, FABRIC)
        else:
            block.skip(line, FABRIC)


def _locate(block: Block, row: re.Match[str], node: re.Match[str] | None) -> tuple[Record, Address]:
    port = int(row["port"])
    if row["name"] is not None:
        # With -l nothing says which nodes are switches.
        return port_on(block, row["name"], row["guid"] or "", port, is_switch=False)
    # Only an adapter's row starts with a GUID. Where grep has taken headings out, the last one may be another node's.
    if node and bool(node["guid"]) != bool(row["guid"]) and not block.command.runs("grep", "egrep"):
        return port_on(block, node["name"], node["guid"] or row["guid"], port, is_switch=bool(node["guid"]))
    return port_on(block, f"lid {row['lid']}", row["guid"] or "", port, is_switch=not row["guid"])


TOOL = Tool("iblinkinfo", _read, _prints, re.compile(r"\biblinkinfo\b"))
