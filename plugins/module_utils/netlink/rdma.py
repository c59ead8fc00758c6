"""An RDMA netlink client: what iproute2's `rdma` tool does, with a deadline on every request.

    with RdmaNetlink.for_device("rxe0") as netlink:
        counters = netlink.statistics("rxe0", 1)

Every failure is a `NetlinkError`. Opening the kernel's socket can load `ib_core`, so code that must leave a host
untouched opens it only when the host has a device.
"""

from __future__ import annotations

import errno

from ..support.emulated import emulator_netlink_socket
from ..support.light_typing import Iterable, NamedTuple
from . import codec
from .codec import Attributes, NetlinkError
from .connection import NetlinkSocket

__all__ = ["CounterStatus", "Holder", "Link", "NetlinkError", "RdmaNetlink"]

_NETLINK_RDMA = 20
_NLDEV = 5 << 10


class _Command:
    """`enum rdma_nldev_command`."""

    GET = 1
    NEWLINK = 3
    DELLINK = 4
    PORT_GET = 5
    SYS_GET = 6
    RES_PD_GET = 14
    STAT_SET = 16
    STAT_GET = 17
    RES_CTX_GET = 22
    STAT_GET_STATUS = 24


class _Attr:
    """`enum rdma_nldev_attr`."""

    DEV_INDEX = 1
    DEV_NAME = 2
    PORT_INDEX = 3
    RES_PID = 28
    RES_PD = 46
    RES_PD_ENTRY = 47
    NDEV_NAME = 51
    LINK_TYPE = 65
    NETNS_MODE = 66
    STAT_HWCOUNTERS = 80
    STAT_HWCOUNTER_ENTRY = 81
    STAT_HWCOUNTER_ENTRY_NAME = 82
    STAT_HWCOUNTER_ENTRY_VALUE = 83
    RES_CTX = 86
    RES_CTX_ENTRY = 87
    STAT_HWCOUNTER_INDEX = 94
    STAT_HWCOUNTER_DYNAMIC = 95


class Link(NamedTuple):
    name: str
    ifindex: int  # new each time the device is created
    ports: int


class CounterStatus(NamedTuple):
    name: str
    number: int  # what `set_optional_counters` takes
    optional: bool
    enabled: bool


class Holder(NamedTuple):
    pid: int
    command: str


