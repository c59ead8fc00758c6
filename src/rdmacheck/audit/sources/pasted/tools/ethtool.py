"""`ethtool -S`, and the statistics of `ethtool -I --show-fec`."""

import re
from typing import NamedTuple

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.ethtool import FLOW_CONTROL_WORDS
from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.commands import literal
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import is_error_counter, spelt_in
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address
from rdmacheck.catalogue.loading import unknown_driver

#: In the names of statistics that only a card with RDMA has.
OF_RDMA_CARD = re.compile(r"rdma|roce|_phy\b", re.IGNORECASE)

_HEADER = re.compile(r"NIC statistics:", re.IGNORECASE)
#: bnxt_en puts a ring's number before the name.
_FIELD = re.compile(r"(?P<name>(?:\[\d+\]: )?[A-Za-z](?=[^ :]{0,40}[_-])[\w.\[\]-]{1,99}):\s*(?P<value>\d.*|$)")
_FIELD_WITHIN_LINE = re.compile(r"(?<=[\d:]) +(?=[a-z][\w.]{1,60}: \d)(?<!\]: )")
#: Worth a warning though the catalogue lacks them. Drops in software and corrected errors are everyday.
_ALARMING = re.compile(
    r"err|crc|fcs|fault|uncorr|discard|bad|jabber|illegal|overrun|timeout|high_temp|fragments|undersize"
)
_EVERYDAY = re.compile(r"_lane_|(?<!un)correct|xdp|xsk|tls|csum|arfs|default|cqe_err|tpa_")
#: Of `ethtool -i`, which may follow with no prompt between.
_OF_DRIVER = ("firmware-version", "expansion-rom-version", "bus-info")


class _Statistic(NamedTuple):
    name: str
    value: str
    line: Line


def _prints(text: str) -> bool:
    field = _FIELD.match(text)
    is_own_name = field and (spelt_in(field["name"], "interface") or field["name"].endswith(("_phy", ".nic")))
    return bool(_HEADER.match(text) or is_own_name)


def _folder_for(name: str, text: str) -> str:
    if unknown_driver().describe("ethtool", name):
        return "ethtool"
    is_alarming = is_error_counter(name) or (_ALARMING.search(name) and not _EVERYDAY.search(name))
    if is_alarming and values.count(text):
        return "ethtool"
    return "netdev" if any(word in name for word in FLOW_CONTROL_WORDS) else "statistics"


def _interface_asked_for(block: Block) -> str | None:
    plain = [word for word in block.command.arguments("ethtool") if not word.startswith("-")]
    return block.section.subject or (literal(plain[0]) if plain else None)


def _likely_port(block: Block) -> Address | None:
    """The host's only port, if that is on Ethernet with no interface yet, and the statistics are an RDMA card's."""
    ports = list(block.record.ports())
    if len(ports) != 1 or not any(OF_RDMA_CARD.search(line.text) for line in block.lines):
        return None
    address, port = ports[0]
    return None if port.netdev or port.interfaces or port.link_layer == "InfiniBand" else address


def _statistics(block: Block) -> list[list[_Statistic]]:
    """Those of each interface that a loop went through. The next begins where the first name comes again."""
    interfaces: list[list[_Statistic]] = []
    for line in block.lines:
        for text in _FIELD_WITHIN_LINE.split(line.text):
            field = _FIELD.match(text)
            if field and field["name"] not in _OF_DRIVER:
                statistic = _Statistic(field["name"].lower(), field["value"], line)
                if not interfaces or statistic.name == interfaces[-1][0].name:
                    interfaces.append([])
                interfaces[-1].append(statistic)
            elif not _HEADER.match(text):
                block.skip(line)
    return interfaces


def _read(block: Block) -> None:
    asked_for, interfaces = _interface_asked_for(block), _statistics(block)
    if not interfaces and (header := next((line for line in block.lines if _HEADER.match(line.text)), None)):
        block.record.doubt(header, f"no statistics follow {header.quoted}")
    for statistics in interfaces:
        if len(interfaces) == 1:
            interface = block.record.interface(asked_for or UNNAMED, _likely_port(block))
        else:
            interface = block.record.interface(asked_for or f"{UNNAMED}-line{statistics[0].line.number}")
        for name, value, line in statistics:
            block.record.count(interface.counters, _folder_for(name, value), name, value, line)


TOOL = Tool(
    "ethtool",
    _read,
    _prints,
    re.compile(r"\bethtool +(?:-S|--statistics|(?:-I|--include-statistics) +--show-fec)\b"),
    keeps=re.compile(r"\S+_\S+: +\d"),
)
