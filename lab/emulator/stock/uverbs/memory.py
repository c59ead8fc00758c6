"""A program's registered memory, which the daemon reaches through the program's `/proc/PID/mem`."""

from __future__ import annotations

import errno
import os
import re
from typing import Iterator, Sequence

from ...core import work
from ...core.work import MemoryGone
from ...errors import error
from . import abi
from .objects import Object

_BIND_WINDOW, _ON_DEMAND = 0x10, 0x40
#: The eight flags that every kernel knows, and those that a driver may ignore.
_KNOWN_ACCESS = 0xFF | 0x3FF00000
_WRITING = work.LOCAL_WRITE | _BIND_WINDOW
_CHUNK_BYTES = 1 << 16


def check_access(access: int) -> None:
    needs_local_write = access & (work.REMOTE_WRITE | work.REMOTE_ATOMIC)
    if access & ~_KNOWN_ACCESS or (needs_local_write and not access & work.LOCAL_WRITE):
        raise error(errno.EINVAL)
    if access & _ON_DEMAND:
        raise error(errno.EOPNOTSUPP)


def _require_process_file(descriptor: int, name: str) -> None:
    """Reading any other file could keep the daemon waiting."""
    if not re.fullmatch(rf"/proc/\d+/{name}", os.readlink(f"/proc/self/fd/{descriptor}")):
        raise error(errno.EBADF)


def require_mapped(mappings: int, start: int, length: int, access: int) -> None:
    """Refuse what the kernel could not pin. `mappings` is the process's `maps`."""
    _require_process_file(mappings, "maps")
    needed = b"rw" if access & _WRITING else b"r"
    end = start + length
    # Not `splitlines`: a mapped file's name may hold a carriage return.
    for line in b"".join(iter(lambda: os.read(mappings, _CHUNK_BYTES), b"")).split(b"\n")[:-1]:
        span, permissions, _ = line.split(b" ", 2)
        low, high = (int(bound, 16) for bound in span.split(b"-"))
        if low <= start < high and permissions.startswith(needed):
            start = high
    if start < end:
        raise error(errno.EFAULT)


class Process:
    """Its descriptor stays open for as long as a region needs it."""

    def __init__(self, memory: int) -> None:
        self.descriptor = -1
        _require_process_file(memory, "mem")
        self.descriptor = os.dup(memory)

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)


class Region(Object):
    """Requests name its first byte `iova`. In the process, that byte is at `start`."""

    def __init__(self, process: Process, start: int, length: int, iova: int, access: int) -> None:
        self._process: Process | None = process
        self.start, self.length, self.iova, self.access = start, length, iova, access
        self._secret = os.urandom(1)[0]
        self._domain: ProtectionDomain | None = None

    @property
    def key(self) -> int:
        return self.handle << 8 | self._secret

    def move_to(self, domain: ProtectionDomain | None) -> None:
        if self._domain:
            del self._domain.regions[self.key]
        self._domain = domain
        if domain:
            domain.regions[self.key] = self
            self.use(domain)

    def destroy(self) -> bytes:
        self.move_to(None)
        self._process = None
        return b""

    def read(self, address: int, length: int) -> bytes:
        try:
            data = os.pread(self._process.descriptor, length, address) if self._process else b""
        except (OSError, OverflowError):
            raise MemoryGone from None
        if len(data) < length:
            raise MemoryGone
        return data

    def write(self, address: int, data: bytes) -> None:
        try:
            written = os.pwrite(self._process.descriptor, data, address) if self._process else 0
        except (OSError, OverflowError):
            raise MemoryGone from None
        if written < len(data):
            raise MemoryGone


class Scattered:
    """Pieces of regions, each as (region, address in the process, length), read and written as one buffer."""

    __slots__ = ("_length", "_pieces")

    def __init__(self, pieces: Sequence[tuple[Region, int, int]]) -> None:
        self._pieces = pieces
        self._length = sum(length for _, _, length in pieces)

    def __len__(self) -> int:
        return self._length

    def _parts(self, where: slice) -> Iterator[tuple[Region, int, int]]:
        start, stop = where.start, where.stop
        for region, address, length in self._pieces:
            if start < length and stop > 0:
                skipped = max(start, 0)
                yield region, address + skipped, min(stop, length) - skipped
            start, stop = start - length, stop - length

    def __getitem__(self, where: slice) -> bytes:
        if len(self._pieces) == 1:
            region, address, _ = self._pieces[0]
            return region.read(address + where.start, where.stop - where.start)
        return b"".join(region.read(address, length) for region, address, length in self._parts(where))

    def __setitem__(self, where: slice, data: bytes) -> None:
        if len(self._pieces) == 1:
            region, address, _ = self._pieces[0]
            region.write(address + where.start, data)
            return
        for region, address, length in self._parts(where):
            region.write(address, data[:length])
            data = data[length:]


class ProtectionDomain(Object):
    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}

    def piece(self, address: int, length: int, key: int, access: int) -> tuple[Region, int, int] | None:
        region = self.regions.get(key)
        if region is None or region.access & access != access:
            return None
        offset = address - region.iova
        return (region, region.start + offset, length) if 0 <= offset <= region.length - length else None

    def gather(self, listed: bytes, count: int, access: int) -> Scattered | None:
        """The memory that a work request lists, if the program may use all of it so."""
        if count * abi.PIECE.size > len(listed):
            return None
        pieces = []
        for address, length, key in abi.PIECE.iter_unpack(listed[: count * abi.PIECE.size]):
            if length:
                piece = self.piece(address, length, key, access)
                if piece is None:
                    return None
                pieces.append(piece)
        return Scattered(pieces)
