"""The card's place in the network: in the cable of the guest's network card, whose MAC address it shares.

It keeps the RoCE packets for its own addresses and passes every other frame on. So the bridge has one port for both,
where the lab's faults and captures work as they do for any node.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import socket
import struct
from typing import Iterator, Sequence

from ..core.device import Device
from ..core.packets import ROCE_PORT

_ETHERNET_HEADER = 14
_ETHERTYPES = {4: b"\x08\x00", 16: b"\x86\xdd"}
_IPV4 = struct.Struct(">BxH2xHxB6x4s2xH")  # version and size, length, fragment, protocol, destination, UDP port
_IPV6 = struct.Struct(">4xHB17x16s2xH")  # length after the header, protocol, destination, UDP port
_IPV4_WITHOUT_OPTIONS, _IS_FRAGMENT, _IPV6_HEADER = 0x45, 0x3FFF, 40
_LARGEST_FRAME = 1 << 16
_FRAMES_PER_TURN = 256
_UNLIMITED = 1 << 16
_TUNSETIFF, _TAP_WITHOUT_PACKET_INFO = 0x400454CA, 0x1002


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_PACKET_INFO))
    return tap


def _roce_datagram(frame: bytes, addresses: frozenset[bytes]) -> bytes | None:
    ethertype, size = frame[12:_ETHERNET_HEADER], len(frame) - _ETHERNET_HEADER
    if ethertype == _ETHERTYPES[4] and size >= _IPV4.size:
        first, length, fragment, protocol, destination, port = _IPV4.unpack_from(frame, _ETHERNET_HEADER)
        if first != _IPV4_WITHOUT_OPTIONS or fragment & _IS_FRAGMENT:
            return None
    elif ethertype == _ETHERTYPES[16] and size >= _IPV6.size:
        length, protocol, destination, port = _IPV6.unpack_from(frame, _ETHERNET_HEADER)
        length += _IPV6_HEADER
    else:
        return None
    if (protocol, port) != (socket.IPPROTO_UDP, ROCE_PORT) or destination not in addresses:
        return None
    return frame[_ETHERNET_HEADER : _ETHERNET_HEADER + length]


def _frames(descriptor: int) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        for _ in range(_FRAMES_PER_TURN):
            yield os.read(descriptor, _LARGEST_FRAME)


def _put(descriptor: int, frame: bytes) -> None:
    """A frame that the other end has no room for is lost, as on a wire."""
    with contextlib.suppress(OSError):
        os.write(descriptor, frame)


class Cable:
    """`bridge` and `guest` are descriptors that give and take one frame at a time."""

    def __init__(self, bridge: int, guest: int, mac: bytes) -> None:
        self.bridge, self.guest, self.mac = bridge, guest, mac
        #: The MAC address of the next hop to each IP address, as the driver resolved it.
        self.next_hops: dict[bytes, bytes] = {}
        os.set_blocking(bridge, False)
        os.set_blocking(guest, False)

    def carry_from_bridge(self, device: Device) -> None:
        for frame in _frames(self.bridge):
            datagram = _roce_datagram(frame, device.addresses)
            if datagram is None:
                _put(self.guest, frame)
            else:
                device.receive(datagram)

    def carry_from_guest(self) -> None:
        for frame in _frames(self.guest):
            _put(self.bridge, frame)

    # The core's `Link`

    def room(self, destination: bytes, size: int) -> int:
        """Nothing is paced: a peer's tap holds many windows."""
        return _UNLIMITED

    def send(self, destination: bytes, datagrams: Sequence[bytes]) -> tuple[int, int]:
        if destination not in self.next_hops:
            return 0, errno.EHOSTUNREACH
        header = self.next_hops[destination] + self.mac + _ETHERTYPES[len(destination)]
        for datagram in datagrams:
            _put(self.bridge, header + datagram)
        return len(datagrams), 0

    def greet(self, destination: bytes) -> None:
        return

    def join(self, group: bytes) -> None:
        return

    def leave(self, group: bytes) -> None:
        return
