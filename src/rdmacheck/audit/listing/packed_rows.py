"""Hold the rows of a listing, of which a large fleet has millions."""

import pickle
import zlib
from collections.abc import Iterable, Iterator

from rdmacheck.audit.listing.rows import Row

_ROWS_IN_A_BLOCK = 5000
_FASTEST = 1


class PackedRows:
    """All but the latest few are kept compressed, so a change to a row may be lost."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._blocks: list[bytes] = []
        self._latest: list[Row] = []
        self.extend(rows)

    def extend(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._latest.append(row)
            if len(self._latest) == _ROWS_IN_A_BLOCK:
                self._blocks.append(zlib.compress(pickle.dumps(self._latest), _FASTEST))
                self._latest = []

    def __iter__(self) -> Iterator[Row]:
        for block in self._blocks:
            yield from pickle.loads(zlib.decompress(block))
        yield from self._latest

    def __len__(self) -> int:
        return len(self._blocks) * _ROWS_IN_A_BLOCK + len(self._latest)
