"""What a broker and a daemon say on a line, which is one SOCK_SEQPACKET connection to the stock socket.

The broker sends a request, which opens with its kind, and waits for one reply, which opens with an errno or 0.
Either may carry descriptors. The first request says what the line is for. Hanging up frees all that it has made.
"""

from __future__ import annotations

import array
import socket
import struct
from typing import Sequence

#: The reply carries the file that the program takes for the device.
OPEN_VERBS = 1
#: What the program wrote. The reply is a run of STORE records, each followed by its bytes. A descriptor that comes
#: with them is the program's, and its number belongs in the first four of those bytes.
COMMAND = 2
#: The NUMBER that this descriptor got.
INSTALLED = 3

#: The reply carries a socket, on which the messages of connection management come.
OPEN_CM = 4
#: The reply is the port's addresses and MTU, as JSON.
DESCRIBE = 5
#: Start and stop taking the requests for a service.
OFFER, WITHDRAW = 6, 7
#: Send a message from QP 1.
POST = 8

STATUS = NUMBER = struct.Struct("=i")
STORE = struct.Struct("=QI")  # address, length
LARGEST_REQUEST = 1 << 12
_LARGEST_MESSAGE = 1 << 16
_MOST_DESCRIPTORS = 2


def send(sock: socket.socket, message: bytes, descriptors: Sequence[int] = ()) -> None:
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
    sock.sendmsg([message], rights)


def receive(sock: socket.socket) -> tuple[bytes, list[int]]:
    """The message is empty if the other end has hung up. The descriptors are the caller's to close."""
    message, ancillary, _, _ = sock.recvmsg(_LARGEST_MESSAGE, socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
    return message, [descriptor for _, _, data in ancillary for descriptor in array.array("i", data)]
