"""Numbered messages that the receiver can verify without holding a copy."""

from __future__ import annotations

import hashlib
import mmap
from typing import Iterator

#: Prime, so that data misplaced by any number of packets never matches.
_PERIOD = 65521
_NUMBER_BYTES = 4
_WITHOUT_ZERO = bytes([1, *range(1, 256)])


class Payload:
    """A message is its number, where there is room for it, then a stretch of a stream that the seed fixes.

    The stream has no zero byte, so memory that nothing wrote to is never taken for a message.
    """

    def __init__(self, seed: str, size: int) -> None:
        self.size = size
        self.is_numbered = size >= _NUMBER_BYTES
        self._stream = hashlib.shake_128(seed.encode()).digest(_PERIOD).translate(_WITHOUT_ZERO) * 2

    def _chunks(self, number: int) -> Iterator[tuple[int, bytes]]:
        start = _NUMBER_BYTES if self.is_numbered else 0
        if self.is_numbered:
            yield 0, (number + 1).to_bytes(_NUMBER_BYTES, "big")
        shift = number * 7919 % _PERIOD if self.is_numbered else 0
        period = self._stream[shift : shift + min(_PERIOD, self.size)]
        for position in range(start, self.size, _PERIOD):
            yield position, period[: self.size - position]

    def write(self, buffer: mmap.mmap, offset: int, number: int) -> None:
        for position, chunk in self._chunks(number):
            buffer[offset + position : offset + position + len(chunk)] = chunk

    def clear(self, buffer: mmap.mmap, offset: int) -> None:
        for position in range(0, self.size, _PERIOD):
            length = min(_PERIOD, self.size - position)
            buffer[offset + position : offset + position + length] = bytes(length)

    def number_at(self, buffer: mmap.mmap, offset: int) -> int:
        return int.from_bytes(buffer[offset : offset + _NUMBER_BYTES], "big") - 1

    def is_untouched(self, buffer: mmap.mmap, offset: int) -> bool:
        return not any(buffer[offset : offset + min(self.size, 2 * _NUMBER_BYTES)])

    def damage(self, buffer: mmap.mmap, offset: int, number: int) -> str | None:
        """How the bytes at `offset` differ from message `number`, or None where they are equal."""
        for position, chunk in self._chunks(number):
            found = buffer[offset + position : offset + position + len(chunk)]
            if found != chunk:
                at = next(index for index in range(len(chunk)) if found[index] != chunk[index])
                return f"byte {position + at} of message {number} is {found[at]:#04x}, not {chunk[at]:#04x}"
        return None
