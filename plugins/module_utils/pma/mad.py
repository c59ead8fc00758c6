"""Performance management datagrams (MADs) with no I/O: build a Get, recognise its answer and decode it."""

from __future__ import annotations

import struct
from typing import NamedTuple

MAD_BYTES = 256
PERFORMANCE_CLASS = 4
CLASS_VERSION = 1
#: The general services queue pair, which answers MADs on every port, and its well-known Q_Key.
GSI_QPN = 1
GSI_QKEY = 0x80010000
#: Data counters count in units of this many bytes, whatever the link's width.
DATA_UNIT = 4

ATTRIBUTES = {"class_port_info": 0x0001, "port_counters": 0x0012, "port_counters_extended": 0x001D}

_GET = 0x01
_GET_RESPONSE = 0x81
_HEADER = struct.Struct(">BBBBHHQHHI")
_DATA_OFFSET = 64
_EXTENDED_WIDTH = 0x0200 | 0x0400  # with and without the unicast and multicast counters
_BUSY = 0x01
_REDIRECT = 0x02
_STATUS_CODE = 0x1C
_UNSUPPORTED = {0x04: "this class version", 0x08: "this method", 0x0C: "this attribute"}


class Field(NamedTuple):
    """A big-endian field, placed in bits from the start of the attribute."""

    offset: int
    width: int

    @property
    def maximum(self) -> int:
        return (1 << self.width) - 1


_CLASS_PORT_INFO = {
    "base_version": Field(0, 8),
    "class_version": Field(8, 8),
    "capability_mask": Field(16, 16),
    "capability_mask2": Field(32, 27),
    "response_time": Field(59, 5),
}

#: Counters go by the names of their sysfs files.
COUNTERS = {
    "port_counters": {
        "symbol_error": Field(32, 16),
        "link_error_recovery": Field(48, 8),
        "link_downed": Field(56, 8),
        "port_rcv_errors": Field(64, 16),
        "port_rcv_remote_physical_errors": Field(80, 16),
        "port_rcv_switch_relay_errors": Field(96, 16),
        "port_xmit_discards": Field(112, 16),
        "port_xmit_constraint_errors": Field(128, 8),
        "port_rcv_constraint_errors": Field(136, 8),
        "local_link_integrity_errors": Field(152, 4),
        "excessive_buffer_overrun_errors": Field(156, 4),
        "qp1_dropped": Field(160, 16),
        "VL15_dropped": Field(176, 16),
        "port_xmit_data": Field(192, 32),
        "port_rcv_data": Field(224, 32),
        "port_xmit_packets": Field(256, 32),
        "port_rcv_packets": Field(288, 32),
        "port_xmit_wait": Field(320, 32),
    },
    "port_counters_extended": {
        "port_xmit_data": Field(64, 64),
        "port_rcv_data": Field(128, 64),
        "port_xmit_packets": Field(192, 64),
        "port_rcv_packets": Field(256, 64),
        "unicast_xmit_packets": Field(320, 64),
        "unicast_rcv_packets": Field(384, 64),
        "multicast_xmit_packets": Field(448, 64),
        "multicast_rcv_packets": Field(512, 64),
    },
}


#: PortCountersExtended goes on with these, where the agent says so. Each is 64 bits wide.
WIDE_ERRORS = {
    name: Field(576 + 64 * index, 64)
    for index, name in enumerate(
        (
            "symbol_error",
            "link_error_recovery",
            "link_downed",
            "port_rcv_errors",
            "port_rcv_remote_physical_errors",
            "port_rcv_switch_relay_errors",
            "port_xmit_discards",
            "port_xmit_constraint_errors",
            "port_rcv_constraint_errors",
            "local_link_integrity_errors",
            "excessive_buffer_overrun_errors",
            "VL15_dropped",
            "port_xmit_wait",
            "qp1_dropped",
        )
    )
}


class Header(NamedTuple):
    base_version: int
    management_class: int
    class_version: int
    method: int
    status: int
    class_specific: int
    transaction: int
    attribute: int
    reserved: int
    modifier: int


class Refusal(NamedTuple):
    kind: str  # busy, unsupported or error
    reason: str


def header(mad: bytes) -> Header:
    return Header(*_HEADER.unpack_from(mad))


def encode_get(attribute: str, transaction: int, port_select: int) -> bytes:
    mad = bytearray(MAD_BYTES)
    _HEADER.pack_into(mad, 0, 1, PERFORMANCE_CLASS, CLASS_VERSION, _GET, 0, 0, transaction, ATTRIBUTES[attribute], 0, 0)
    if attribute in COUNTERS:
        mad[_DATA_OFFSET + 1] = port_select
    return bytes(mad)


def same_transaction(request: bytes, mad: bytes) -> bool:
    """Only the lower half of the ID counts, because the kernel's MAD layer writes its own upper half."""
    return len(mad) >= _HEADER.size and (header(mad).transaction ^ header(request).transaction) & 0xFFFFFFFF == 0


def answers(request: bytes, mad: bytes) -> bool:
    """Whether `mad` says, in its header, that it is the answer to `request`."""
    if len(mad) != MAD_BYTES or not same_transaction(request, mad):
        return False
    answer = header(mad)
    expected = (PERFORMANCE_CLASS, _GET_RESPONSE, header(request).attribute)
    return (answer.management_class, answer.method, answer.attribute) == expected


def has_zeroed_header(mad: bytes) -> bool:
    """rxe, from Linux 7.2, sends the right data under such a header, so nothing in it says what it answers."""
    return len(mad) == MAD_BYTES and not any(mad[: _HEADER.size])


def refusal(mad: bytes) -> Refusal | None:
    """Why the answer carries no data, or None where it does."""
    status = header(mad).status
    return refusal_for(status) if status else None


def refusal_for(status: int) -> Refusal:
    code = status & _STATUS_CODE
    suffix = f" (MAD status 0x{status:04x})"
    if status & _BUSY:
        return Refusal("busy", "the agent is busy" + suffix)
    if status & _REDIRECT:
        return Refusal("error", "the agent redirects to another queue pair, which is not followed" + suffix)
    if code in _UNSUPPORTED:
        return Refusal("unsupported", f"the port does not support {_UNSUPPORTED[code]}" + suffix)
    if code == _STATUS_CODE:
        return Refusal("error", "the agent rejected a value in the request: check the port number" + suffix)
    return Refusal("error", "the agent refused the request" + suffix)


def decode(attribute: str, mad: bytes) -> dict[str, int]:
    data = int.from_bytes(mad[_DATA_OFFSET:MAD_BYTES], "big")
    bits = (MAD_BYTES - _DATA_OFFSET) * 8
    layout = COUNTERS.get(attribute, _CLASS_PORT_INFO)
    fields = {name: (data >> (bits - field.offset - field.width)) & field.maximum for name, field in layout.items()}
    if attribute not in COUNTERS:
        fields["extended_width"] = int(bool(fields["capability_mask"] & _EXTENDED_WIDTH))
    return fields


def saturated(attribute: str, fields: dict[str, int]) -> list[str]:
    """The counters that have stuck at all ones, and so give only a lower bound."""
    return [name for name, field in COUNTERS.get(attribute, {}).items() if fields.get(name) == field.maximum]
