"""Clients' memory, which they share with the daemon as sealed memfds."""

from __future__ import annotations

import errno
import fcntl
import mmap
import os

from .core.work import Domain, Region
from .errors import refusal

_RESIDENT_BYTES = 8 << 20
_FIRST_ADDRESS = 0x7F00_0000_0000

# Portable builds of Python, such as conda's, lack these names.
_F_GET_SEALS, _F_SEAL_SHRINK = 1034, 2


class SharedMemory:
    def __init__(self) -> None:
        self._mappings: dict[int, mmap.mmap] = {}
        self._mapped_bytes = 0
        self._registrations = 0
        self._next_address = _FIRST_ADDRESS
        self._trimmed_at = 0

    def register(self, domain: Domain, descriptor: int) -> tuple[int, int]:
        """Map a client's memfd, and return its key and address."""
        # Reading a mapping past the end of a file that has shrunk would kill the daemon.
        if not fcntl.fcntl(descriptor, _F_GET_SEALS) & _F_SEAL_SHRINK:
            raise refusal(errno.EINVAL, "shared memory must be sealed against shrinking")
        mapping = mmap.mmap(descriptor, os.fstat(descriptor).st_size)
        self._registrations += 1
        key = (self._registrations % 0xFFFFFF + 1) << 8 | os.urandom(1)[0]
        address = self._next_address
        self._next_address += (len(mapping) // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        self._mappings[key] = mapping
        self._mapped_bytes += len(mapping)
        domain.regions[key] = Region(mapping, address)
        return key, address

    def release(self, domain: Domain) -> None:
        for key in domain.regions:
            mapping = self._mappings.pop(key)
            self._mapped_bytes -= len(mapping)
            mapping.close()
        domain.regions.clear()

    def trim(self, bytes_moved: int) -> None:
        """Let go of the pages that traffic has touched, so that the daemon does not grow with a transfer."""
        if bytes_moved - self._trimmed_at >= _RESIDENT_BYTES:
            self._trimmed_at = bytes_moved
            if self._mapped_bytes > _RESIDENT_BYTES:
                for mapping in self._mappings.values():
                    mapping.madvise(mmap.MADV_DONTNEED)
