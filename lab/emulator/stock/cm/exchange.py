"""One side of a conversation between two ports. It repeats what is not answered, and tells the program the outcome."""

from __future__ import annotations

import errno
import random
import time
from abc import ABC, abstractmethod
from typing import Any, Callable, NamedTuple

from ...errors import error
from . import abi, messages
from .messages import Format
from .port import Path

#: Times are sent as powers of two. With these two, as in Linux, a silent peer is given up after about 70 s.
PATIENCE, REPEATS = 20, 15


def seconds(power: int) -> float:
    return 4.096e-6 * (1 << power)


class News(NamedTuple):
    kind: int
    status: int = 0
    terms: bytes = b""


class Exchange(ABC):
    def __init__(self, path: Path, tell: Callable[[News], None]) -> None:
        self.path, self._tell = path, tell
        self.number = path.port.enrol(self)
        #: The peer's number for it, once that is known.
        self.remote_number = 0
        self.is_passive = False
        self.deadline: float | None = None
        self._transaction = random.getrandbits(64)
        self._unanswered, self._repeats = b"", 0

    def close(self) -> None:
        self.deadline = None
        self.path.port.exchanges.pop(self.number, None)

    def _post(self, kind: Format, private: bytes = b"", **values: int) -> bytes:
        if len(private) > kind.private_bytes:
            raise error(errno.EINVAL)
        mad = kind.pack(self._transaction, private, sender=self.number, receiver=self.remote_number, **values)
        self.path.post(mad)
        return mad

    def _insist(self, kind: Format, private: bytes = b"", **values: int) -> None:
        self._unanswered, self._repeats = self._post(kind, private, **values), REPEATS
        self.deadline = time.monotonic() + seconds(PATIENCE)

    def expire(self) -> None:
        self.deadline = None
        if self._repeats:
            self._repeats -= 1
            self.path.post(self._unanswered)
            self.deadline = time.monotonic() + seconds(PATIENCE)
        else:
            self._give_up()

    def _give_up(self) -> None:
        self._tell(News(abi.UNREACHABLE, -errno.ETIMEDOUT))

    def _opened_by(self, message: Any) -> None:
        self.is_passive, self.remote_number, self._transaction = True, message.sender, message.transaction

    @abstractmethod
    def open(self, service: int, private: bytes, terms: Any) -> None: ...

    @abstractmethod
    def take_opening(self, message: Any, private: bytes) -> bytes:
        """Return the terms to show to the program."""

    @abstractmethod
    def accept(self, private: bytes, terms: Any) -> None: ...

    @abstractmethod
    def reject(self, private: bytes, reason: int) -> None: ...

    @abstractmethod
    def receive(self, message: Any) -> None: ...


class Lookup(Exchange):
    """For UD: one question and its answer."""

    _service: int
    _answer = b""

    def open(self, service: int, private: bytes, terms: Any) -> None:
        self._insist(messages.LOOK_UP, private, pkey=0xFFFF, service=service)

    def take_opening(self, message: Any, private: bytes) -> bytes:
        self._opened_by(message)
        self._service = message.service
        return abi.DATAGRAM_TERMS.pack(private=private, private_bytes=len(private))

    def accept(self, private: bytes, terms: Any) -> None:
        self._reply(private, status=messages.FOUND, qpn=terms.qpn, qkey=terms.qkey or abi.UDP_QKEY)

    def reject(self, private: bytes, reason: int) -> None:
        self._reply(private, status=messages.REFUSED)

    def _reply(self, private: bytes, **values: int) -> None:
        if self._answer or not self.is_passive:
            raise error(errno.EINVAL)
        self._answer = self._post(messages.LOOKED_UP, private, service=self._service, **values)

    def receive(self, message: Any) -> None:
        if message.kind is messages.LOOK_UP and self._answer:
            self.path.post(self._answer)
        elif message.kind is messages.LOOKED_UP and self.deadline:
            self.deadline = None
            found = {"qpn": message.qpn, "qkey": message.qkey, "path": self.path.as_address()}
            terms = abi.DATAGRAM_TERMS.pack(private=message.private, private_bytes=len(message.private), **found)
            self._tell(News(abi.UNREACHABLE if message.status else abi.ESTABLISHED, message.status, terms))

    def close(self) -> None:
        if self.is_passive and not self._answer:
            self.reject(b"", messages.BY_THE_PROGRAM)
        super().close()
