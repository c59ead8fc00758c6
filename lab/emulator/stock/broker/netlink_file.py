"""RDMA netlink for all of a node's devices, each of which has a daemon that knows only its own.

The program holds a real socket of the family that is meant for user space, so only its sending has to be caught.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct

from ... import netlink
from ...netlink import Message, attribute
from . import devices
from .call import Call
from .devices import Published
from .file import File

_GET, _GET_CHARACTER_DEVICE = 5 << 10 | 1, 5 << 10 | 15
_DEVICE_INDEX, _TYPE, _NAME, _ABI, _NUMBER, _DRIVER = 1, 69, 70, 71, 72, 73
#: These make libibverbs choose its rxe provider, whatever the device is called.
_RXE_DRIVER, _RXE_ABI = 14, 2
_CM_ABI = 4
_DATAGRAM_BYTES = 1 << 15


def new_socket(flags: int = 0) -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | flags, socket.NETLINK_USERSOCK)


def _ask(device: Published, request: Message) -> list[Message]:
    """Nothing, from a daemon that has died."""
    replies: list[Message] = []
    with contextlib.suppress(OSError), devices.dial(device.netlink_socket) as sock:
        sock.send(request.encode())
        sock.shutdown(socket.SHUT_WR)
        while datagram := sock.recv(_DATAGRAM_BYTES):
            replies += netlink.messages(datagram)
    return replies


def _failure(request: Message, code: int) -> list[Message]:
    return [netlink.failure(request, code, 0)]


def _character_device(request: Message, name: str, abi: int, number: int, more: bytes = b"") -> list[Message]:
    body = attribute(_NAME, os.fsencode(name) + b"\0") + more
    body += attribute(_ABI, struct.pack("=Q", abi)) + attribute(_NUMBER, struct.pack("=Q", number))
    return [Message(request.kind, 0, request.sequence, 0, body), *netlink.acknowledgements(request, 0)]


def _find_character_device(request: Message, kind: bytes, device: Published | None) -> list[Message]:
    if kind == b"uverbs" and device:
        driver = attribute(_DRIVER, struct.pack("=I", _RXE_DRIVER))
        name = os.path.basename(device.verbs_path)
        return _character_device(request, name, _RXE_ABI, device.character_device, driver)
    if kind == b"rdma_cm":
        return _character_device(request, devices.CM_NAME, _CM_ABI, devices.CM_CHARACTER_DEVICE)
    return _failure(request, errno.ENOENT)


def _answer(request: Message) -> list[Message]:
    known = devices.published()
    if request.kind == _GET and request.flags & netlink.DUMP:
        found = [reply for device in known for reply in _ask(device, request) if reply.kind == _GET]
        return [*found, Message(netlink.DONE, netlink.MULTI, request.sequence, 0, bytes(4))]
    try:
        fields = dict(netlink.attributes(request.body))
    except ValueError:
        return _failure(request, errno.EINVAL)
    named = [device for device in known if struct.pack("=I", device.number) == fields.get(_DEVICE_INDEX)]
    if request.kind == _GET_CHARACTER_DEVICE and (named or _DEVICE_INDEX not in fields):
        return _find_character_device(request, fields.get(_TYPE, b"").rstrip(b"\0"), named[0] if named else None)
    replies = _ask((named or known)[0], request) if known else []
    return replies or _failure(request, errno.EINVAL)


class NetlinkFile(File):
    """It keeps nothing about a socket, so one serves for all."""

    def write(self, call: Call, data: bytes) -> None:
        with socket.socket(fileno=call.borrow()) as theirs:
            if not theirs.getsockname()[0]:
                theirs.bind((0, 0))
            port = theirs.getsockname()[0]
        # What does not fit into the program's buffer is lost, as the kernel's answers are.
        with new_socket(socket.SOCK_NONBLOCK) as ours, contextlib.suppress(BlockingIOError):
            for request in netlink.messages(data):
                for reply in _answer(request):
                    ours.sendto(reply._replace(port=port).encode(), (port, 0))
        call.succeed(len(data))
