"""An open rdma_cm file, and the table of its commands.

The port space of InfiniBand's own addresses is refused, which keeps librdmacm to the commands that take IP addresses.
"""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ...core.packets import gid_of
from ...errors import error
from ..broker.call import Call
from ..broker.devices import CM_CHARACTER_DEVICE
from ..broker.file import File
from ..layout import Layout
from ..uverbs import limits, states
from . import abi
from .addresses import Endpoint
from .channel import Channel, Reader
from .connection import Connection
from .identifier import DEFAULT_ACK_TIMEOUT, Identifier
from .port import HOP_LIMIT

if TYPE_CHECKING:
    from .manager import Manager

_GET_EVENT = 12
_COMMUNICATION_ESTABLISHED = 4
#: By level and name: the identifier's attribute, and the size of its value.
_OPTIONS = {
    (0, 0): ("traffic_class", 1),
    (0, 1): ("shares_port", 4),
    (0, 2): ("is_of_one_version", 4),
    (0, 3): ("ack_timeout", 1),
}


class CmFile(File):
    character_device = CM_CHARACTER_DEVICE

    def __init__(self, manager: Manager, channel: Channel) -> None:
        self.manager, self.channel = manager, channel

    def write(self, call: Call, data: bytes) -> None:
        header = abi.HEADER.unpack(data)
        if header.command == _GET_EVENT:
            self.channel.read(Reader(call, abi.GET_EVENT.unpack(data, abi.HEADER.size).answer, header.answer_bytes))
            return
        if header.command not in _COMMANDS:
            raise error(errno.ENOSYS)
        layout, handler = _COMMANDS[header.command]
        request = layout.unpack(data, abi.HEADER.size)
        request.call = call
        if answer := handler(self, request):
            call.store(request.answer, answer[: header.answer_bytes])
        call.succeed(len(data))

    def identifier(self, request: Any) -> Identifier:
        found = self.any_identifier(request)
        if found.channel is not self.channel:
            raise error(errno.EINVAL)
        return found

    def any_identifier(self, request: Any) -> Identifier:
        if request.identifier not in self.manager.identifiers:
            raise error(errno.ENOENT)
        return self.manager.identifiers[request.identifier]

    def connection(self, request: Any) -> Connection:
        exchange = self.identifier(request).exchange
        if not isinstance(exchange, Connection):
            raise error(errno.EINVAL)
        return exchange


def _private(request: Any) -> bytes:
    return bytes(request.private[: request.private_bytes])


def _create(file: CmFile, request: Any) -> bytes:
    if request.space not in (abi.TCP, abi.UDP):
        raise error(errno.EINVAL)
    return abi.NUMBER.pack(number=Identifier(file.manager, file.channel, request.space, request.user).number)


def _destroy(file: CmFile, request: Any) -> bytes:
    identifier = file.identifier(request)
    identifier.close()
    return abi.NUMBER.pack(number=identifier.reported)


def _bind(file: CmFile, request: Any) -> None:
    file.identifier(request).bind(Endpoint.parse(request.address))


def _resolve_address(file: CmFile, request: Any) -> None:
    file.identifier(request).resolve_address(Endpoint.parse(request.source), Endpoint.parse(request.destination))


def _resolve_route(file: CmFile, request: Any) -> None:
    file.identifier(request).resolve_route()


def _query_route(file: CmFile, request: Any) -> bytes:
    identifier = file.identifier(request)
    ends = {"source": identifier.source.pack(), "destination": identifier.destination.pack()}
    if identifier.port is None:
        return abi.ROUTE.pack(**ends)
    port, path = identifier.port, identifier.path
    record = abi.PATH.pack(
        destination=gid_of(path.theirs),
        source=gid_of(path.ours),
        flow_label=path.flow_label.to_bytes(4, "big"),
        reversible=1,
        mtu=limits.mtu_code(port.mtu),
        pkey=0xFFFF,
        hop_limit=HOP_LIMIT,
        traffic_class=path.traffic_class,
        paths=1,
        lifetime=DEFAULT_ACK_TIMEOUT - 1,
    )
    return abi.ROUTE.pack(
        guid=port.guid, path=record, paths=identifier.has_route, port=1, device=port.device.number, **ends
    )


