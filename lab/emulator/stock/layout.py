"""C structures with named fields."""

from __future__ import annotations

import errno
import struct
from types import SimpleNamespace
from typing import Any

from ..errors import error


class Layout:
    """Made from words such as `length:Q`, with `struct`'s codes. A word with no name, such as `4x`, is padding."""

    def __init__(self, fields: str) -> None:
        words = [word.rpartition(":") for word in fields.split()]
        self._struct = struct.Struct("=" + "".join(code for _, _, code in words))
        self._zeros = {name: b"" if code.endswith("s") else 0 for name, _, code in words if name}
        self.size = self._struct.size

    def pack(self, **values: object) -> bytes:
        """Fields that are not given are zero."""
        return self._struct.pack(*{**self._zeros, **values}.values())

    def unpack(self, data: bytes, offset: int = 0) -> Any:
        if len(data) < offset + self.size:
            raise error(errno.EINVAL)
        return SimpleNamespace(**dict(zip(self._zeros, self._struct.unpack_from(data, offset))))
