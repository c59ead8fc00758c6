"""`rdma -j statistic` and `rdma -j link`."""

import re
from typing import Any

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address
from rdmacheck.audit.sources.pasted.tools.json_text import WITHIN_DOCUMENT, documents
from rdmacheck.audit.sources.pasted.tools.rdma_link import describe_link

_START = re.compile(r"\[\s*(?:\{|$)|\[\]$")
_IDENTITY = ("ifindex", "ifname", "port")
#: In what `rdma dev`, `rdma resource` and the modes of `rdma statistic` print, which tells nothing of health.
_OF_OTHER_COMMANDS = {"node_type", "lqpn", "pd", "optional-counters", "supported optional-counters"}


def _read(block: Block) -> None:
    for line, document in documents(block):
        if document == []:
            block.record.has_no_devices = True
        for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
            if isinstance(entry, dict) and not _OF_OTHER_COMMANDS.isdisjoint(entry):
                continue
            if _names_a_port(entry):
                _read_entry(block, entry, line)
            else:
                why = f"entry {number} has no ifname and port, so this is not the output of `rdma -j statistic`"
                block.record.doubt(line, why)


def _names_a_port(entry: object) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("ifname"), str):
        return False
    return type(entry.get("port")) is int and 0 <= entry["port"] < 10**9


def _read_entry(block: Block, entry: dict[str, Any], line: Line) -> None:
    address = Address(_encodable(entry["ifname"]).strip() or UNNAMED, entry["port"])
    pairs = {_encodable(name): _encodable(value) for name, value in entry.items() if name not in _IDENTITY}
    block.record.port(address)
    if "state" in pairs:
        describe_link(block.record, address, pairs, line)
        return
    for name, value in pairs.items():
        block.record.count_on_port(address, "netlink", name, value, line)


def _encodable(value: object) -> str:
    """JSON can spell half of a surrogate pair, which no report could hold."""
    return str(value).encode("utf-8", "replace").decode()


TOOL = Tool("rdma statistic", _read, _START.match, keeps=WITHIN_DOCUMENT)
