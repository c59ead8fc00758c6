"""Answer RDMA netlink messages for one device, with the kernel's bytes and the kernel's errors."""

from __future__ import annotations

import errno
import os
import struct
from typing import NamedTuple

from . import netlink
from .core.device import Device
from .errors import error
from .netdev import Netdev
from .netlink import Message, attribute

_FIRST_TYPE = 5 << 10  # the device client of the RDMA netlink family
_COMMANDS = tuple(_FIRST_TYPE + command for command in (1, 5, 6, 16, 17, 24))
_GET, _PORT_GET, _SYSTEM_GET, _STAT_SET, _STAT_GET, _STAT_GET_STATUS = _COMMANDS
_CONTROL_TYPES = 16

_DEVICE_INDEX, _DEVICE_NAME, _PORT_INDEX, _CAPABILITIES, _NODE_GUID, _SYSTEM_GUID, _NODE_TYPE = 1, 2, 3, 4, 6, 7, 14
_PROTOCOL, _DYNAMIC_MODERATION, _NAME_ASSIGNMENT = 67, 84, 101
_PORT_STATE, _PHYSICAL_STATE, _NETDEV_INDEX, _NETDEV_NAME = 12, 13, 50, 51
#: Shared between namespaces, controlled Q_Keys need privilege, events can be monitored, and fork copies pages.
_SYSTEM = {66: 1, 96: 0, 103: 1, 93: 1}
_COUNTERS, _ENTRY, _ENTRY_NAME, _ENTRY_VALUE, _INDEX, _ENABLED = 80, 81, 82, 83, 94, 95
_RXE_CAPABILITIES = 0x1C001223C76
_U32, _U64 = struct.Struct("=I"), struct.Struct("=Q")


class Identity(NamedTuple):
    number: int
    name: str
    guid: bytes


def _text(kind: int, value: str) -> bytes:
    return attribute(kind, os.fsencode(value) + b"\0")


def _u8(kind: int, value: int) -> bytes:
    return attribute(kind, bytes([value]))


def _u32(kind: int, value: int) -> bytes:
    return attribute(kind, _U32.pack(value))


def _nest(kind: int, parts: list[bytes]) -> bytes:
    return attribute(kind | netlink.NESTED, b"".join(parts))


def _parse(body: bytes) -> list[tuple[int, bytes]]:
    try:
        return netlink.attributes(body)
    except ValueError:
        raise error(errno.EINVAL) from None


def _number(value: bytes | None) -> int:
    if value is None or len(value) != _U32.size:
        raise error(errno.EINVAL)
    return int(_U32.unpack(value)[0])


class RdmaNetlink:
    def __init__(self, device: Device, netdev: Netdev, identity: Identity) -> None:
        self._netdev = netdev
        self._device = device
        self._identity = identity
        self._names = device.driver.counter_names + device.counters.optional_names

    def answer(self, datagram: bytes, port: int, may_administer: bool) -> list[bytes]:
        """The datagrams that the kernel would send to the socket numbered `port`."""
        replies = []
        for request in netlink.messages(datagram):
            is_dump = request.kind == _GET and request.flags & netlink.DUMP
            if is_dump and request.flags & netlink.REQUEST:
                replies.append(Message(_GET, netlink.MULTI, request.sequence, port, self._describe()))
                replies.append(Message(netlink.DONE, netlink.MULTI, request.sequence, port, bytes(4)))
            else:
                replies += self._answer_one(request, port, may_administer)
        return [reply.encode() for reply in replies]

    def _answer_one(self, request: Message, port: int, may_administer: bool) -> list[Message]:
        replies = []
        if request.flags & netlink.REQUEST and request.kind >= _CONTROL_TYPES:
            # The kernel labels its answer about a port as one about a device.
            kind = _GET if request.kind == _PORT_GET else request.kind
            try:
                replies.append(Message(kind, 0, request.sequence, port, self._execute(request, may_administer)))
            except OSError as failure:
                return [netlink.failure(request, failure.errno or errno.EINVAL, port)]
        return replies + netlink.acknowledgements(request, port)

    def _execute(self, request: Message, may_administer: bool) -> bytes:
        if request.kind not in _COMMANDS:
            raise error(errno.EINVAL)
        if request.kind == _STAT_SET and not may_administer:
            raise error(errno.EPERM)
        fields = dict(_parse(request.body))
        if request.kind == _SYSTEM_GET:
            return b"".join(_u8(kind, value) for kind, value in _SYSTEM.items())
        if _number(fields.get(_DEVICE_INDEX)) != self._identity.number:
            raise error(errno.EINVAL)
        if request.kind == _GET:
            return self._describe()
        if _number(fields.get(_PORT_INDEX)) != 1 or request.flags & netlink.DUMP:
            raise error(errno.EINVAL)
        opening = self._handle() + _u32(_PORT_INDEX, 1)
        if request.kind == _PORT_GET:
            return opening + self._describe_port()
        if request.kind == _STAT_SET:
            self._enable(fields)
            return opening
        return opening + _nest(_COUNTERS, self._values() if request.kind == _STAT_GET else self._statuses())

    def _handle(self) -> bytes:
        return _u32(_DEVICE_INDEX, self._identity.number) + _text(_DEVICE_NAME, self._identity.name)

    def _describe(self) -> bytes:
        guid = _U64.pack(int.from_bytes(self._identity.guid, "big"))
        return b"".join(
            (
                self._handle(),
                _u32(_PORT_INDEX, 1),
                attribute(_CAPABILITIES, _U64.pack(_RXE_CAPABILITIES)),
                attribute(_NODE_GUID, guid),
                attribute(_SYSTEM_GUID, guid),
                _u8(_NODE_TYPE, 1),
                _u8(_DYNAMIC_MODERATION, 0),
                _u8(_NAME_ASSIGNMENT, 1),
                _text(_PROTOCOL, "roce"),
            )
        )

    def _describe_port(self) -> bytes:
        state, physical = self._netdev.state.port_states
        netdev = _u32(_NETDEV_INDEX, self._netdev.index) + _text(_NETDEV_NAME, self._netdev.state.name)
        return _u8(_PORT_STATE, state) + _u8(_PHYSICAL_STATE, physical) + netdev

    def _values(self) -> list[bytes]:
        try:
            values = {**self._device.driver.hardware_counters(), **self._device.counters.optional}
        except OSError:
            raise error(errno.EINVAL) from None
        return [
            _nest(_ENTRY, [_text(_ENTRY_NAME, name), attribute(_ENTRY_VALUE, _U64.pack(value))])
            for name, value in values.items()
        ]

    def _statuses(self) -> list[bytes]:
        counters, entries = self._device.counters, []
        for index, name in enumerate(self._names):
            parts = [_text(_ENTRY_NAME, name), _u32(_INDEX, index)]
            if name in counters.optional_names:
                parts.append(_u8(_ENABLED, name in counters.optional))
            entries.append(_nest(_ENTRY, parts))
        return entries

    def _enable(self, fields: dict[int, bytes]) -> None:
        """Replace the whole set of enabled counters, or, if any index is wrong, change nothing."""
        nest = fields.get(_COUNTERS | netlink.NESTED)
        if nest is None:
            raise error(errno.EINVAL)
        optional = self._device.counters.optional_names
        indexes = [_number(value) for _, value in _parse(nest)]
        if any(index >= len(self._names) or self._names[index] not in optional for index in indexes):
            raise error(errno.EINVAL)
        self._device.counters.enable_only({self._names[index] for index in indexes})
