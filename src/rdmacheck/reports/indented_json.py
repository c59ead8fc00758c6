"""A document with one long list, as `json.dumps` indents it, but in pieces that need little memory."""

import json
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from rdmacheck.support.batches import batches

_ITEMS_IN_A_PIECE = 500


def indented_pieces(document: Mapping[str, object], key: str, items: Iterable[object]) -> Iterator[str]:
    """The document has an empty list under `key`, and `items` take its place."""
    opening, closing = f'\n  "{key}": [', "\n  ]"
    before, _, after = _indented(document).partition(opening + "]")
    # Each piece is held back until the next is there, so that a short document is written all at once.
    piece, is_empty = before + opening, True
    for batch in batches(items, _ITEMS_IN_A_PIECE):
        if not is_empty:
            yield piece
            piece = ","
        piece += _indented({key: batch}).removeprefix("{" + opening).removesuffix(closing + "\n}")
        is_empty = False
    yield piece + ("]" if is_empty else closing) + after + "\n"


def _indented(value: object) -> str:
    try:
        # Python's own encoder is ten times slower when it indents.
        return msgspec.json.format(json.dumps(value), indent=2)
    except msgspec.DecodeError:
        # msgspec refuses half a surrogate pair, which a file name that is not UTF-8 leaves in a message.
        return json.dumps(value, indent=2)
