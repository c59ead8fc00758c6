"""An `rdma_cm_id`: like a socket, it is bound, and then listens, connects or joins groups."""

from __future__ import annotations

import contextlib
import errno
import socket
from typing import TYPE_CHECKING, Any

from ...core.packets import MULTICAST_QPN, is_multicast
from ...errors import error
from .. import line
from . import abi, addresses, messages
from .addresses import Endpoint
from .channel import Channel, Event
from .connection import Connection
from .exchange import Exchange, Lookup, News
from .port import Path, Port
from .switchboard import service_key

if TYPE_CHECKING:
    from .manager import Manager

_LONGEST_BACKLOG = 1024
_PORT_TRIES = 100
_FLOW_LABEL_MASK = 0xFFFFF
DEFAULT_ACK_TIMEOUT = 17


class Membership:
    def __init__(self, owner: Identifier, number: int, user: int, sock: socket.socket) -> None:
        self.owner, self.number, self.user, self.socket = owner, number, user, sock
        self.reported = 0


class Identifier:
    def __init__(self, manager: Manager, channel: Channel, space: int, user: int) -> None:
        self._manager, self.channel, self.space = manager, channel, space
        #: The program's name for it. A connection that came to a listener has none until it is accepted.
        self.user = user
        self.number = manager.new_number()
        self.reported = 0
        self.source = self.destination = Endpoint()
        self.port: Port | None = None
        self.has_route = False
        self.exchange: Exchange | None = None
        self.backlog = 0
        # The program's options.
        self.traffic_class = self.shares_port = self.is_of_one_version = 0
        self.ack_timeout: int | None = None
        self._claim: socket.socket | None = None
        self._listening_on: set[Port] = set()
        manager.identifiers[self.number] = self

    def tell(self, news: News) -> None:
        if self.user:
            self.channel.add(Event(news, self))

    def close(self) -> None:
        if self._manager.identifiers.pop(self.number, None) is None:
            return
        for port in self._listening_on:
            port.tell(line.WITHDRAW, self.key)
        for membership in [each for each in self._manager.memberships.values() if each.owner is self]:
            self.leave(membership)
        for event in self.channel.take_back(self):
            if event.child:
                event.child.close()
        if self.exchange:
            self.exchange.close()
        if self._claim:
            self._claim.close()

    # Addresses

    def _service(self, endpoint: Endpoint) -> int:
        return self.space << 16 | endpoint.port

    @property
    def key(self) -> bytes:
        source = self.source
        if source.is_any and len(source.address) == 16 and not self.is_of_one_version:
            return service_key(self._service(source))
        return service_key(self._service(source), source.address, any_of_its_version=source.is_any)

    @property
    def path(self) -> Path:
        if self.exchange:
            return self.exchange.path
        if self.port is None:
            raise error(errno.EINVAL)
        flow_label = (self.source.port * 31 + self.destination.port) & _FLOW_LABEL_MASK
        return Path(self.port, self.source.address, self.destination.address, self.traffic_class, flow_label)

    def bind(self, source: Endpoint) -> None:
        if self.source.address or not source.address:
            raise error(errno.EINVAL)
        port = None
        if not source.is_any and not source.is_loopback:
            addresses.require_local(source)
            port = self._manager.port_with(source.address)
        try:
            self._take_port(source)
        except OSError:
            self.source = Endpoint()
            raise
        self.port = port

    def _take_port(self, source: Endpoint) -> None:
        self.source = source
        if source.port:
            self._claim = None if self.shares_port else addresses.claim(self.key)
            return
        for _ in range(_PORT_TRIES):
            self.source = source._replace(port=addresses.ephemeral_port())
            with contextlib.suppress(OSError):
                self._claim = addresses.claim(self.key)
                return
        raise error(errno.EADDRNOTAVAIL)

    def resolve_address(self, source: Endpoint, destination: Endpoint) -> None:
        if not destination.address or self.destination.address or self.backlog:
            raise error(errno.EINVAL)
        if not self.source.address:
            self.bind(source if source.address else Endpoint(bytes(len(destination.address))))
        if len(self.source.address) != len(destination.address):
            raise error(errno.EINVAL)
        try:
            address = addresses.source_towards(destination, self.source)
            self.port = self._manager.port_with(address)
        except OSError as failure:
            self.tell(News(abi.ADDRESS_ERROR, -(failure.errno or errno.EIO)))
            return
        self.source, self.destination = self.source._replace(address=address), destination
        self.tell(News(abi.ADDRESS_RESOLVED))

    def resolve_route(self) -> None:
        if not self.destination.address or self.has_route:
            raise error(errno.EINVAL)
        self.has_route = True
        self.tell(News(abi.ROUTE_RESOLVED))

    # Connections

    def _new_exchange(self, path: Path) -> Exchange:
        if self.space == abi.UDP:
            return Lookup(path, self.tell)
        return Connection(path, self.tell, DEFAULT_ACK_TIMEOUT if self.ack_timeout is None else self.ack_timeout)

    def connect(self, private: bytes, terms: Any) -> None:
        if not self.has_route or self.exchange or not terms.is_valid:
            raise error(errno.EINVAL)
        exchange = self._new_exchange(self.path)
        origin = addresses.pack_origin(self.source, self.destination)
        try:
            exchange.open(self._service(self.destination), origin + private, terms)
        except OSError:
            exchange.close()
            raise
        self.exchange = exchange

    def listen(self, backlog: int) -> None:
        if self.destination.address or self.backlog:
            raise error(errno.EINVAL)
        if not self.source.address:
            self.bind(Endpoint(bytes(4)))
        self._claim = self._claim or addresses.claim(self.key)
        self.backlog = min(backlog or _LONGEST_BACKLOG, _LONGEST_BACKLOG)
        for port in [self.port] if self.port else self._manager.all_ports():
            self.listen_on(port)

    @property
    def listens_everywhere(self) -> bool:
        return bool(self.backlog) and self.port is None

    def listen_on(self, port: Port) -> None:
        self._listening_on.add(port)
        port.tell(line.OFFER, self.key)

    def take_opening(self, path: Path, message: Any) -> None:
        """As a listener."""
        child = Identifier(self._manager, self.channel, self.space, user=0)
        child.port, child.has_route = path.port, True
        child.source = Endpoint(path.ours, self.source.port)
        child.destination = Endpoint(path.theirs, addresses.origin_port(message.private))
        child.exchange = child._new_exchange(path)
        terms = child.exchange.take_opening(message, message.private[addresses.ORIGIN_BYTES :])
        if sum(event.owner is self for event in self.channel.events) < self.backlog:
            self.channel.add(Event(News(abi.CONNECT_REQUEST, 0, terms), self, child))
        else:
            child.close()

    def reject(self, private: bytes, reason: int) -> None:
        if self.exchange is None:
            raise error(errno.EINVAL)
        self.exchange.reject(private, reason or messages.BY_THE_PROGRAM)

    def move_to(self, channel: Channel) -> None:
        unread = self.channel.take_back(self)
        for each in (self, *(event.child for event in unread if event.child)):
            each.channel = channel
        channel.add(*unread)

    # Groups

    def join(self, group: Endpoint, user: int) -> Membership:
        is_group = len(group.address) == len(self.source.address) > 0 and is_multicast(group.address)
        if self.space != abi.UDP or self.port is None or not is_group:
            raise error(errno.EINVAL)
        sock = addresses.join_group(group, self.port.interface)
        membership = Membership(self, self._manager.new_number(), user, sock)
        self._manager.memberships[membership.number] = membership
        path = Path(self.port, self.source.address, group.address)
        terms = abi.DATAGRAM_TERMS.pack(qpn=MULTICAST_QPN, qkey=abi.UDP_QKEY, path=path.as_address())
        self.channel.add(Event(News(abi.MULTICAST_JOIN, 0, terms), self, membership=membership))
        return membership

    def leave(self, membership: Membership) -> None:
        del self._manager.memberships[membership.number]
        self.channel.take_back(self, membership)
        membership.socket.close()
