"""`rdma statistic`: a row of names and counts for each port, which `rdma -p` and mail programs spread over lines."""

import re
from collections.abc import Iterator
from itertools import pairwise

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import spelt_in
from rdmacheck.audit.sources.pasted.record import Address
from rdmacheck.audit.sources.pasted.suspicion import is_failure
from rdmacheck.audit.sources.pasted.values import REMARK

_ROW = re.compile(
    r"link\s+(?P<device>[^\s/]{1,99})/(?P<port>\d{1,9})(?:\s+(?!\s|(?:state|subnet_prefix|lid)\b)|$)", re.IGNORECASE
)
_ROW_WITHIN_LINE = re.compile(r"(?<=\d) (?=link \S{1,99}/\d)")
_NOT_OF_PORT = re.compile(r"(?:cntn|lqpn|cm-idn) |(?:supported )?optional-counters|mode ")
_NAME_LIKE = re.compile(r"\w{0,60}(?:_|[a-z0-9][A-Z])[\w,]{0,60}")
#: A name may hold spaces, as irdma's "Rcvd Out of order packets" does.
_MOST_WORDS_IN_NAME = 6


def _is_number(word: str) -> bool:
    return word.lstrip("+-")[:1].isdecimal()


def _known(name: str) -> str | None:
    return spelt_in(name, "hw_counters")


class _Row:
    def __init__(self, block: Block, address: Address, line: Line) -> None:
        self._block, self._address = block, address
        #: Each word, with its line.
        self._words: list[tuple[str, Line]] = []
        self._line = line

    def is_continued_by(self, text: str) -> bool:
        words = REMARK.split(text, maxsplit=1)[0].split()
        if not words or is_failure(text):
            return False
        awaits_count = bool(self._words) and not _is_number(self._words[-1][0])
        if awaits_count and any(map(_is_number, words[:_MOST_WORDS_IN_NAME])):
            return True
        has_counter = any(_NAME_LIKE.fullmatch(name) and _is_number(value) for name, value in pairwise(words))
        is_only_counters = all(_is_number(word) or _NAME_LIKE.fullmatch(word) for word in words)
        return is_only_counters or (has_counter and any(map(_known, words))) or bool(_known(" ".join(words[:-1])))

    def add(self, text: str, line: Line) -> None:
        counters, *remark = REMARK.split(text, maxsplit=1)
        words, later = counters.split(), "".join(remark).split()
        # A remark in the middle of a row ends at the next counter.
        pairs = enumerate(pairwise(later))
        resumes = next((index for index, (name, value) in pairs if _known(name) and _is_number(value)), len(later))
        self._words += ((word, line) for word in (*words, *later[resumes:]))

    def store(self) -> None:
        record = self._block.record
        record.port(self._address)
        for name, digits, line in self._pairs():
            if digits:
                record.count_on_port(self._address, "netlink", name, digits, line)
            else:
                record.doubt(line, f"'{name:.60}' has no value; is the output truncated?")

    def _pairs(self) -> Iterator[tuple[str, str, Line]]:
        name: list[str] = []
        digits: list[str] = []
        last = self._line
        for word, line in self._words:
            if not _is_number(word) and digits:
                yield _name_of(name), "".join(digits), last
                name, digits = [], []
            if not _is_number(word):
                name.append(word)
            else:
                # A number in parts was either broken at a line's end or grouped by a locale.
                digits.append(f" {word}" if digits and line is last else word)
            last = line
        if name or digits:
            yield _name_of(name), "".join(digits), last


def _name_of(words: list[str]) -> str:
    """A terminal may have broken it, and words that are no part of it may stand before it."""
    spaced = " ".join(words)
    return _known(spaced) or _known("".join(words)) or _known("".join(words[-1:])) or spaced


def _read(block: Block) -> None:
    row = None
    for line in block.lines:
        for text in _ROW_WITHIN_LINE.split(line.text):
            start = _ROW.match(text)
            if row and not start and row.is_continued_by(text):
                row.add(text, line)
                continue
            if row and start:
                row.store()
                row = None
            if start and not _NOT_OF_PORT.match(text, start.end()):
                row = _Row(block, Address(start["device"], int(start["port"])), line)
                row.add(text[start.end() :], line)
            else:
                block.skip(line)
    if row:
        row.store()


TOOL = Tool("rdma statistic", _read, _ROW.match, keeps=re.compile(r"\w+ +\d"))
