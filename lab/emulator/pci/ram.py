"""The guest's memory, as a device reaches it: by physical address, and through lists of pages."""

from __future__ import annotations

import mmap
import struct
from typing import Iterator, NamedTuple, Sequence

from ..core.work import MemoryGone


class BadAddress(MemoryGone):
    """The guest named memory that it does not have."""


class Bank(NamedTuple):
    start: int
    memory: mmap.mmap | bytearray


class Ram:
    def __init__(self) -> None:
        self.banks: list[Bank] = []

    def _find(self, address: int, length: int) -> tuple[mmap.mmap | bytearray, slice]:
        for start, memory in self.banks:
            if 0 <= address - start <= len(memory) - length:
                return memory, slice(address - start, address - start + length)
        raise BadAddress(f"the guest has no {length} bytes of memory at {address:#x}")

    def read(self, address: int, length: int) -> bytes:
        memory, where = self._find(address, length)
        return bytes(memory[where])

    def write(self, address: int, data: bytes) -> None:
        memory, where = self._find(address, len(data))
        memory[where] = data

    def page_table(self, address: int, entries: int) -> Sequence[int]:
        return struct.unpack(f"<{entries}Q", self.read(address, 8 * entries))


class Pages:
    """Bytes that lie on pages of one size, from `skipped` bytes into the first."""

    def __init__(self, ram: Ram, addresses: Sequence[int], shift: int, skipped: int = 0) -> None:
        self._ram, self._addresses, self._size, self._skipped = ram, addresses, 1 << shift, skipped

    @classmethod
    def contiguous(cls, ram: Ram, address: int) -> Pages:
        return cls(ram, [address], 64)

    def _parts(self, offset: int, length: int) -> Iterator[tuple[int, int]]:
        page, within = divmod(self._skipped + offset, self._size)
        while length > 0:
            if page >= len(self._addresses):
                raise BadAddress(f"the list of {len(self._addresses)} pages is too short")
            yield self._addresses[page] + within, min(length, self._size - within)
            page, within, length = page + 1, 0, length - (self._size - within)

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self._ram.read(address, size) for address, size in self._parts(offset, length))

    def write(self, offset: int, data: bytes) -> None:
        for address, size in self._parts(offset, len(data)):
            self._ram.write(address, data[:size])
            data = data[size:]
