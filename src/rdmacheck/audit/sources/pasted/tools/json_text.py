"""Find the JSON documents among a block's lines."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from rdmacheck.audit.sources.pasted.blocks import Block
from rdmacheck.audit.sources.pasted.lines import Line

WITHIN_DOCUMENT = re.compile(r'[\[\]{}"]')
_START = re.compile(r"\{|\[ *[{\]]")


def documents(block: Block) -> Iterator[tuple[Line, Any]]:
    """Each with its first line. The lines are joined with nothing between, which mends those that were broken."""
    text = "".join(line.text for line in block.lines)
    ends = list(accumulate(len(line.text) for line in block.lines))
    position = 0
    while position < len(text):
        index = bisect_right(ends, position)
        line = block.lines[index]
        if not _START.match(text, position):
            block.skip(line._replace(text=text[position : ends[index]]))
            position = ends[index]
            continue
        try:
            document, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            block.record.doubt(line, "the JSON that starts here is truncated or damaged")
            return
        yield line, document
