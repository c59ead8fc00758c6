"""Netlink framing with no I/O: messages and their attributes, to and from bytes."""

from __future__ import annotations

import errno
import struct

from ..support.light_typing import Iterator, NamedTuple

ERROR = 2
DONE = 3

REQUEST = 0x1
ACK = 0x4
DUMP = 0x300

_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_NESTED = 0x8000
_TYPE_MASK = 0x3FFF


class NetlinkError(OSError):
    """A request was refused (`errno` is the kernel's), timed out (ETIMEDOUT) or got a malformed answer (EBADMSG)."""


class Message(NamedTuple):
    type: int
    flags: int
    sequence: int
    payload: bytes

    def error(self) -> int:
        """The errno that an ERROR or DONE message carries; 0 is success."""
        return abs(int(struct.unpack_from("=i", self.payload)[0])) if len(self.payload) >= 4 else 0


def _padded(length: int) -> int:
    return (length + 3) & ~3


def _malformed(what: str) -> NetlinkError:
    return NetlinkError(errno.EBADMSG, f"malformed netlink answer: {what}")


def message(kind: int, flags: int, sequence: int, payload: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(payload), kind, flags, sequence, 0) + payload


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value.ljust(_padded(len(value)), b"\0")


def u32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=I", value))


def string(kind: int, value: str) -> bytes:
    return attribute(kind, value.encode() + b"\0")


def nest(kind: int, *children: bytes) -> bytes:
    return attribute(kind | _NESTED, b"".join(children))


def messages(datagram: bytes) -> Iterator[Message]:
    offset = 0
    while offset < len(datagram):
        if len(datagram) - offset < _HEADER.size:
            raise _malformed("a message header is cut short")
        length, kind, flags, sequence, _unused = _HEADER.unpack_from(datagram, offset)
        if not _HEADER.size <= length <= len(datagram) - offset:
            raise _malformed(f"a message claims {length} bytes")
        yield Message(kind, flags, sequence, datagram[offset + _HEADER.size : offset + length])
        offset += _padded(length)


class Attributes:
    """The attributes of one message or nest. Reading a missing or ill-sized one raises `NetlinkError`."""

    def __init__(self, data: bytes) -> None:
        self._values: dict[int, list[bytes]] = {}
        offset = 0
        while offset + _ATTRIBUTE.size <= len(data):
            length, kind = _ATTRIBUTE.unpack_from(data, offset)
            if not _ATTRIBUTE.size <= length <= len(data) - offset:
                raise _malformed(f"an attribute claims {length} bytes")
            self._values.setdefault(kind & _TYPE_MASK, []).append(data[offset + _ATTRIBUTE.size : offset + length])
            offset += _padded(length)

    def __contains__(self, kind: int) -> bool:
        return kind in self._values

    def raw(self, kind: int) -> bytes:
        if kind not in self._values:
            raise _malformed(f"attribute {kind} is missing")
        return self._values[kind][0]

    def integer(self, kind: int) -> int:
        value = self.raw(kind)
        code = {1: "=B", 2: "=H", 4: "=I", 8: "=Q"}.get(len(value))
        if code is None:
            raise _malformed(f"attribute {kind} is a number of {len(value)} bytes")
        return int(struct.unpack(code, value)[0])

    def string(self, kind: int) -> str:
        return self.raw(kind).partition(b"\0")[0].decode(errors="replace")

    def nests(self, kind: int) -> list[Attributes]:
        return [Attributes(value) for value in self._values.get(kind, ())]

    def table(self, kind: int, entry_kind: int) -> list[Attributes]:
        """The entries of a nest of nests."""
        return [entry for table in self.nests(kind) for entry in table.nests(entry_kind)]
