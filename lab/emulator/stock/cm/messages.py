"""The datagrams of InfiniBand's communication management. Their fields are runs of bits, most significant first."""

from __future__ import annotations

import struct
from types import SimpleNamespace
from typing import Any

from ...core.management import CONNECTION_CLASS, MAD_BYTES

_HEADER = struct.Struct(">BBBB4xQH6x")  # base version, class, its version, method, transaction, attribute
_CLASS_VERSION, _SEND = 2, 3

#: Which message a rejection, or a plea for time, is about.
OF_REQUEST, OF_REPLY, OF_OTHER = range(3)
TIMED_OUT, UNKNOWN_CONNECTION, NO_SUCH_SERVICE, BY_THE_PROGRAM = 4, 6, 8, 28
FOUND, NOT_OFFERED, REFUSED = range(3)


class Format:
    """Made from words such as `qpn:24`. One with no name is reserved. The rest of the datagram is private data."""

    def __init__(self, attribute: int, fields: str) -> None:
        self.attribute = attribute
        words = (word.partition(":") for word in fields.split())
        self._fields = [(name, int(bits)) for name, _, bits in words]
        self._end = _HEADER.size + sum(bits for _, bits in self._fields) // 8
        self.private_bytes = MAD_BYTES - self._end

    def pack(self, transaction: int, private: bytes = b"", **values: int) -> bytes:
        number = 0
        for name, bits in self._fields:
            number = number << bits | values.get(name, 0) & (1 << bits) - 1
        header = _HEADER.pack(1, CONNECTION_CLASS, _CLASS_VERSION, _SEND, transaction, self.attribute)
        return (header + number.to_bytes(self._end - _HEADER.size, "big") + private).ljust(MAD_BYTES, b"\0")

    def unpack(self, mad: bytes, transaction: int) -> Any:
        number, values = int.from_bytes(mad[_HEADER.size : self._end], "big"), {}
        for name, bits in reversed(self._fields):
            number, values[name] = divmod(number, 1 << bits)
        return SimpleNamespace(kind=self, transaction=transaction, private=mad[self._end :], **values)


# `sender` and `receiver` are the two sides' numbers for the exchange.
REQUEST = Format(
    0x10,
    """sender:32 :32 service:64 guid:64 :64 qpn:24 served_fetches:8 :24 fetches:8 :24 your_patience:5 transport:2
    flow_control:1 psn:24 my_patience:5 retry_count:3 pkey:16 mtu:4 :1 rnr_retry:3 tries:4 srq:1 :3 lids:32
    source:128 destination:128 flow_label:20 :6 rate:6 traffic_class:8 hop_limit:8 :8 timeout:5 :3 :352""",
)
PLEASE_WAIT = Format(0x11, "sender:32 receiver:32 about:2 :6 patience:5 :3")
REJECT = Format(0x12, "sender:32 receiver:32 about:2 :6 guid_bytes:7 :1 reason:16 guid:64 :512")
REPLY = Format(
    0x13,
    """sender:32 receiver:32 :32 qpn:24 :40 psn:24 :8 served_fetches:8 fetches:8 ack_delay:5 :2 flow_control:1
    rnr_retry:3 srq:1 :4 guid:64""",
)
READY = Format(0x14, "sender:32 receiver:32")
DISCONNECT = Format(0x15, "sender:32 receiver:32 qpn:24 :8")
DISCONNECTED = Format(0x16, "sender:32 receiver:32")
#: These two find the UD queue pair behind a service.
LOOK_UP = Format(0x17, "sender:32 pkey:16 :16 service:64")
LOOKED_UP = Format(0x18, "receiver:32 status:8 :24 qpn:24 :8 service:64 qkey:32 :576")

OPENINGS = (REQUEST, LOOK_UP)
_FORMATS = {
    each.attribute: each for each in (*OPENINGS, PLEASE_WAIT, REJECT, REPLY, READY, DISCONNECT, DISCONNECTED, LOOKED_UP)
}


def parse(mad: bytes) -> Any:
    """None if it is none of the above."""
    mad = mad.ljust(MAD_BYTES, b"\0")
    base_version, management_class, version, method, transaction, attribute = _HEADER.unpack_from(mad)
    is_ours = (base_version, management_class, version, method) == (1, CONNECTION_CLASS, _CLASS_VERSION, _SEND)
    return _FORMATS[attribute].unpack(mad, transaction) if is_ours and attribute in _FORMATS else None


def answer_to_stranger(message: Any) -> bytes | None:
    """For a message about a service or a connection that nobody has."""
    transaction = message.transaction
    if message.kind is REQUEST:
        return REJECT.pack(transaction, receiver=message.sender, about=OF_REQUEST, reason=NO_SUCH_SERVICE)
    if message.kind is LOOK_UP:
        return LOOKED_UP.pack(transaction, receiver=message.sender, status=NOT_OFFERED, service=message.service)
    if message.kind is REPLY:
        ends = {"sender": message.receiver, "receiver": message.sender}
        return REJECT.pack(transaction, about=OF_REPLY, reason=UNKNOWN_CONNECTION, **ends)
    if message.kind is DISCONNECT:
        return DISCONNECTED.pack(transaction, sender=message.receiver, receiver=message.sender)
    return None
