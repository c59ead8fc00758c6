"""An interface's pause and priority flow control counters, as `ethtool -S` shows them. It needs no privilege."""

from __future__ import annotations

import array
import errno
import fcntl
import os
import socket
import struct

_SIOCETHTOOL = 0x8946
_GET_STRINGS, _GET_STATS, _GET_SET_INFO = 0x1B, 0x1D, 0x37
_STATISTICS_SET = 1
_NAME_BYTES = 32
_IFREQ_BYTES = 40
# The kernel ignores the length that it is given, so leave room for channels that are added between the calls.
_SPARE_ENTRIES = 1 << 14
_FLOW_CONTROL_WORDS = ("pause", "pfc", "xon", "xoff")


def _request(connection: socket.socket, netdev: str, header: bytes, room: int) -> bytes:
    buffer = array.array("B", header + bytes(room))
    request = struct.pack("16sP", os.fsencode(netdev), buffer.buffer_info()[0])
    fcntl.ioctl(connection, _SIOCETHTOOL, request.ljust(_IFREQ_BYTES, b"\0"))
    return buffer.tobytes()


def read_statistics(netdev: str) -> dict[str, int]:
    """Every statistic of the interface's driver. Raises OSError."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
        info = _request(connection, netdev, struct.pack("=IIQ", _GET_SET_INFO, 0, 1 << _STATISTICS_SET), 4)
        supported, count = struct.unpack_from("=QI", info, 8)
        if not supported or not count:
            return {}
        room = count + _SPARE_ENTRIES
        names = _request(connection, netdev, struct.pack("=III", _GET_STRINGS, _STATISTICS_SET, 0), room * _NAME_BYTES)
        values = _request(connection, netdev, struct.pack("=II", _GET_STATS, 0), room * 8)
    if struct.unpack_from("=I", names, 8)[0] != count or struct.unpack_from("=I", values, 4)[0] != count:
        raise OSError(errno.EAGAIN, "the interface's set of statistics changed while it was read")
    labels = struct.unpack_from(f"{_NAME_BYTES}s" * count, names, 12)
    numbers = struct.unpack_from(f"={count}Q", values, 8)
    return {labels[i].partition(b"\0")[0].decode("utf-8", "replace").strip(): numbers[i] for i in range(count)}


def flow_control_only(statistics: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in statistics.items() if any(w in name.lower() for w in _FLOW_CONTROL_WORDS)}
