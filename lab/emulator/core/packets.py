"""Encode and decode RoCEv2 packets as whole IP datagrams, because the ICRC covers the IP header."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Iterable
from zlib import crc32

from .opcodes import ACK_UNLIMITED, ACKNOWLEDGE, CNP, OPCODES, Opcode

ROCE_PORT = 4791
MULTICAST_QPN = 0xFFFFFF
PSN_MASK = 0xFFFFFF
ACK_REQUEST = 0x80000000
#: Added to an opcode, it asks for an event at the receiver.
SOLICITED = 0x100
IPV4_MAPPED = bytes(10) + b"\xff\xff"
#: IPv6, UDP, base header, the largest extension that comes with a payload, and the ICRC.
LARGEST_OVERHEAD = 40 + 8 + 12 + 20 + 4

DETH = struct.Struct(">II")  # Q_Key, source QPN
RETH = struct.Struct(">QII")  # address, R_Key, length
ATOMIC_ETH = struct.Struct(">QIQQ")  # address, R_Key, swap or add, compare
WORD = struct.Struct(">I")

_UDP_AND_BTH = struct.Struct(">4xH2xBBHI")
_ICRC = struct.Struct("<I")
_UDP = 17
_BECN = 0x40
_SOLICITED_FLAG = 0x80
# The ICRC starts with eight bytes of ones, and takes as ones every field that a router may change.
_SEED = crc32(b"\xff" * 8)
_VARIANT_UDP_AND_BTH = "000000000000ffff" + "00000000ff"
_VARIANT_FIELDS = {
    20: int("00ff0000" + "00000000" + "ff00ffff" + "00" * 8 + _VARIANT_UDP_AND_BTH, 16),
    40: int("0fffffff" + "000000ff" + "00" * 32 + _VARIANT_UDP_AND_BTH, 16),
}
#: The bytes before the PSN, by a datagram's first.
_HEADER_BYTES = {0x45: 20 + _UDP_AND_BTH.size, **dict.fromkeys(range(0x60, 0x70), 40 + _UDP_AND_BTH.size)}
# What CRC-32 gives for any data that is followed by its own CRC.
_RESIDUE = 0x2144DF1C
_PADDING = (b"", b"\0\0\0", b"\0\0", b"\0")
_CACHED_HEADERS = 64
_pack_word, _unpack_word, _pack_icrc = WORD.pack, WORD.unpack_from, _ICRC.pack
_ACK = struct.Struct(">II")  # PSN, and the ACK extended header


def _invariant_crc(datagram: bytes, ip_bytes: int) -> int:
    end = ip_bytes + 13
    masked = int.from_bytes(datagram[:end], "big") | _VARIANT_FIELDS[ip_bytes]
    return crc32(datagram[end:], crc32(masked.to_bytes(end, "big"), _SEED))


def psn_distance(psn: int, reference: int) -> int:
    """How far `psn` is ahead of `reference` on the 24-bit circle; negative when it is behind."""
    return ((psn - reference + 0x800000) & PSN_MASK) - 0x800000


def packet_count(length: int, mtu: int) -> int:
    return -(-length // mtu) or 1


def ip_address(gid: bytes) -> bytes:
    return gid[12:] if gid.startswith(IPV4_MAPPED) else gid


def gid_of(address: bytes) -> bytes:
    return IPV4_MAPPED + address if len(address) == 4 else address


def is_multicast(address: bytes) -> bool:
    return address[0] >> 4 == 0xE if len(address) == 4 else address[0] == 0xFF


def datagram_source_port(qpn: int) -> int:
    """The UDP source port of a UD queue pair: the kernel's multiplicative hash of its number."""
    return 0xC000 + ((qpn * 0x61C88647 & 0xFFFFFFFF) >> 18)


def labelled_source_port(flow_label: int) -> int:
    """The 20 bits of a flow label, folded into the 14 that a source port has free."""
    return 0xC000 | (flow_label ^ flow_label >> 14 & 0x3F) & 0x3FFF


def connected_source_port(qpn: int, remote_qpn: int) -> int:
    """The UDP source port of a connection with no flow label. Both ends make the same label of their numbers."""
    label = qpn * remote_qpn
    label ^= label >> 20
    return labelled_source_port(label ^ label >> 40)


class Packet:
    """A datagram whose lengths, opcode and ICRC are right. Its extension headers start at `extension`."""

    __slots__ = (
        "ack_request",
        "datagram",
        "destination",
        "extension",
        "opcode",
        "payload",
        "pkey",
        "psn",
        "qpn",
        "source",
    )

    ack_request: int
    datagram: bytes
    destination: bytes
    extension: int
    opcode: Opcode
    payload: bytes
    pkey: int
    psn: int
    qpn: int
    source: bytes

    @property
    def traffic_class(self) -> int:
        first, second = self.datagram[:2]
        return second if len(self.source) == 4 else (first << 4 | second >> 4) & 0xFF

    @property
    def is_solicited(self) -> bool:
        return bool(self.datagram[self.extension - 11] & _SOLICITED_FLAG)

    @property
    def network_header(self) -> bytes:
        """The 40 bytes that open a UD receive buffer."""
        return bytes(20) + self.datagram[:20] if len(self.source) == 4 else self.datagram[:40]

    @property
    def immediate(self) -> int | None:
        if not self.opcode.immediate:
            return None
        end = self.extension + self.opcode.extension
        return int.from_bytes(self.datagram[end - 4 : end], "big")

    @property
    def qkey_and_source_qpn(self) -> tuple[int, int]:
        qkey, qpn = DETH.unpack_from(self.datagram, self.extension)
        return qkey, qpn & PSN_MASK


