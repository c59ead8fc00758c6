"""`rdma statistic`: a row of names and counts for each port, which `rdma -p` and mail programs spread over lines."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import sounds_like_error, spelt_in
from rdmacheck.audit.sources.pasted.record import Address
from rdmacheck.audit.sources.pasted.suspicion import is_failure, is_prose
from rdmacheck.audit.sources.pasted.values import REMARK

_ROW = re.compile(
    r"link\s+(?P<device>[^\s/]{1,99})/(?P<port>\d{1,9})(?:\s+(?!\s|(?:state|subnet_prefix|lid)\b)|$)", re.IGNORECASE
)
_ROW_WITHIN_LINE = re.compile(r"(?<=\d) (?=link \S{1,99}/\d)")
_NOT_OF_PORT = re.compile(r"(?:cntn|lqpn|cm-idn) |(?:supported )?optional-counters|mode ")
_NAME_LIKE = re.compile(r"\w{0,60}(?:_|[a-z0-9][A-Z])[\w,]{0,60}")
#: A name may hold spaces, as irdma's "Rcvd Out of order packets" does.
_MOST_WORDS_IN_NAME = 6
_NAME_WITH_SPACES = re.compile(rf"(?:[A-Za-z]+ ){{2,{_MOST_WORDS_IN_NAME}}}\d+")
_PAIRS = re.compile(r"[a-z]\w* \d+(?: [a-z]\w* \d+)*")


def _is_number(word: str) -> bool:
    return word.lstrip("+-")[:1].isdecimal()


def _known(name: str) -> str | None:
    return spelt_in(name, "hw_counters")


def _has_unknown_counters(text: str) -> bool:
    """A newer driver's names may be plain words."""
    is_spaced_error = _NAME_WITH_SPACES.fullmatch(text) and sounds_like_error(text) and not is_prose(text)
    return bool(_PAIRS.fullmatch(text) or is_spaced_error)


class _Row:
    def __init__(self, block: Block, address: Address, line: Line) -> None:
        self._block, self._address = block, address
        #: Each word, with its line.
        self._words: list[tuple[str, Line]] = []
        self._line = line

    def is_continued_by(self, text: str, line: Line) -> bool:
        """Remarks and prompts of any shape may follow a row, so a line must show that it belongs."""
        words = REMARK.split(text, maxsplit=1)[0].split()
        if not words or is_failure(text):
            return False
        name = list(takewhile(lambda word: not _is_number(word), words))
        last_word, last_line = self._words[-1] if self._words else ("0", self._line)
        if not _is_number(last_word):
            return len(name) < min(len(words), _MOST_WORDS_IN_NAME + 1) or len(words) == 1
        is_counters = any(map(_known, words)) or all(_is_number(word) or _NAME_LIKE.fullmatch(word) for word in words)
        is_next_line = last_line.number + 1 == line.number
        if not name:
            may_be_broken = last_word != "0" and is_next_line
            return may_be_broken and is_counters
        if is_next_line and _has_unknown_counters(" ".join(words)):
            return True
        return bool(_known(" ".join(name))) or (len(name) == 1 and bool(_NAME_LIKE.fullmatch(name[0])) and is_counters)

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
        for words, digits, line in self._pairs():
            if digits and (name := _name_of(words)):
                record.count_on_port(self._address, "netlink", name, digits, line)
            else:
                record.doubt(line, f"'{' '.join(words):.60}' has no value")

    def _pairs(self) -> Iterator[tuple[list[str], str, Line]]:
        name: list[str] = []
        digits: list[str] = []
        last = self._line
        for word, line in self._words:
            if not _is_number(word) and digits:
                yield name, "".join(digits), last
                name, digits = [], []
            if not _is_number(word):
                name.append(word)
            else:
                # A number in parts was either broken at a line's end or grouped by a locale.
                digits.append(f" {word}" if digits and line is last else word)
            last = line
        if name or digits:
            yield name, "".join(digits), last


def _name_of(words: list[str]) -> str | None:
    """A terminal may have broken it, and a remark may stand before it. None if a counter before it has no value."""
    if whole := _known(" ".join(words)) or _known("".join(words)):
        return whole
    if not words or any(map(_known, words[:-1])):
        return None
    return _known(words[-1]) or " ".join(words)


def _read(block: Block) -> None:
    row = None
    for line in block.lines:
        for text in _ROW_WITHIN_LINE.split(line.text):
            start = _ROW.match(text)
            if row and not start and row.is_continued_by(text, line):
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
