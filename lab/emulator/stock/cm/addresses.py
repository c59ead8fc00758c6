"""IP addresses and ports, as rdma_cm uses them. Its ports are apart from those of TCP and UDP."""

from __future__ import annotations

import errno
import random
import socket
import struct
from typing import Any, NamedTuple

from ...errors import error

_FAMILIES = {4: socket.AF_INET, 16: socket.AF_INET6}
_IPV4, _IPV6 = struct.Struct("=H2s4s"), struct.Struct("=H2s4x16sI")
#: The start of a request's private data: IP version, source port, source and destination.
_ORIGIN = struct.Struct(">xBH16s16s")
ORIGIN_BYTES = _ORIGIN.size
_CLAIMS = b"rdmacheck-cm/"
_EPHEMERAL = range(32768, 61000)


class Endpoint(NamedTuple):
    #: 4 or 16 bytes, or none for no address at all.
    address: bytes = b""
    port: int = 0
    interface: int = 0

    @classmethod
    def parse(cls, sockaddr: bytes) -> Endpoint:
        family, port, address = _IPV4.unpack_from(sockaddr)
        if family == socket.AF_INET:
            return cls(address, int.from_bytes(port, "big"))
        if family == socket.AF_INET6:
            address, interface = _IPV6.unpack_from(sockaddr)[2:]
            return cls(address, int.from_bytes(port, "big"), interface)
        if family == socket.AF_UNSPEC:
            return cls()
        raise error(errno.EINVAL)

    def pack(self) -> bytes:
        port = self.port.to_bytes(2, "big")
        if len(self.address) == 16:
            return _IPV6.pack(socket.AF_INET6, port, self.address, self.interface)
        return _IPV4.pack(socket.AF_INET, port, self.address) if self.address else b""

    @property
    def is_any(self) -> bool:
        return not any(self.address)

    @property
    def is_loopback(self) -> bool:
        return self.address[0] == 127 if len(self.address) == 4 else self.address == bytes(15) + b"\1"

    def socket(self) -> socket.socket:
        return socket.socket(_FAMILIES[len(self.address)], socket.SOCK_DGRAM)

    def for_socket(self) -> tuple[Any, ...]:
        """With no port."""
        host = socket.inet_ntop(_FAMILIES[len(self.address)], self.address)
        return (host, 0) if len(self.address) == 4 else (host, 0, 0, self.interface)


def require_local(endpoint: Endpoint) -> None:
    with endpoint.socket() as sock:
        sock.bind(endpoint.for_socket())


def source_towards(destination: Endpoint, bound: Endpoint) -> bytes:
    """By the node's routes. Raises OSError if there is none. Nothing is sent."""
    with destination.socket() as sock:
        if not bound.is_any:
            sock.bind(bound.for_socket())
        sock.connect(destination.for_socket())
        return socket.inet_pton(sock.family, sock.getsockname()[0].partition("%")[0])


def join_group(group: Endpoint, interface: int) -> socket.socket:
    """The node is a member until the socket is closed."""
    sock, index = group.socket(), struct.pack("i", interface)
    if len(group.address) == 4:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group.address + bytes(4) + index)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group.address + index)
    return sock


def pack_origin(source: Endpoint, destination: Endpoint) -> bytes:
    version = 4 if len(source.address) == 4 else 6
    return _ORIGIN.pack(version << 4, source.port, *(each.address.rjust(16, b"\0") for each in (source, destination)))


def origin_port(private: bytes) -> int:
    return int(_ORIGIN.unpack_from(private)[1])


def ephemeral_port() -> int:
    return random.choice(_EPHEMERAL)


def claim(key: bytes) -> socket.socket:
    """Keep a service's key from all of the node's programs until the socket is closed, as it is if we die."""
    sock, name = socket.socket(socket.AF_UNIX), _CLAIMS + key
    try:
        sock.bind(b"\0" + name)
        with open("/proc/net/unix", "rb") as listing:
            names = {each.rstrip().partition(b" @")[2] for each in listing}
        others = [each for each in names - {name} if each.startswith(_CLAIMS)]
        if any(name.startswith(other) or other.startswith(name) for other in others):
            raise error(errno.EADDRINUSE)
    except OSError:
        sock.close()
        raise
    return sock
