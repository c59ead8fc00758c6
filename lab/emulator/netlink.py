"""Netlink's framing, which the routing socket and the emulated RDMA socket share."""

from __future__ import annotations

import struct
from typing import Iterator, NamedTuple

HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence, port
ERROR, DONE = 2, 3
REQUEST, MULTI, ACK, DUMP = 0x1, 0x2, 0x4, 0x300
NESTED = 0x8000
_CAPPED = 0x100
_ATTRIBUTE = struct.Struct("=HH")


class Message(NamedTuple):
    kind: int
    flags: int
    sequence: int
    port: int
    body: bytes

    def encode(self) -> bytes:
        return HEADER.pack(HEADER.size + len(self.body), *self[:4]) + self.body


def failure(request: Message, code: int, port: int) -> Message:
    body = struct.pack("=i", -code) + request.encode()
    return Message(ERROR, 0, request.sequence, port, body + bytes(-len(body) % 4))


def acknowledgements(request: Message, port: int) -> list[Message]:
    """One, if the request asks for it."""
    body = bytes(4) + request.encode()[: HEADER.size]
    return [Message(ERROR, _CAPPED, request.sequence, port, body)] if request.flags & ACK else []


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def messages(data: bytes) -> Iterator[Message]:
    """The messages in a datagram, up to the first whose length is impossible."""
    offset = 0
    while offset + HEADER.size <= len(data):
        length, kind, flags, sequence, port = HEADER.unpack_from(data, offset)
        if not HEADER.size <= length <= len(data) - offset:
            return
        yield Message(kind, flags, sequence, port, data[offset + HEADER.size : offset + length])
        offset += _aligned(length)


def attributes(data: bytes) -> list[tuple[int, bytes]]:
    """Each attribute's type, flags included, and value. Raises ValueError if they do not fill `data`."""
    found, offset = [], 0
    while offset < len(data):
        length, kind = _ATTRIBUTE.unpack(data[offset : offset + 4].ljust(4, b"\0"))
        if not _ATTRIBUTE.size <= length <= len(data) - offset:
            raise ValueError("malformed netlink attribute")
        found.append((kind, data[offset + _ATTRIBUTE.size : offset + length]))
        offset += _aligned(length)
    return found


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value.ljust(_aligned(len(value)), b"\0")