@lru_cache(maxsize=_CACHED_HEADERS)
def _read_header(header: bytes) -> tuple[Opcode, int, int, bytes, bytes, int, slice, int] | None:
    """Opcode, P_Key, QPN, source and destination; the datagram's size, its payload's place, and the ICRC so far."""
    ip_bytes = len(header) - _UDP_AND_BTH.size
    if ip_bytes < 20 or len(header) != _HEADER_BYTES[header[0]]:
        return None
    udp_length, code, flags, pkey, qpn = _UDP_AND_BTH.unpack_from(header, ip_bytes)
    opcode = OPCODES.get(code)
    if opcode is None or flags & 0x0F:
        return None
    size = ip_bytes + udp_length
    payload = slice(ip_bytes + 20 + opcode.extension, size - 4 - (flags >> 4 & 3))
    if payload.stop < payload.start:
        return None
    source, destination = (header[12:16], header[16:20]) if ip_bytes == 20 else (header[8:24], header[24:40])
    return opcode, pkey, qpn & PSN_MASK, source, destination, size, payload, _invariant_crc(header, ip_bytes)


def decode_runs(datagrams: Iterable[bytes]) -> list[list[Packet]]:
    """The packets in IP datagrams, less those that the kernel would drop on sight.

    They come in runs that share a header, which is all that lies before the PSN, and so is read once for each run.
    """
    runs: list[list[Packet]] = []
    header, fields = b"", None
    for datagram in datagrams:
        if fields is None or not datagram.startswith(header):
            header = datagram[: _HEADER_BYTES.get(datagram[0], 0)] if datagram else b""
            fields = _read_header(header)
            if fields is None:
                continue
            opcode, pkey, qpn, source, destination, size, payload, crc = fields
            psn_at = len(header)
            runs.append([])
        if len(datagram) == size and crc32(datagram[psn_at:], crc) == _RESIDUE:
            (word,) = _unpack_word(datagram, psn_at)
            packet = Packet()
            packet.opcode, packet.pkey, packet.qpn = opcode, pkey, qpn
            packet.source, packet.destination = source, destination
            packet.psn, packet.ack_request = word & PSN_MASK, word & ACK_REQUEST
            packet.datagram, packet.extension, packet.payload = datagram, psn_at + 4, datagram[payload]
            runs[-1].append(packet)
    return runs


def decode(datagram: bytes) -> Packet | None:
    """The packet in an IP datagram, or None for one that the kernel would drop on sight."""
    runs = decode_runs((datagram,))
    return runs[0][0] if runs and runs[0] else None


class Route:
    """Encodes the packets from one queue pair to another. Addresses are 4 or 16 bytes."""

    def __init__(
        self, source: bytes, destination: bytes, qpn: int, source_port: int, traffic_class: int = 0, hop_limit: int = 64
    ) -> None:
        self.source = source
        self.destination = destination
        self._qpn = qpn
        self._source_port = source_port
        self._traffic_class = traffic_class
        self._hop_limit = hop_limit
        self._headers: dict[int, tuple[bytes, int]] = {}

    def encode(self, code: int, psn: int, body: bytes) -> bytes:
        """`code` may carry SOLICITED, and `psn` ACK_REQUEST. `body` is the extension headers and the payload."""
        size = len(body)
        header, crc = self._headers.get(size << 9 | code) or self._header(code, size)
        rest = _pack_word(psn) + body + _PADDING[size & 3]
        return header + rest + _pack_icrc(crc32(rest, crc))

    def acknowledgements(self, psn: int, messages: int, count: int) -> list[bytes]:
        """The ACKs of `count` messages of one packet each. The first is at `psn`, and is message number `messages`."""
        header, crc = self._headers.get(4 << 9 | ACKNOWLEDGE) or self._header(ACKNOWLEDGE, 4)
        pack, syndrome = _ACK.pack, ACK_UNLIMITED << 24
        rests = [pack(psn + step & PSN_MASK, syndrome | messages + step & PSN_MASK) for step in range(count)]
        return [header + rest + _pack_icrc(crc32(rest, crc)) for rest in rests]

    def _header(self, code: int, body_bytes: int) -> tuple[bytes, int]:
        """Everything before the PSN, and the ICRC so far. Packets of one opcode and size share both."""
        pad = -body_bytes & 3
        udp_length = 8 + 12 + body_bytes + pad + 4
        ip = self._ipv4_header(udp_length) if len(self.source) == 4 else self._ipv6_header(udp_length)
        qpn_word = (_BECN if code == CNP else 0) << 24 | self._qpn
        flags = (_SOLICITED_FLAG if code & SOLICITED else 0) | pad << 4
        header = ip + struct.pack(
            ">HHHHBBHI", self._source_port, ROCE_PORT, udp_length, 0, code & 0xFF, flags, 0xFFFF, qpn_word
        )
        if len(self._headers) >= _CACHED_HEADERS:
            self._headers.clear()
        entry = self._headers[body_bytes << 9 | code] = (header, _invariant_crc(header, len(ip)))
        return entry

    def _ipv4_header(self, udp_length: int) -> bytes:
        # A datagram that may not be fragmented can repeat its ID. Zero would invite the kernel to choose another.
        identification, dont_fragment = self._source_port, 0x4000
        words = [0x4500 | self._traffic_class, 20 + udp_length, identification, dont_fragment]
        words += [self._hop_limit << 8 | _UDP, 0, *struct.unpack(">4H", self.source + self.destination)]
        words[5] = -sum(words) % 0xFFFF
        return struct.pack(">10H", *words)

    def _ipv6_header(self, udp_length: int) -> bytes:
        fields = struct.pack(">IHBB", 6 << 28 | self._traffic_class << 20, udp_length, _UDP, self._hop_limit)
        return fields + self.source + self.destination
