"""What ibstat, ibstatus and ibv_devinfo share: headings for devices and ports, with `key: value` lines under them."""

import re
from collections.abc import Iterator, Mapping

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address


def entries_of(
    block: Block, heading: re.Pattern[str], fields: Mapping[str, str]
) -> Iterator[tuple[Address, str, str, Line]]:
    """`heading` has the groups `device` and `port`. `fields` gives a snapshot's field for each key in lower case."""
    address = Address(block.section.subject or _device_asked_for(block) or UNNAMED)
    seen: set[str] = set()
    for line in block.lines:
        key, _, value = line.text.partition(":")
        field = fields.get(key.strip().lower())
        if found := heading.match(line.text):
            address, seen = Address(found["device"] or address.device, int(found["port"] or 1)), set()
            block.record.device(address.device)
            _skip_rest(block, line, line.text[found.end() :])
        elif field:
            # grep has taken the headings out, so only a field that comes again tells of another port.
            if field in seen and field not in values.OF_DEVICE:
                address, seen = address._replace(port=address.port + 1), set()
            seen.add(field)
            yield address, field, value.strip(), line
            _skip_rest(block, line, value)
        else:
            block.skip(line)


def _skip_rest(block: Block, line: Line, rest: str) -> None:
    """Lines that were joined hold more fields."""
    if re.search(r"\b(?:state|rate):", rest, re.IGNORECASE):
        block.puzzle(line)


def _device_asked_for(block: Block) -> str | None:
    arguments = block.command.arguments(block.tool.name)
    return next((word.partition(":")[0] for word in arguments if re.fullmatch(r"[a-z][\w:]+", word)), None)


def read_outline(block: Block, heading: re.Pattern[str], fields: Mapping[str, str]) -> None:
    for entry in entries_of(block, heading, fields):
        block.record.describe(*entry)
