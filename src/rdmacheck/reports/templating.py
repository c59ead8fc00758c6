"""Jinja environments in which every value stays text, with no filter to forget."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rdmacheck.results import Verdict
from rdmacheck.support.batches import batches
from rdmacheck.support.text import counted, printable, size

#: Each verdict has a shape as well as a colour.
_GLYPHS = {Verdict.FAIL: "✕", Verdict.UNKNOWN: "?", Verdict.WARN: "!", Verdict.PASS: "✓", Verdict.SKIP: "/"}
_PARTS_IN_A_PIECE = 20_000
_ENTITIES = {"<": "&lt;", "&": "&amp;", "@": "&#64;"}
# No value starts a line, so what is markup only there needs no escape. The last three would make links or emoji.
_MARKDOWN_MARKUP = re.compile(
    r"[<&@\\`*\[\]{}|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE
)


def _as_markup_text(value: object) -> object:
    """Escaping alone would let through control characters, which XML forbids."""
    return value if isinstance(value, Markup) else printable(value)


def _as_markdown_text(value: object) -> str:
    return _MARKDOWN_MARKUP.sub(lambda match: _ENTITIES.get(match[0], "\\" + match[0]), printable(value))


def _when(time: datetime | None, layout: str = "%Y-%m-%d %H:%M UTC") -> str:
    return time.strftime(layout) if time else "no time"


@cache
def _environment(is_markdown: bool) -> Environment:
    finalize: Callable[[object], object] = _as_markdown_text if is_markdown else _as_markup_text
    environment = Environment(
        loader=PackageLoader("rdmacheck.reports"),
        autoescape=not is_markdown,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"counted": counted, "number": "{:,}".format, "when": _when, "size": size}
    environment.filters["glyph"] = _GLYPHS.__getitem__
    return environment


def render(template: str, **values: object) -> str:
    return "".join(render_in_pieces(template, **values))


def render_in_pieces(template: str, **values: object) -> Iterator[str]:
    parts = _environment(template.endswith(".md.j2")).get_template(template).generate(**values)
    return map("".join, batches(parts, _PARTS_IN_A_PIECE))
