"""`ibstat`."""

import re

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.tools.outline import read_outline

_HEADING = re.compile(r"CA:? '(?P<device>[^']{1,99})'|Port (?P<port>\d{1,3}):(?= |$)", re.IGNORECASE)
_OWN_LINE = re.compile(r"(?i:CA:? '|Physical state: )|State: (?:Active|Down|Initializing|Armed)|Rate: \d")
_FIELDS = {
    "ca type": "hca_type",
    "firmware version": "firmware",
    "node guid": "node_guid",
    "system image guid": "sys_image_guid",
    "state": "state",
    "physical state": "phys_state",
    "rate": "rate",
    "base lid": "lid",
    "link layer": "link_layer",
}


def _read(block: Block) -> None:
    read_outline(block, _HEADING, _FIELDS)


TOOL = Tool("ibstat", _read, _OWN_LINE.match, re.compile(r"\bibstat\b"))
