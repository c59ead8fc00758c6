"""Follow one network interface through the routing socket: its state, its MTU, and a GID for each address."""

from __future__ import annotations

import errno
import os
import socket
import struct
from typing import Iterator, NamedTuple

from . import netlink
from .core.packets import gid_of
from .errors import EmulatorError

GID_TABLE_SIZE = 32

_NEW_LINK, _DELETE_LINK, _GET_LINK, _GET_ADDRESS = 16, 17, 18, 22
_LINK_AND_ADDRESS_EVENTS = 0x1 | 0x10 | 0x100
_LINK = struct.Struct("=BxHiII")  # family, type, index, flags, changed
_ADDRESS = struct.Struct("=BBBBi")  # family, prefix length, flags, scope, index
_LINK_MAC, _LINK_NAME, _LINK_MTU = 1, 3, 4
_ADDRESS_PEER, _ADDRESS_LOCAL = 1, 2
_UP, _CARRIER = 0x1, 0x10000
_DATAGRAM_BYTES = 1 << 16


class LinkState(NamedTuple):
    name: str
    up: bool
    carrier: bool
    mtu: int
    mac: bytes

    @property
    def port_states(self) -> tuple[int, int]:
        """The port's logical and physical state, by InfiniBand's numbers."""
        return (4, 5) if self.up and self.carrier else (1, 2 if self.up else 3)

    @property
    def guid(self) -> bytes:
        """The MAC address as a modified EUI-64."""
        return bytes([self.mac[0] ^ 2]) + self.mac[1:3] + b"\xff\xfe" + self.mac[3:6]


class NetdevGone(EmulatorError):
    pass


def _dump(kind: int, request: bytes) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as sock:
        sock.settimeout(30)
        sock.send(netlink.Message(kind, netlink.REQUEST | netlink.DUMP, 1, 0, request).encode())
        while True:
            for message in netlink.messages(sock.recv(_DATAGRAM_BYTES)):
                if message.kind in (netlink.DONE, netlink.ERROR):
                    return
                yield message.body


class Netdev:
    def __init__(self, name: str) -> None:
        try:
            self.index = socket.if_nametoindex(name)
        except OSError:
            known = ", ".join(each for _, each in socket.if_nameindex())
            raise EmulatorError(f"there is no network interface {name!r}; this node has {known}") from None
        self._gone = NetdevGone(f"the network interface {name} was removed")
        self.events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        self.events.bind((0, _LINK_AND_ADDRESS_EVENTS))
        self.state = self._query_state()
        self.gids: dict[int, bytes] = {}
        self._update_gids()

    def read_events(self) -> list[LinkState] | None:
        """Every state that the link has been in since the last call, or None if nothing at all has happened."""
        states: list[LinkState] | None = None
        while True:
            try:
                data = self.events.recv(_DATAGRAM_BYTES)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                states = [*(states or ()), self._query_state()]
            else:
                states = [*(states or ()), *self._states_in(data)]
        if states is not None:
            self.state = states[-1] if states else self.state
            self._update_gids()
        return states

    def _states_in(self, data: bytes) -> Iterator[LinkState]:
        for message in netlink.messages(data):
            state = self._parse(message.body) if message.kind in (_NEW_LINK, _DELETE_LINK) else None
            if state is not None and message.kind == _DELETE_LINK:
                raise self._gone
            if state is not None:
                yield state

    def _parse(self, body: bytes) -> LinkState | None:
        family, _, index, flags, _ = _LINK.unpack_from(body)
        if index != self.index or family != socket.AF_UNSPEC:
            return None
        fields = dict(netlink.attributes(body[_LINK.size :]))
        if _LINK_MTU not in fields:
            return None
        name, (mtu,) = os.fsdecode(fields[_LINK_NAME].rstrip(b"\0")), struct.unpack("=I", fields[_LINK_MTU])
        mac = fields.get(_LINK_MAC, b"").ljust(6, b"\0")
        return LinkState(name, bool(flags & _UP), bool(flags & _CARRIER), mtu, mac)

    def _query_state(self) -> LinkState:
        for body in _dump(_GET_LINK, bytes(_LINK.size)):
            state = self._parse(body)
            if state is not None:
                return state
        raise self._gone

    def _addresses(self) -> Iterator[bytes]:
        for body in _dump(_GET_ADDRESS, bytes(_ADDRESS.size)):
            family, *_, index = _ADDRESS.unpack_from(body)
            if index == self.index and family in (socket.AF_INET, socket.AF_INET6):
                fields = dict(netlink.attributes(body[_ADDRESS.size :]))
                yield fields.get(_ADDRESS_LOCAL) or fields[_ADDRESS_PEER]

    def _update_gids(self) -> None:
        """As in the kernel, GID 0 comes from the MAC, a GID keeps its index, and a new one takes the first gap."""
        default = b"\xfe\x80" + bytes(6) + self.state.guid
        wanted = [gid for gid in map(gid_of, self._addresses()) if gid != default]
        table = {0: default, **{index: gid for index, gid in self.gids.items() if index and gid in wanted}}
        free = (index for index in range(GID_TABLE_SIZE) if index not in table)
        new = [gid for gid in dict.fromkeys(wanted) if gid not in table.values()]
        self.gids = {**table, **dict(zip(free, new))}
