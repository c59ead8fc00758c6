"""Decode the subnet management attributes that a sweep reads, with no I/O. PortInfo's M_Key is never decoded."""

from __future__ import annotations

import struct
from typing import NamedTuple

NODE_DESCRIPTION, NODE_INFO, PORT_INFO = 0x10, 0x11, 0x15
SWITCH = "switch"

_DATA = slice(64, 128)
_NODE_INFO = struct.Struct(">66xBB8x8s8s2xH4xB")
_PORT_INFO = struct.Struct(">80xH2xI4xB2xBBxBB20xB3xHB")
_KINDS = {1: "adapter", 2: SWITCH, 3: "router"}
_DOWN = 1
_STATES = {_DOWN: "DOWN", 2: "INIT", 3: "ARMED", 4: "ACTIVE", 5: "ACTIVE"}
_WIDTHS = {1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
_SPEEDS = {1: "SDR", 2: "DDR", 4: "QDR"}
_EXTENDED_SPEEDS = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}
_HAS_EXTENDED_SPEEDS, _HAS_SECOND_MASK, _HAS_SECOND_EXTENSION = 1 << 14, 1 << 15, 1 << 11
_SECOND_EXTENSION_BITS = 0x60


class NodeInfo(NamedTuple):
    kind: str
    port_count: int
    guid: str
    port_guid: str
    device_id: int
    #: The port by which the Get came in.
    port: int


class PortInfo:
    """A switch keeps its LID and its capabilities in port 0 alone."""

    def __init__(self, answer: bytes) -> None:
        lid, mask, entered_by, width, state, lmc, speed, second, mask2, extended = _PORT_INFO.unpack_from(answer)
        self.lid: int = lid
        self.entered_by: int = entered_by
        self.lmc: int = lmc & 0x07
        self.is_up: bool = state & 0x0F > _DOWN
        self.state, self.width = _STATES.get(state & 0x0F), _WIDTHS.get(width)
        self._mask, self._mask2 = mask, mask2 if mask & _HAS_SECOND_MASK else 0
        self._speed, self._extended, self._second_extension = speed >> 4, extended >> 4, second & _SECOND_EXTENSION_BITS

    def speed(self, capable: PortInfo) -> str | None:
        """`capable` is the port that says which of the three fields are valid. FDR10 reads as QDR."""
        if self._second_extension and capable._mask2 & _HAS_SECOND_EXTENSION:
            return "XDR"
        if self._extended and capable._mask & _HAS_EXTENDED_SPEEDS:
            return _EXTENDED_SPEEDS.get(self._extended)
        return _SPEEDS.get(self._speed)


def node_info(answer: bytes) -> NodeInfo:
    kind, port_count, guid, port_guid, device_id, port = _NODE_INFO.unpack_from(answer)
    return NodeInfo(_KINDS.get(kind, "adapter"), port_count, guid.hex(), port_guid.hex(), device_id, port)


def description(answer: bytes) -> str:
    return answer[_DATA].partition(b"\0")[0].decode(errors="replace").strip()
