"""Registered memory, and who may use it for what."""

from __future__ import annotations

from typing import Iterator, Sequence

from ...core.work import MemoryGone
from ..ram import Pages, Ram

REMOTE_ATOMIC, LOCAL_READ, LOCAL_WRITE, REMOTE_READ, REMOTE_WRITE = (1 << bit for bit in range(5))
#: With it, the kernel's own queue pairs name physical addresses. No region's key is as large.
PHYSICAL_KEY = 0xFFFFFF00
_ALL_ADDRESSES = 1 << 64


class Region:
    """Requests name its first byte `start`."""

    def __init__(self, pages: Pages, start: int, length: int, domain: int, rights: int) -> None:
        self._pages: Pages | None = pages
        self.start, self.length, self.domain, self.rights = start, length, domain, rights

    @classmethod
    def physical(cls, ram: Ram, domain: int, rights: int) -> Region:
        return cls(Pages.contiguous(ram, 0), 0, _ALL_ADDRESSES, domain, rights)

    @property
    def pages(self) -> Pages:
        if self._pages is None:
            raise MemoryGone
        return self._pages

    def revoke(self) -> None:
        """The guest is about to reuse its pages, so a message that is under way must not reach them."""
        self._pages = None


class Pieces:
    """Parts of regions, each as (region, offset, length), read and written as one buffer."""

    def __init__(self, pieces: Sequence[tuple[Region, int, int]]) -> None:
        self._pieces = pieces

    def __len__(self) -> int:
        return sum(length for _, _, length in self._pieces)

    def _parts(self, where: slice) -> Iterator[tuple[Pages, int, int]]:
        start, stop = where.start, where.stop
        for region, offset, length in self._pieces:
            first, end = max(start, 0), min(stop, length)
            if first < end:
                yield region.pages, offset + first, end - first
            start, stop = start - length, stop - length

    def __getitem__(self, where: slice) -> bytes:
        return b"".join(pages.read(offset, length) for pages, offset, length in self._parts(where))

    def __setitem__(self, where: slice, data: bytes) -> None:
        for pages, offset, length in self._parts(where):
            pages.write(offset, data[:length])
            data = data[length:]


class Protection:
    """The memory that one queue pair may use: the regions of its domain."""

    def __init__(self, regions: dict[int, Region], domain: int, physical: Region | None) -> None:
        self._regions, self._domain, self._physical = regions, domain, physical

    def gather(self, ranges: Sequence[tuple[int, int, int]], right: int) -> Pieces | None:
        """The ranges, each as (address, length, key), if it has the right to all. An empty one needs no key."""
        pieces = []
        for address, length, key in ranges:
            if not length:
                continue
            region = self._physical if key == PHYSICAL_KEY else self._regions.get(key)
            if region is None or region.domain != self._domain or not region.rights & right:
                return None
            if not 0 <= address - region.start <= region.length - length:
                return None
            pieces.append((region, address - region.start, length))
        return Pieces(pieces)