class RdmaNetlink:
    """One netlink socket: the kernel's, or with `socket_path` an emulated device's."""

    def __init__(self, socket_path: str | None = None, timeout: float = 5.0) -> None:
        self._indexes: dict[str, int] = {}
        try:
            self._socket = NetlinkSocket(_NETLINK_RDMA, socket_path, timeout)
        except OSError as error:
            where = socket_path or "the kernel's RDMA netlink socket"
            raise NetlinkError(error.errno or errno.ETIMEDOUT, f"cannot open {where}: {_explain(error)}") from None

    @classmethod
    def for_device(cls, device: str, timeout: float = 5.0) -> RdmaNetlink:
        return cls(emulator_netlink_socket(device), timeout)

    def __enter__(self) -> RdmaNetlink:
        return self

    def __exit__(self, *_unused: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def devices(self) -> list[Link]:
        links = [
            Link(
                reply.string(_Attr.DEV_NAME),
                reply.integer(_Attr.DEV_INDEX),
                reply.integer(_Attr.PORT_INDEX) if _Attr.PORT_INDEX in reply else 1,
            )
            for reply in self._request(_Command.GET, flags=codec.DUMP)
        ]
        self._indexes = {link.name: link.ifindex for link in links}
        return links

    def namespace_mode(self) -> str:
        """`shared` or `exclusive`: whether devices are visible from every network namespace."""
        return "shared" if self._get(_Command.SYS_GET).integer(_Attr.NETNS_MODE) else "exclusive"

    def netdev(self, device: str, port: int = 1) -> str | None:
        reply = self._get(_Command.PORT_GET, self._port(device, port))
        return reply.string(_Attr.NDEV_NAME) if _Attr.NDEV_NAME in reply else None

    def statistics(self, device: str, port: int = 1) -> dict[str, int]:
        """The port's counters, fresh from the driver. Disabled optional counters are absent."""
        return {
            entry.string(_Attr.STAT_HWCOUNTER_ENTRY_NAME): entry.integer(_Attr.STAT_HWCOUNTER_ENTRY_VALUE)
            for entry in self._counter_table(_Command.STAT_GET, device, port)
        }

    def counter_status(self, device: str, port: int = 1) -> list[CounterStatus]:
        """Every counter that the port has, enabled or not."""
        dynamic = _Attr.STAT_HWCOUNTER_DYNAMIC
        return [
            CounterStatus(
                entry.string(_Attr.STAT_HWCOUNTER_ENTRY_NAME),
                entry.integer(_Attr.STAT_HWCOUNTER_INDEX),
                optional=dynamic in entry,
                enabled=dynamic not in entry or bool(entry.integer(dynamic)),
            )
            for entry in self._counter_table(_Command.STAT_GET_STATUS, device, port)
        ]

    def set_optional_counters(self, device: str, port: int, numbers: Iterable[int]) -> None:
        """Enable exactly these optional counters: the kernel disables all the others."""
        chosen = codec.nest(_Attr.STAT_HWCOUNTERS, *(codec.u32(_Attr.STAT_HWCOUNTER_INDEX, n) for n in numbers))
        self._request(_Command.STAT_SET, self._port(device, port) + chosen, codec.ACK)

    def add_link(self, name: str, netdev: str, link_type: str = "rxe") -> None:
        attributes = (
            codec.string(_Attr.DEV_NAME, name)
            + codec.string(_Attr.LINK_TYPE, link_type)
            + codec.string(_Attr.NDEV_NAME, netdev)
        )
        self._request(_Command.NEWLINK, attributes, codec.ACK)

    def delete_link(self, device: str) -> None:
        """Ask `holders` first: on ETIMEDOUT the kernel still deletes the device, once its last user lets go."""
        attributes = self._device(device)
        self._indexes.clear()
        self._socket.request((_NLDEV + _Command.DELLINK, codec.ACK, attributes), may_block_for_ever=True)

    def holders(self, device: str) -> list[Holder]:
        """The processes in this PID namespace that have the device open."""
        target = self._device(device)
        try:
            replies = self._request(_Command.RES_CTX_GET, target, codec.DUMP)
            table = _Attr.RES_CTX, _Attr.RES_CTX_ENTRY
        except NetlinkError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise
            # Before Linux 5.14 contexts are not listed; nearly every user has a protection domain.
            replies = self._request(_Command.RES_PD_GET, target, codec.DUMP)
            table = _Attr.RES_PD, _Attr.RES_PD_ENTRY
        entries = [entry for reply in replies for entry in reply.table(*table)]
        pids = {entry.integer(_Attr.RES_PID) for entry in entries if _Attr.RES_PID in entry}
        return [Holder(pid, _command_of(pid)) for pid in sorted(pids)]

    def _device(self, device: str) -> bytes:
        if device not in self._indexes:
            self.devices()
        if device not in self._indexes:
            known = ", ".join(sorted(self._indexes)) or "none"
            raise NetlinkError(errno.ENODEV, f"no RDMA device is named {device} (devices here: {known})")
        return codec.u32(_Attr.DEV_INDEX, self._indexes[device])

    def _port(self, device: str, port: int) -> bytes:
        if not 0 <= port <= 0xFFFFFFFF:
            raise NetlinkError(errno.EINVAL, f"{port} is not a port number")
        return self._device(device) + codec.u32(_Attr.PORT_INDEX, port)

    def _counter_table(self, command: int, device: str, port: int) -> list[Attributes]:
        return self._get(command, self._port(device, port)).table(_Attr.STAT_HWCOUNTERS, _Attr.STAT_HWCOUNTER_ENTRY)

    def _get(self, command: int, attributes: bytes = b"") -> Attributes:
        replies = self._request(command, attributes)
        return replies[0] if replies else Attributes(b"")

    def _request(self, command: int, attributes: bytes = b"", flags: int = 0) -> list[Attributes]:
        return [Attributes(reply) for reply in self._socket.request((_NLDEV + command, flags, attributes))]


def _explain(error: OSError) -> str:
    if error.errno == errno.EPROTONOSUPPORT:
        return "this kernel has no RDMA support loaded (ib_core)"
    return error.strerror or str(error)


def _command_of(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return "unknown"
