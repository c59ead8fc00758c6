"""All of one broker's rdma_cm: its channels, identifiers and ports, the messages that come for them, and the timers."""

from __future__ import annotations

import contextlib
import errno
import itertools
import socket
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.packets import ip_address
from ...errors import error
from ..broker import devices
from . import abi, messages
from .channel import Channel
from .commands import CmFile
from .exchange import Exchange, News
from .identifier import Identifier, Membership
from .port import Path, Port
from .switchboard import LETTER, service_key

if TYPE_CHECKING:
    from ..broker.loop import Broker

#: How often a thread that waits for an event is looked at, since a signal cannot wake it.
_SIGNAL_SECONDS = 0.05
#: How often a listener on every address looks for devices that have come, or come back.
_SEARCH_SECONDS = 0.25


class Manager:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._numbers = itertools.count(1)
        self._channels: set[Channel] = set()
        self._ports: dict[devices.Published, Port] = {}
        self._next_search = 0.0
        self.identifiers: dict[int, Identifier] = {}
        self.memberships: dict[int, Membership] = {}

    def new_number(self) -> int:
        return next(self._numbers)

    def open(self) -> CmFile:
        channel = Channel()
        self._channels.add(channel)
        self._broker.watch(channel.ours, partial(self._close_channel, channel))
        return CmFile(self, channel)

    def close(self) -> None:
        """Peers hear of it, even if the program was killed."""
        for channel in list(self._channels):
            self._close_channel(channel)

    def _close_channel(self, channel: Channel) -> None:
        for identifier in [each for each in self.identifiers.values() if each.channel is channel]:
            identifier.close()
        self._channels.remove(channel)
        self._broker.unwatch(channel.ours)
        channel.close()

    # Devices

    def all_ports(self) -> list[Port]:
        for port in self._ports.values():
            with contextlib.suppress(OSError):
                port.refresh()
        self._find_new_ports()
        return list(self._ports.values())

    def _find_new_ports(self) -> None:
        self._next_search = time.monotonic() + _SEARCH_SECONDS
        for device in devices.published():
            if device not in self._ports:
                with contextlib.suppress(OSError):
                    self._add(Port(device))

    def _add(self, port: Port) -> None:
        self._ports[port.device] = port
        self._broker.watch(port.letters.fileno(), partial(self._read_letter, port))
        for identifier in self.identifiers.values():
            if identifier.listens_everywhere:
                identifier.listen_on(port)

    def port_with(self, address: bytes) -> Port:
        for port in self.all_ports():
            if address in port.gid_indexes:
                return port
        raise error(errno.ENODEV)

    def _lose(self, port: Port) -> None:
        self._broker.unwatch(port.letters.fileno())
        del self._ports[port.device]
        port.close()
        for identifier in self.identifiers.values():
            if identifier.port is port:
                identifier.tell(News(abi.DEVICE_REMOVAL))

    # Messages

    def _read_letter(self, port: Port) -> None:
        try:
            data = port.letters.recv(LETTER.size, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        if not data:
            self._lose(port)
            return
        letter = LETTER.unpack(data)
        path = Path(port, ip_address(letter.ours), ip_address(letter.theirs), letter.traffic_class)
        message = messages.parse(letter.mad)
        if exchange := _exchange_of(path, message):
            exchange.receive(message)
        elif message.kind in messages.OPENINGS and (listener := self._listener_of(path, message)):
            with contextlib.suppress(OSError):
                port.refresh()
            listener.take_opening(path, message)
        elif answer := messages.answer_to_stranger(message):
            path.post(answer)

    def _listener_of(self, path: Path, message: Any) -> Identifier | None:
        key = service_key(message.service, path.ours)
        is_of_its_space = message.service >> 16 == (abi.TCP if message.kind is messages.REQUEST else abi.UDP)
        listeners = (each for each in self.identifiers.values() if each.backlog and is_of_its_space)
        return next((each for each in listeners if key.startswith(each.key)), None)

    # Time

    def work(self) -> float | None:
        """Do what is due, and return in how many seconds to come back."""
        exchanges = [exchange for port in self._ports.values() for exchange in port.exchanges.values()]
        for exchange in exchanges:
            if exchange.deadline and exchange.deadline <= time.monotonic():
                exchange.expire()
        for channel in self._channels:
            channel.release_interrupted()
        waits = [max(each.deadline - time.monotonic(), 0) for each in exchanges if each.deadline]
        waits += [_SIGNAL_SECONDS for channel in self._channels if channel.readers]
        if any(each.listens_everywhere for each in self.identifiers.values()):
            if self._next_search <= time.monotonic():
                self._find_new_ports()
            waits.append(_SEARCH_SECONDS)
        return min(waits, default=None)


def _exchange_of(path: Path, message: Any) -> Exchange | None:
    """A repeated opening, or the rejection of one, has only its sender's number."""
    exchanges = path.port.exchanges
    if message.kind in messages.OPENINGS or (message.kind is messages.REJECT and not message.receiver):
        known = [each for each in exchanges.values() if each.is_passive and each.remote_number == message.sender]
    else:
        known = [exchanges[message.receiver]] if message.receiver in exchanges else []
    return next((each for each in known if each.path.theirs == path.theirs), None)
