"""A paste's lines, without what terminals, mail programs, logs and web pages add to them."""

import html
import re
from typing import NamedTuple

#: No line that is told by its start needs more of it read, and a longer one must not slow the patterns down.
TELLING_CHARACTERS = 500

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\][^\x07\n]{0,300}\x07|\x1b\(B")
#: Spaces of other widths, quotes that an editor has curled, and marks that cannot be seen.
_PLAIN = str.maketrans("\xa0\u202f\u2009\u2007\u2018\u2019\u201c\u201d", "    ''\"\"", "\ufeff\u200b`")
_ENTITY = re.compile(r"&(?:gt|lt|quot|amp|nbsp|#39);")
#: Two spaces still part columns, and no pattern has a long run of them to go back over.
_WIDE_SPACE = re.compile(r"\s{2,}|\t")
_EMPHASIS = re.compile(r"\*\*|</?(?:b|em|strong|mark|code|pre)>|(?<=[ .:])\*(?=\d)|(?<=\d)\*(?=\s)")
#: And arrows that point at a line.
_QUOTE_MARKS = re.compile(r"(?:-{0,9}> *|\u2192 *)+")
_BRACKETED_HOST = re.compile(r"\[(?P<host>[A-Za-z][\w.-]{0,60}\d)\]:? +")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_TIME = rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?|[A-Z][a-z]{{2}} +\d\d? {_CLOCK}"
_SYSLOG = re.compile(rf"(?:{_TIME}) (?P<host>[\w.-]+) [\w./-]+\[\d+\]: *")
_TIMESTAMP = re.compile(rf"\[(?:{_TIME})\] *|(?:{_TIME})(?: +|$)")


class Line(NamedTuple):
    number: int
    text: str
    #: Where the input has several.
    file: str = ""

    @property
    def quoted(self) -> str:
        return f"'{self.text:.200}'"


def lines_of(text: str, file: str = "") -> list[Line]:
    """Those that are not blank."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TERMINAL_CODE.sub("", text))
    lines = _EMPHASIS.sub("", text.translate(_PLAIN)).split("\n")
    tidied = (Line(number, _tidy(line), file) for number, line in enumerate(lines, 1))
    return [line for line in tidied if line.text]


def _tidy(text: str) -> str:
    text = _WIDE_SPACE.sub("  ", text.strip())
    if quote := _QUOTE_MARKS.match(text):
        text = text[quote.end() :].lstrip()
    if logged := _SYSLOG.match(text) or _BRACKETED_HOST.match(text):
        return f"{logged['host']}: {text[logged.end() :]}"
    if stamp := _TIMESTAMP.match(text):
        return text[stamp.end() :]
    return text
