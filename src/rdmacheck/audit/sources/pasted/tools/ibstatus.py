"""`ibstatus`."""

import re

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.tools.outline import read_outline

_HEADING = re.compile(r"Infiniband device '(?P<device>[^']{1,99})' port (?P<port>\d{1,3})\b", re.IGNORECASE)
_OWN_LINE = re.compile(r"Infiniband device '|(?:phys )?state:\s+\d: |rate:\s+[\d.]+ Gb/sec", re.IGNORECASE)
_FIELDS = {"base lid": "lid", "state": "state", "phys state": "phys_state", "rate": "rate", "link_layer": "link_layer"}


def _read(block: Block) -> None:
    read_outline(block, _HEADING, _FIELDS)


TOOL = Tool("ibstatus", _read, _OWN_LINE.match, re.compile(r"\bibstatus\b"))
