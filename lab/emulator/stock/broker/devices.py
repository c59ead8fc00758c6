"""Find the node's emulated devices, and call their daemons."""

from __future__ import annotations

import errno
import os
import socket
from typing import NamedTuple, Sequence

from ...errors import error
from ...places import DEVICE_FILES, SYSFS, verbs_file_name
from .. import line

_ANSWER_SECONDS = 60
_MAJOR, _FIRST_MINOR = 231, 192
CM_NAME, CM_CHARACTER_DEVICE = "rdma_cm", os.makedev(10, 121)


class Published(NamedTuple):
    """A device, as its folder in sysfs describes it."""

    name: str
    number: int
    netlink_socket: str
    stock_socket: str

    @property
    def verbs_path(self) -> str:
        return os.path.join(DEVICE_FILES, verbs_file_name(self.name))

    @property
    def character_device(self) -> int:
        return os.makedev(_MAJOR, _FIRST_MINOR + self.number)


def _attribute(device: str, name: str) -> str:
    with open(os.path.join(SYSFS, device, "emulator", name), "rb") as file:
        return os.fsdecode(file.read().strip())


def published() -> list[Published]:
    try:
        names = sorted(os.listdir(SYSFS))
    except OSError:
        return []
    devices = []
    for name in names:
        try:
            number, netlink, stock = (_attribute(name, each) for each in ("index", "netlink", "stock"))
        except OSError:
            continue
        if not name.startswith("."):
            devices.append(Published(name, int(number), netlink, stock))
    return devices


def dial(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    sock.settimeout(_ANSWER_SECONDS)
    try:
        sock.connect(path)
    except OSError:
        sock.close()
        raise error(errno.ENXIO) from None
    return sock


class Line:
    """Once the daemon has gone or fallen silent, every call gives EIO, as for a device that has been unplugged."""

    def __init__(self, device: Published) -> None:
        self.socket = dial(device.stock_socket)

    def call(self, kind: int, body: bytes = b"", descriptors: Sequence[int] = ()) -> tuple[bytes, list[int]]:
        try:
            line.send(self.socket, bytes([kind]) + body, descriptors)
            reply, received = line.receive(self.socket)
        except OSError:
            reply = b""
        if not reply:
            self._hang_up()
            raise error(errno.EIO)
        (status,) = line.STATUS.unpack_from(reply)
        if status:
            raise error(status)
        return reply[line.STATUS.size :], received

    def _hang_up(self) -> None:
        # A late reply must not pass for that of the next call. Closing is for whoever watches the socket.
        if self.socket.fileno() >= 0:
            self.socket.shutdown(socket.SHUT_RDWR)