def _connect(file: CmFile, request: Any) -> None:
    file.identifier(request).connect(_private(request), request)


def _listen(file: CmFile, request: Any) -> None:
    file.identifier(request).listen(request.backlog)


def _accept(file: CmFile, request: Any) -> None:
    identifier = file.identifier(request)
    if identifier.exchange is None:
        raise error(errno.EINVAL)
    identifier.exchange.accept(_private(request), request)
    if request.is_valid:
        identifier.user = request.user


def _reject(file: CmFile, request: Any) -> None:
    file.identifier(request).reject(_private(request), request.reason)


def _disconnect(file: CmFile, request: Any) -> None:
    file.connection(request).disconnect()


def _attributes(file: CmFile, request: Any) -> bytes:
    identifier = file.identifier(request)
    if identifier.port is None:
        raise error(errno.EINVAL)
    if isinstance(identifier.exchange, Connection):
        values = identifier.exchange.attributes(request.state)
    else:
        rights = {"qkey": abi.UDP_QKEY} if identifier.space == abi.UDP else {"access": 0}
        values = {"pkey_index": 0, "port": 1, **rights}
    if "timeout" in values and identifier.ack_timeout is not None:
        values["timeout"] = identifier.ack_timeout
    return abi.ATTRIBUTES.pack(mask=states.mask_of(("state", *values)), state=request.state, **values)


def _set_option(file: CmFile, request: Any) -> None:
    identifier = file.identifier(request)
    if (request.level, request.name) not in _OPTIONS:
        raise error(errno.ENOSYS)
    name, size = _OPTIONS[request.level, request.name]
    if request.value_bytes != size or (name == "is_of_one_version" and identifier.backlog):
        raise error(errno.EINVAL)
    setattr(identifier, name, int.from_bytes(request.call.read(request.value, size), "little"))


def _notify(file: CmFile, request: Any) -> None:
    if request.event != _COMMUNICATION_ESTABLISHED:
        raise error(errno.EINVAL)
    file.connection(request).establish()


def _join(file: CmFile, request: Any) -> bytes:
    return abi.NUMBER.pack(number=file.identifier(request).join(Endpoint.parse(request.address), request.user).number)


def _leave(file: CmFile, request: Any) -> bytes:
    membership = file.manager.memberships.get(request.identifier)
    if membership is None:
        raise error(errno.ENOENT)
    membership.owner.leave(membership)
    return abi.NUMBER.pack(number=membership.reported)


def _migrate(file: CmFile, request: Any) -> bytes:
    identifier = file.any_identifier(request)
    reported = identifier.reported
    identifier.move_to(file.channel)
    return abi.NUMBER.pack(number=reported)


class _Command(NamedTuple):
    request: Layout
    handler: Callable[[CmFile, Any], bytes | None]


_COMMANDS = {
    0: _Command(abi.CREATE, _create),
    1: _Command(abi.ASK, _destroy),
    2: _Command(abi.BIND, _bind),
    3: _Command(abi.RESOLVE, _resolve_address),
    4: _Command(abi.TELL, _resolve_route),
    5: _Command(abi.ASK, _query_route),
    6: _Command(abi.CONNECT, _connect),
    7: _Command(abi.LISTEN, _listen),
    8: _Command(abi.ACCEPT, _accept),
    9: _Command(abi.REJECT, _reject),
    10: _Command(abi.TELL, _disconnect),
    11: _Command(abi.ASK_ATTRIBUTES, _attributes),
    14: _Command(abi.SET_OPTION, _set_option),
    15: _Command(abi.NOTIFY, _notify),
    16: _Command(abi.JOIN, _join),
    17: _Command(abi.ASK, _leave),
    18: _Command(abi.ASK, _migrate),
}
