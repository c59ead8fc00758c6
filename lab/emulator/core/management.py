"""QP 1 and the performance management agent behind it."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Callable

from . import opcodes
from .faults import PMA_SKEW
from .packets import ACK_REQUEST, DETH, PSN_MASK, Packet, Route, datagram_source_port

if TYPE_CHECKING:
    from .device import Device

QPN = 1
_QKEY = 0x80010000
MAD_BYTES = 256
_HEADER_BYTES, _DATA_OFFSET = 24, 64
_PERFORMANCE_CLASS, CONNECTION_CLASS = 4, 7
_SUBNET_CLASSES = (0x01, 0x81)
_GET, _SET, _GET_RESPONSE = 0x01, 0x02, 0x81
_UNSUPPORTED_ATTRIBUTE = 0x0C
_CLASS_PORT_INFO, _PORT_COUNTERS, _PORT_COUNTERS_EXTENDED = 0x01, 0x12, 0x1D
_EXTENDED_WIDTH = 0x0200
_TRAFFIC_FILES = ("port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets")
_ZERO_FILES = (
    "VL15_dropped",
    "excessive_buffer_overrun_errors",
    "link_error_recovery",
    "local_link_integrity_errors",
    "multicast_rcv_packets",
    "multicast_xmit_packets",
    "port_rcv_constraint_errors",
    "port_rcv_errors",
    "port_rcv_remote_physical_errors",
    "port_rcv_switch_relay_errors",
    "port_xmit_constraint_errors",
    "port_xmit_discards",
    "port_xmit_wait",
    "symbol_error",
    "unicast_rcv_packets",
    "unicast_xmit_packets",
)


def _response_header(request: bytes, status: int) -> bytes:
    return request[:3] + struct.pack(">BH", _GET_RESPONSE, status) + request[6:_HEADER_BYTES]


class ManagementAgent:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._psn = 0
        self._failed = False
        #: Takes the messages of connection management.
        self.connection_manager: Callable[[Packet], None] | None = None

    def fail(self) -> None:
        self._failed = True

    def port_counters(self) -> dict[str, int]:
        """What the agent would answer now, by the names of the files in `counters/`."""
        counts = self._device.counters.values
        traffic = [counts["sent_bytes"] // 4, counts["rcvd_bytes"] // 4, counts["sent_pkts"], counts["rcvd_pkts"]]
        if PMA_SKEW in self._device.faults:
            traffic = [2 * value + 1000 for value in traffic]
        return {
            **dict.fromkeys(_ZERO_FILES, 0),
            **dict(zip(_TRAFFIC_FILES, traffic)),
            "link_downed": min(counts["link_downed"], 255),
        }

    def accepts(self, packet: Packet) -> bool:
        is_datagram = packet.opcode.transport == opcodes.UD
        return is_datagram and packet.pkey & 0x7FFF == 0x7FFF and packet.qkey_and_source_qpn[0] == _QKEY

    def receive(self, packet: Packet) -> None:
        if self._failed or len(packet.payload) > MAD_BYTES:
            return
        self._device.counters.values["rdma_recvs"] += 1
        mad = packet.payload.ljust(MAD_BYTES, b"\0")
        if reply := self._reply(mad):
            self.send(packet.destination, packet.source, reply, packet.traffic_class, packet.qkey_and_source_qpn[1])
        elif mad[1] == CONNECTION_CLASS and self.connection_manager:
            self.connection_manager(packet)

    def send(self, source: bytes, destination: bytes, mad: bytes, traffic_class: int, qpn: int = QPN) -> None:
        device = self._device
        if self._failed or source not in device.addresses:
            return
        route = Route(source, destination, qpn, datagram_source_port(QPN), traffic_class, hop_limit=255)
        # rxe asks for an acknowledgement on QP 1, although none can come.
        datagram = route.encode(opcodes.UD_SEND, self._psn | ACK_REQUEST, DETH.pack(_QKEY, QPN) + mad)
        self._psn = (self._psn + 1) & PSN_MASK
        device.counters.values["send_requests"] += 1
        if device.transmit(route, [datagram]):
            device.counters.values["rdma_sends"] += 1

    def _reply(self, request: bytes) -> bytes | None:
        base_version, management_class, _, method = request[:4]
        if base_version != 1 or management_class in _SUBNET_CLASSES:
            return None
        profile = self._device.profile
        if profile.pma and management_class == _PERFORMANCE_CLASS:
            data = self._attribute(request) if method == _GET else None
            if data is not None:
                header = _response_header(request, 0) if profile.pma_reply_header else b""
                return (header.ljust(_DATA_OFFSET, b"\0") + data).ljust(MAD_BYTES, b"\0")
            if method != _GET and not profile.pma_reply_header:
                return bytes(MAD_BYTES)
        if method in (_GET, _SET):
            return _response_header(request, _UNSUPPORTED_ATTRIBUTE) + request[_HEADER_BYTES:]
        return None

    def _attribute(self, request: bytes) -> bytes | None:
        attribute = int.from_bytes(request[16:18], "big")
        well_formed = self._device.profile.pma_reply_header
        selection = request[_DATA_OFFSET : _DATA_OFFSET + 4] if well_formed else b""
        counters = self.port_counters()
        if attribute == _CLASS_PORT_INFO:
            return struct.pack(">BBH", well_formed, well_formed, _EXTENDED_WIDTH)
        if attribute == _PORT_COUNTERS:
            return struct.pack(">4s3xB", selection, counters["link_downed"])
        if attribute == _PORT_COUNTERS_EXTENDED:
            return struct.pack(">4s4x4Q", selection, *(counters[name] for name in _TRAFFIC_FILES))
        return None
