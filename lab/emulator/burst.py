"""Send many datagrams to one address with one system call. Python has no `sendmmsg` of its own."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import socket
import struct
import termios
from array import array
from itertools import accumulate
from typing import Sequence

_MOST_DATAGRAMS = 128
#: Fewer go as quickly one by one.
_LEAST_DATAGRAMS = 6
#: `struct mmsghdr`: the address, the pieces, the control data, flags, and the bytes sent.
_MESSAGE = struct.Struct("PIPNPNi0PI0P")
_PIECE_BYTES = struct.calcsize("PN")
_IPV4_ADDRESS, _IPV6_ADDRESS = struct.Struct("H2x4s8x"), struct.Struct("H6x16sI")
#: More than the kernel charges a socket for a datagram, beyond twice its size.
_BOOKKEEPING_BYTES = 2048


class Bursts:
    """For one socket, of either IP version."""

    def __init__(self, sock: socket.socket, netdev_index: int) -> None:
        self._socket, self._index = sock, netdev_index
        self._buffer_bytes = sock.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        self._sendmmsg = ctypes.CDLL(None, use_errno=True).sendmmsg
        self._sendmmsg.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_uint, ctypes.c_int)
        size = (_IPV4_ADDRESS if sock.family == socket.AF_INET else _IPV6_ADDRESS).size
        self._address = array("B", bytes(size))
        self._pieces = array("L", [0, 0] * _MOST_DATAGRAMS)
        address, pieces = self._address.buffer_info()[0], self._pieces.buffer_info()[0]
        places = range(pieces, pieces + _MOST_DATAGRAMS * _PIECE_BYTES, _PIECE_BYTES)
        messages = b"".join(_MESSAGE.pack(address, size, place, 1, 0, 0, 0, 0) for place in places)
        self._messages = ctypes.create_string_buffer(messages)

    def suits(self, count: int, largest: int) -> bool:
        """Only if the socket has room for them all, since a burst that stops short does not say why."""
        if not _LEAST_DATAGRAMS <= count <= _MOST_DATAGRAMS:
            return False
        (queued,) = struct.unpack("i", fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))
        return bool(queued + count * (2 * largest + _BOOKKEEPING_BYTES) < self._buffer_bytes)

    def send(self, destination: bytes, datagrams: Sequence[bytes]) -> tuple[int, int]:
        """Return how many were taken and, if not all, the errno of the next. EIO stands for one that is not known."""
        if len(destination) == 4:
            _IPV4_ADDRESS.pack_into(self._address, 0, socket.AF_INET, destination)
        else:
            _IPV6_ADDRESS.pack_into(self._address, 0, socket.AF_INET6, destination, self._index)
        count, data, sizes = len(datagrams), array("B", b"".join(datagrams)), array("L", map(len, datagrams))
        self._pieces[0 : 2 * count : 2] = array("L", accumulate(sizes[:-1], initial=data.buffer_info()[0]))
        self._pieces[1 : 2 * count : 2] = sizes
        taken = self._sendmmsg(self._socket.fileno(), self._messages, count, 0)
        if taken < 0:
            return 0, ctypes.get_errno()
        return taken, 0 if taken == count else errno.EIO
