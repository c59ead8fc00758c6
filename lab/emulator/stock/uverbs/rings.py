"""rxe's queues, which the program maps from the device file and works on with no system call.

A program can write anything there at any time. So the daemon keeps its own copy of each size and of its own index,
masks the program's index, and copies an entry before it looks at it.
"""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
from collections import defaultdict

from ...errors import error
from .. import linux
from . import abi

#: Address space only: a page takes memory once it has been written.
_ARENA_BYTES = 1 << 33
_MFD_CLOEXEC_AND_SEALING, _F_ADD_SEALS, _F_SEAL_SHRINK = 3, 1033, 2
_HEADER_BYTES = 384
_SLOT_SIZE_WORD, _MASK_WORD, _PRODUCER_WORD, _CONSUMER_WORD = 0, 1, 32, 64
_SMALLEST_SLOT = 64


class Arena:
    """The device file of one program."""

    def __init__(self) -> None:
        self.descriptor = linux.syscall(linux.MEMFD_CREATE, b"uverbs", _MFD_CLOEXEC_AND_SEALING)
        try:
            os.ftruncate(self.descriptor, _ARENA_BYTES)
            # Touching a mapping past the end of a file that has shrunk would kill the daemon.
            fcntl.fcntl(self.descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK)
            self.bytes = mmap.mmap(self.descriptor, _ARENA_BYTES)
        except OSError:
            os.close(self.descriptor)
            raise
        #: An index must change in one store, which `struct` does not promise.
        self.words = memoryview(self.bytes).cast("I")
        self._end = mmap.PAGESIZE
        self._freed: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> int:
        if self._freed[size]:
            return self._freed[size].pop()
        if self._end + size > _ARENA_BYTES:
            raise error(errno.ENOMEM)
        self._end += size
        return self._end - size

    def free(self, offset: int, size: int) -> None:
        self._freed[size].append(offset)

    def close(self) -> None:
        self.words.release()
        self.bytes.close()


class Ring:
    """It holds `capacity` entries, which is at least what was asked for. One side of it is the daemon's."""

    def __init__(self, arena: Arena, entries: int, entry_bytes: int) -> None:
        self.capacity = (1 << entries.bit_length()) - 1
        self._arena, self._bytes, self._words = arena, arena.bytes, arena.words
        self._shift = (max(entry_bytes, _SMALLEST_SLOT) - 1).bit_length()
        self._entry_bytes = entry_bytes
        self._size = -(-(_HEADER_BYTES + (self.capacity + 1 << self._shift)) // mmap.PAGESIZE) * mmap.PAGESIZE
        self._offset = arena.allocate(self._size)
        self._slots = self._offset + _HEADER_BYTES
        header = self._offset // 4
        self._producer, self._consumer = header + _PRODUCER_WORD, header + _CONSUMER_WORD
        self._words[header + _SLOT_SIZE_WORD], self._words[header + _MASK_WORD] = self._shift, self.capacity
        self.reset()

    @property
    def mapping(self) -> bytes:
        """Where the program finds it."""
        return abi.MAPPING.pack(offset=self._offset, size=self._size)

    def reset(self) -> None:
        self._next = self._released = self._words[self._producer] = self._words[self._consumer] = 0

    def close(self) -> None:
        self._arena.free(self._offset, self._size)

    def _entry(self, index: int) -> bytes:
        start = self._slots + ((index & self.capacity) << self._shift)
        return self._bytes[start : start + self._entry_bytes]

    # As the consumer

    def waiting(self) -> int:
        return (self._words[self._producer] - self._next) & self.capacity

    def take(self) -> bytes:
        """The next entry. Its slot stays ours until `release`."""
        self._next += 1
        return self._entry(self._next - 1)

    def release(self) -> None:
        self._released += 1
        self._words[self._consumer] = self._released & self.capacity

    # As the producer

    def put(self, entry: bytes) -> bool:
        """Return False if there is no room."""
        following = (self._next + 1) & self.capacity
        if following == self._words[self._consumer] & self.capacity:
            return False
        start = self._slots + (self._next << self._shift)
        self._bytes[start : start + len(entry)] = entry
        self._words[self._producer] = self._next = following
        return True

    # As either

    def resized(self, entries: int) -> Ring:
        """A ring that takes this one's place, with the entries that have not been consumed."""
        first = self._words[self._consumer]
        count = (self._words[self._producer] - first) & self.capacity
        if count > entries:
            raise error(errno.EINVAL)
        ring = Ring(self._arena, entries, self._entry_bytes)
        for index in range(first, first + count):
            ring.put(self._entry(index))
        self.close()
        return ring

    def rewind(self) -> None:
        """Turn from filling a new ring to consuming it."""
        self._next = 0
