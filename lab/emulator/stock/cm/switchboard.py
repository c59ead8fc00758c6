"""A daemon's part in connection management, and what it says on the line of a broker that takes part too."""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import socket
from typing import TYPE_CHECKING, Any

from ...core.management import MAD_BYTES
from ...core.packets import Packet, gid_of, ip_address
from ...errors import error
from .. import line
from ..layout import Layout
from . import messages

if TYPE_CHECKING:
    from ...daemon import Daemon

#: A message to send, or one that has come.
LETTER = Layout(f"ours:16s theirs:16s traffic_class:B mad:{MAD_BYTES}s")
#: An exchange's number has these bits of its own, below the number of its broker's line.
OWN_BITS = 20
_LINES = range(1, 1 << 32 - OWN_BITS)


def service_key(service: int, address: bytes = b"", *, any_of_its_version: bool = False) -> bytes:
    """The key of a wider offer is a prefix of the keys that it covers."""
    key = f"{service:016x}/"
    if address:
        key += f"{len(address):02}/{'' if any_of_its_version else address.hex()}"
    return key.encode()


class Switchboard:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.subscribers: dict[int, Subscriber] = {}
        self._last = 0

    def new_number(self) -> int:
        """They go round, so that a late message does not find a new broker under an old number."""
        for number in itertools.chain(_LINES[self._last :], _LINES[: self._last]):
            if number not in self.subscribers:
                self._last = number
                return number
        raise error(errno.ENOMEM)

    def receive(self, packet: Packet) -> None:
        message = messages.parse(packet.payload)
        if message is None:
            return
        subscribers = self._concerned(message, packet.destination)
        for subscriber in subscribers:
            subscriber.pass_on(packet)
        if not subscribers and (answer := messages.answer_to_stranger(message)):
            self.daemon.device.agent.send(packet.destination, packet.source, answer, packet.traffic_class)

    def _concerned(self, message: Any, address: bytes) -> list[Subscriber]:
        everyone = list(self.subscribers.values())
        if message.kind in messages.OPENINGS:
            key = service_key(message.service, address)
            return [each for each in everyone if key.startswith(tuple(each.services))][:1]
        if message.kind is messages.REJECT and not message.receiver:
            # Its sender gave up before it had heard from us.
            return everyone
        return [each for each in everyone if each.number == message.receiver >> OWN_BITS]


class Subscriber:
    """One broker. Messages go to it on a socket of their own, since the line carries only replies."""

    def __init__(self, switchboard: Switchboard) -> None:
        self._switchboard, self._daemon = switchboard, switchboard.daemon
        self.number = switchboard.new_number()
        self.services: set[bytes] = set()
        self._letters, self._their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        switchboard.subscribers[self.number] = self

    def open(self) -> int:
        return self._their_end.detach()

    def close(self) -> None:
        del self._switchboard.subscribers[self.number]
        self._letters.close()

    def pass_on(self, packet: Packet) -> None:
        ends = {"ours": gid_of(packet.destination), "theirs": gid_of(packet.source)}
        letter = LETTER.pack(traffic_class=packet.traffic_class, mad=packet.payload, **ends)
        # One that does not fit is lost, and its sender tries again.
        with contextlib.suppress(OSError):
            self._letters.send(letter, socket.MSG_DONTWAIT)

    def serve(self, kind: int, body: bytes, descriptors: list[int]) -> tuple[bytes, list[int]]:
        if kind == line.DESCRIBE:
            return self._describe(), []
        if kind == line.OFFER:
            self.services.add(body)
        elif kind == line.WITHDRAW:
            self.services.discard(body)
        elif kind == line.POST:
            self._post(LETTER.unpack(body))
        else:
            raise error(errno.EINVAL)
        return b"", []

    def _describe(self) -> bytes:
        daemon, device = self._daemon, self._daemon.device
        daemon.catch_up()
        sources = {index: device.source_address(index) for index in device.gids}
        facts = {
            "line": self.number,
            "guid": daemon.guid.hex(),
            "interface": daemon.netdev.index,
            "mtu": device.active_mtu,
            "gid_indexes": {address.hex(): index for index, address in sources.items() if address},
        }
        return json.dumps(facts).encode()

    def _post(self, letter: Any) -> None:
        device, ours, theirs = self._daemon.device, ip_address(letter.ours), ip_address(letter.theirs)
        if len(ours) != len(theirs) or messages.parse(letter.mad) is None:
            raise error(errno.EINVAL)
        device.agent.send(ours, theirs, letter.mad, letter.traffic_class)
