"""An interface's error and flow control counters, as `ethtool -S` shows them. It needs no privilege."""

from __future__ import annotations

import _socket  # `socket` takes longer to import than all of an audit's reads.
import array
import errno
import fcntl
import os
import struct

from ..support.light_typing import Any, Callable
from .sysfs import error_name

_SIOCETHTOOL = 0x8946
_GET_STRINGS, _GET_STATS, _GET_SET_INFO = 0x1B, 0x1D, 0x37
_STATISTICS_SET = 1
_NAME_BYTES = 32
_IFREQ_BYTES = 40
# The kernel ignores the length that it is given, so leave room for channels that are added between the calls.
_SPARE_ENTRIES = 1 << 14
FLOW_CONTROL_WORDS = ("pause", "pfc", "xon", "xoff")
#: The errors that sysfs does not show. The controller's catalogue describes each.
ERROR_NAMES = (
    "frames_rx_bad_fcs",
    "rx_pcs_symbol_err_phy",
    "rx_fec_uncorrectable_blocks",
    "rx_discards_phy",
    "rx_stat_discard",
    "rx_dropped.nic",
    "frames_rx_dropped",
    *(f"rx_prio{priority}_discards" for priority in range(8)),
    *(f"rx_discard_packets_cos{priority}" for priority in range(8)),
)


def _request(connection: _socket.socket, netdev: str, header: bytes, room: int) -> memoryview:
    # Never copied, since touching this much memory takes longer than the request.
    buffer = array.array("B", b"\0") * (len(header) + room)
    buffer[: len(header)] = array.array("B", header)
    request = struct.pack("16sP", os.fsencode(netdev), buffer.buffer_info()[0])
    fcntl.ioctl(connection.fileno(), _SIOCETHTOOL, request.ljust(_IFREQ_BYTES, b"\0"))
    return memoryview(buffer)


def read_statistics(netdev: str) -> dict[str, int]:
    """Every statistic of the interface's driver. Raises OSError."""
    connection = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        info = _request(connection, netdev, struct.pack("=IIQ", _GET_SET_INFO, 0, 1 << _STATISTICS_SET), 4)
        supported, count = struct.unpack_from("=QI", info, 8)
        if not supported or not count:
            return {}
        room = count + _SPARE_ENTRIES
        names = _request(connection, netdev, struct.pack("=III", _GET_STRINGS, _STATISTICS_SET, 0), room * _NAME_BYTES)
        values = _request(connection, netdev, struct.pack("=II", _GET_STATS, 0), room * 8)
    finally:
        connection.close()
    if struct.unpack_from("=I", names, 8)[0] != count or struct.unpack_from("=I", values, 4)[0] != count:
        raise OSError(errno.EAGAIN, "the interface's set of statistics changed while it was read")
    labels = struct.unpack_from(f"{_NAME_BYTES}s" * count, names, 12)
    numbers = struct.unpack_from(f"={count}Q", values, 8)
    return {labels[i].partition(b"\0")[0].decode("utf-8", "replace").strip(): numbers[i] for i in range(count)}


def flow_control_only(statistics: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in statistics.items() if any(w in name.lower() for w in FLOW_CONTROL_WORDS)}


def errors_only(statistics: dict[str, int]) -> dict[str, int]:
    return {name: statistics[name] for name in ERROR_NAMES if name in statistics}


def add_statistics(port: dict[str, Any], pause: bool) -> None:
    """Give each of a port's interfaces its error counters and, with `pause`, read the flow control counters too."""
    interfaces = port.get("interfaces", {})
    for name, interface in interfaces.items():
        statistics = _read_for(interface, "ethtool", name)
        _store(interface, "ethtool", statistics, errors_only)
        if pause:
            # A bond or a VLAN has no statistics, so its pause counters stay with the interfaces beneath it.
            _store(port if name == port["netdev"] else interface, "netdev", statistics, flow_control_only)
    if pause and port["netdev"] and not interfaces:
        _store(port, "netdev", _read_for(port, "netdev", port["netdev"]), flow_control_only)


def _read_for(owner: dict[str, Any], source: str, netdev: str) -> dict[str, int] | None:
    try:
        return read_statistics(netdev)
    except OSError as error:
        owner.setdefault("failed_sources", {})[source] = error_name(error)
        return None


def _store(
    owner: dict[str, Any],
    folder: str,
    statistics: dict[str, int] | None,
    choose: Callable[[dict[str, int]], dict[str, int]],
) -> None:
    if statistics is not None:
        owner["counters"][folder] = {"values": choose(statistics), "errors": {}}
