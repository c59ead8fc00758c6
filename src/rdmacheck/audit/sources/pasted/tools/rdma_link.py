"""`rdma link`."""

import re
from collections.abc import Mapping

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import Address, Record
from rdmacheck.audit.sources.pasted.tools.wrapping import rejoined

#: Old versions number the ports and leave out the word `link`.
_ROW = re.compile(
    r"(?:link|\d+/\d+:) +(?P<device>[^\s/]{1,99})/(?P<port>\d{1,9}):? +(?=(?:state|subnet_prefix|lid)\b)", re.IGNORECASE
)
_PAIR = re.compile(r"\b(subnet_prefix|lid|state|physical_state|netdev) +(\S+)", re.IGNORECASE)
_STATE = re.compile(r"state(\w{1,12}?)physical_state", re.IGNORECASE)
_FIELDS = {"lid": "lid", "state": "state", "physical_state": "phys_state", "netdev": "netdev"}
_WHOLE = re.compile(r"physical_state[A-Z]", re.IGNORECASE)


def describe_link(record: Record, address: Address, pairs: Mapping[str, str], line: Line) -> None:
    for key, field in _FIELDS.items():
        if key in pairs or key == "state":
            record.describe(address, field, pairs.get(key, ""), line)
    if "subnet_prefix" in pairs:
        record.describe(address, "link_layer", "InfiniBand", line)


def _is_continued(row: str, text: str) -> bool:
    if not _ROW.match(row) or _ROW.match(text):
        return False
    return not _WHOLE.search("".join(row.split())) or row.endswith(" netdev") or text.startswith("netdev")


def _pairs(row: str) -> dict[str, str]:
    # From the end, so that a remark's words do not replace the row's.
    pairs = {key.lower(): value for key, value in reversed(_PAIR.findall(row))}
    # A terminal breaks a line within a word, and most often within the state.
    if state := _STATE.search("".join(row.split())):
        pairs["state"] = state[1]
    return pairs


def _read(block: Block) -> None:
    for line in rejoined(block.lines, _is_continued):
        if row := _ROW.match(line.text):
            pairs = _pairs(line.text)
            describe_link(block.record, Address(row["device"], int(row["port"])), pairs, line)
            if _ROW.search(line.text, row.end()):
                block.puzzle(line)
        else:
            block.skip(line)


TOOL = Tool("rdma link", _read, _ROW.match)
