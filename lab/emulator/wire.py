"""The device's link: raw IP sockets on one netdev.

Packets pass the node's IP stack both ways, so its firewall and multicast memberships apply as they do to rxe. A UDP
socket would hide the IPv4 ID that the ICRC covers, so UDP sockets only hold the port, and raw ones do the work.
"""

from __future__ import annotations

import array
import contextlib
import errno
import socket
import struct
from functools import lru_cache
from typing import Any, Callable, Sequence

from .burst import Bursts
from .core.pacing import MESSAGE, PACING_PORT, Pacer
from .core.packets import ROCE_PORT
from .errors import EmulatorError

_SO_ATTACH_FILTER, _SO_SNDBUFFORCE, _SO_RCVBUFFORCE = 26, 32, 33
_UDP_NO_CHECK6_RX = 102
_IPV6_FLOWINFO = 11
_LARGEST_DATAGRAM = 9216
_ANCILLARY_BYTES = 128
_FAMILIES = {4: socket.AF_INET, 16: socket.AF_INET6}
#: More than the receive buffer can hold, so that a flood cannot keep the daemon from its other work.
_WHOLE_BUFFER = 16384
#: Packets that the core is given at once. More would keep the peer waiting for their ACKs.
_BATCH = 64

Deliver = Callable[["list[bytes]"], None]

# Classic BPF, as (code, jump if true, jump if false, constant). A raw IPv6 socket sees no IP header.
_DROP = (0x06, 0, 0, 0)
_KEEP_ROCE = ((0x15, 0, 1, ROCE_PORT), (0x06, 0, 0, 0xFFFF), _DROP)
_PORT_FILTERS = {4: ((0xB1, 0, 0, 0), (0x48, 0, 0, 2), *_KEEP_ROCE), 16: ((0x28, 0, 0, 2), *_KEEP_ROCE)}


def _attach_filter(sock: socket.socket, program: Sequence[tuple[int, int, int, int]]) -> None:
    code = array.array("B", b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), code.buffer_info()[0]))


def _enlarge(sock: socket.socket, forced: int, capped: int, size: int) -> None:
    """Without privilege over the host, a buffer stops at net.core.rmem_max or wmem_max."""
    try:
        sock.setsockopt(socket.SOL_SOCKET, forced, size)
    except PermissionError:
        sock.setsockopt(socket.SOL_SOCKET, capped, size)


def _has_ipv6() -> bool:
    try:
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).close()
    except OSError:
        return False
    return True


def _read_ipv6(sock: socket.socket) -> bytes:
    """Read a packet, and put back the IPv6 header that the kernel has taken off."""
    data, ancillary, _, sender = sock.recvmsg(_LARGEST_DATAGRAM, _ANCILLARY_BYTES)
    fields = {kind: value for _, kind, value in ancillary}
    flow = int.from_bytes(fields.get(_IPV6_FLOWINFO, b""), "big")
    (hop_limit,) = struct.unpack("i", fields[socket.IPV6_HOPLIMIT])
    header = struct.pack(">IHBB", 6 << 28 | flow, len(data), socket.IPPROTO_UDP, hop_limit)
    return header + _packed(sender[0]) + fields[socket.IPV6_PKTINFO][:16] + data


@lru_cache(maxsize=1024)
def _endpoint(address: bytes, port: int, netdev_index: int) -> tuple[Any, ...]:
    host = socket.inet_ntop(_FAMILIES[len(address)], address)
    return (host, port) if len(address) == 4 else (host, port, 0, netdev_index)


@lru_cache(maxsize=1024)
def _packed(host: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6, host.partition("%")[0]) if ":" in host else socket.inet_aton(host)


