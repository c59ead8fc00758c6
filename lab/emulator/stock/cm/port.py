"""A broker's way to one device's QP 1, and the paths that lead from it."""

from __future__ import annotations

import contextlib
import json
import random
import socket
from typing import TYPE_CHECKING, NamedTuple

from ...core.packets import gid_of
from .. import line
from ..broker.devices import Line, Published
from ..uverbs import abi as verbs_abi
from .switchboard import LETTER, OWN_BITS

if TYPE_CHECKING:
    from .exchange import Exchange

HOP_LIMIT = 64


class Port:
    def __init__(self, device: Published) -> None:
        self.device = device
        self._line = Line(device)
        self.letters = socket.socket(fileno=self._line.call(line.OPEN_CM)[1][0])
        self.exchanges: dict[int, Exchange] = {}
        self.refresh()

    def refresh(self) -> None:
        facts = json.loads(self._line.call(line.DESCRIBE)[0])
        self._number: int = facts["line"]
        self.guid = bytes.fromhex(facts["guid"])
        self.interface: int = facts["interface"]
        self.mtu: int = facts["mtu"]
        self.gid_indexes = {bytes.fromhex(address): index for address, index in facts["gid_indexes"].items()}

    def close(self) -> None:
        self.letters.close()
        self._line.socket.close()

    def enrol(self, exchange: Exchange) -> int:
        """Return its number, by which the peer's messages find it."""
        while (number := self._number << OWN_BITS | random.getrandbits(OWN_BITS)) in self.exchanges:
            pass
        self.exchanges[number] = exchange
        return number

    def tell(self, kind: int, body: bytes) -> None:
        """A device that has gone is noticed when its letters end."""
        with contextlib.suppress(OSError):
            self._line.call(kind, body)


class Path(NamedTuple):
    port: Port
    ours: bytes
    theirs: bytes
    traffic_class: int = 0
    flow_label: int = 0

    def post(self, mad: bytes) -> None:
        ends = {"ours": gid_of(self.ours), "theirs": gid_of(self.theirs)}
        self.port.tell(line.POST, LETTER.pack(traffic_class=self.traffic_class, mad=mad, **ends))

    def as_address(self) -> bytes:
        """As a queue pair or an address handle takes it."""
        return verbs_abi.ADDRESS.pack(
            gid=gid_of(self.theirs),
            flow_label=self.flow_label,
            gid_index=self.port.gid_indexes.get(self.ours, 0),
            hop_limit=HOP_LIMIT,
            traffic_class=self.traffic_class,
            is_global=1,
            port=1,
        )
