"""`ibv_devinfo`, which gives the width and speed only with -v."""

import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.tools.outline import entries_of

_HEADING = re.compile(r"hca_id:\s*(?P<device>\S{1,99})|port:\s*(?P<port>\d{1,3})\b", re.IGNORECASE)
_OWN_LINE = re.compile(r"hca_id:|state:\s*PORT_", re.IGNORECASE)
_FIELDS = {
    "fw_ver": "firmware",
    "node_guid": "node_guid",
    "sys_image_guid": "sys_image_guid",
    "board_id": "board_id",
    "state": "state",
    "phys_state": "phys_state",
    "port_lid": "lid",
    "link_layer": "link_layer",
    "active_width": "width",
    "active_speed": "lane_rate",
}


def _read(block: Block) -> None:
    for address, field, text, line in entries_of(block, _HEADING, _FIELDS):
        if field != "lane_rate":
            block.record.describe(address, field, text, line)
        elif (lane_rate := values.lane_rate(text)) and (lanes := block.record.port(address).width):
            block.record.describe(address, "rate", f"{lane_rate * lanes:g}", line)


TOOL = Tool("ibv_devinfo", _read, _OWN_LINE.match, re.compile(r"\bibv_devinfo\b"))