class Wire:
    """Sockets are kept by the length of their addresses: 4 or 16."""

    def __init__(self, netdev: str, index: int, loop_multicast: bool, receive_buffer: int) -> None:
        self._netdev, self._index = netdev, index
        self._memberships: dict[bytes, socket.socket] = {}
        sizes = (4, 16) if _has_ipv6() else (4,)
        try:
            self._holders = [self._port_holder(size) for size in sizes]
            self._receivers = {size: self._receiver(size, receive_buffer) for size in sizes}
            self._senders = {size: self._sender(size, loop_multicast) for size in sizes}
            self._pacing = {size: self._udp_socket(size, PACING_PORT) for size in sizes}
        except PermissionError as error:
            raise EmulatorError("raw sockets need CAP_NET_RAW: run the emulator as root") from error
        self._bursts = {size: Bursts(sender, index) for size, sender in self._senders.items()}
        self.pacer = Pacer(self._receivers[4].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF))

    def _socket(self, size: int, kind: int, protocol: int = 0) -> socket.socket:
        sock = socket.socket(_FAMILIES[size], kind, protocol)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self._netdev.encode())
        sock.setblocking(False)
        return sock

    def _udp_socket(self, size: int, port: int) -> socket.socket:
        sock = self._socket(size, socket.SOCK_DGRAM)
        if size == 16:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        try:
            sock.bind(("", port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            holder = "the kernel's rdma_rxe module (unload it) or " if port == ROCE_PORT else ""
            raise EmulatorError(f"UDP port {port} is held by {holder}another process") from error
        return sock

    def _port_holder(self, size: int) -> socket.socket:
        """Keeps others off the port, and the kernel from answering that it is closed."""
        sock = self._udp_socket(size, ROCE_PORT)
        _attach_filter(sock, [_DROP])
        if size == 16:
            sock.setsockopt(socket.IPPROTO_UDP, _UDP_NO_CHECK6_RX, 1)
        return sock

    def _receiver(self, size: int, buffer_bytes: int) -> socket.socket:
        sock = self._socket(size, socket.SOCK_RAW, socket.IPPROTO_UDP)
        _attach_filter(sock, _PORT_FILTERS[size])
        _enlarge(sock, _SO_RCVBUFFORCE, socket.SO_RCVBUF, buffer_bytes)
        if size == 16:
            for option in (socket.IPV6_RECVPKTINFO, socket.IPV6_RECVHOPLIMIT, _IPV6_FLOWINFO):
                sock.setsockopt(socket.IPPROTO_IPV6, option, 1)
        return sock

    def _sender(self, size: int, loop_multicast: bool) -> socket.socket:
        sock = self._socket(size, socket.SOCK_RAW, socket.IPPROTO_RAW)
        # A full transmit queue is worth a short wait.
        sock.setblocking(True)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0))
        _enlarge(sock, _SO_SNDBUFFORCE, socket.SO_SNDBUF, 1 << 20)
        if size == 4:
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, loop_multicast)
        else:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, loop_multicast)
        return sock

    # The core's `Link`

    def room(self, destination: bytes, size: int) -> int:
        return self.pacer.room(destination, size)

    def greet(self, destination: bytes) -> None:
        self.pacer.greet(destination)
        self.send_questions()

    def send(self, destination: bytes, datagrams: Sequence[bytes]) -> tuple[int, int]:
        if len(destination) not in self._senders:
            return 0, errno.ENETUNREACH
        bursts, largest = self._bursts[len(destination)], max(map(len, datagrams), default=0)
        send = bursts.send if bursts.suits(len(datagrams), largest) else self._send_each
        taken, error = send(destination, datagrams)
        if datagrams and not error:
            self.pacer.charge(destination, len(datagrams), largest)
            self.send_questions()
        return taken, error

    def _send_each(self, destination: bytes, datagrams: Sequence[bytes]) -> tuple[int, int]:
        send, endpoint = self._senders[len(destination)].sendto, _endpoint(destination, 0, self._index)
        for taken, datagram in enumerate(datagrams):
            try:
                send(datagram, endpoint)
            except BlockingIOError:
                break  # The queue is stuck, and what it would not take is as good as lost on the way.
            except OSError as error:
                return taken, error.errno or errno.EIO
        return len(datagrams), 0

    def join(self, group: bytes) -> None:
        # One socket a group, because a socket may join only a few.
        sock = socket.socket(_FAMILIES[len(group)], socket.SOCK_DGRAM)
        index = struct.pack("i", self._index)
        if len(group) == 4:
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + bytes(4) + index)
        else:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group + index)
        self._memberships[group] = sock

    def leave(self, group: bytes) -> None:
        self._memberships.pop(group).close()

    # The daemon's side

    @property
    def data_sockets(self) -> list[socket.socket]:
        return list(self._receivers.values())

    @property
    def pacing_sockets(self) -> list[socket.socket]:
        return list(self._pacing.values())

    def read(self, sock: socket.socket, deliver: Deliver, limit: int) -> None:
        for _ in range(limit // _BATCH):
            datagrams = self._read_batch(sock)
            deliver(datagrams)
            if len(datagrams) < _BATCH:
                return

    def _read_batch(self, sock: socket.socket) -> list[bytes]:
        is_ipv4, datagrams = sock is self._receivers[4], []
        with contextlib.suppress(OSError):
            for _ in range(_BATCH):
                datagrams.append(sock.recv(_LARGEST_DATAGRAM) if is_ipv4 else _read_ipv6(sock))
        return datagrams

    def drain(self, deliver: Deliver) -> None:
        for sock in self._receivers.values():
            self.read(sock, deliver, _WHOLE_BUFFER)

    def read_pacing(self, sock: socket.socket, deliver: Deliver) -> None:
        answers = []
        with contextlib.suppress(OSError):
            for _ in range(_WHOLE_BUFFER):
                message, sender = sock.recvfrom(MESSAGE.size + 1)
                answer = self.pacer.receive(_packed(sender[0]), message)
                if answer is not None:
                    answers.append((answer, sender))
        if answers:
            self.drain(deliver)
        for answer, sender in answers:
            with contextlib.suppress(OSError):
                sock.sendto(answer, sender)

    def send_questions(self) -> None:
        while self.pacer.questions:
            address, question = self.pacer.questions.pop(0)
            # A question that cannot be sent is one that is not answered, which the pacer allows for.
            with contextlib.suppress(OSError, KeyError):
                self._pacing[len(address)].sendto(question, _endpoint(address, PACING_PORT, self._index))
