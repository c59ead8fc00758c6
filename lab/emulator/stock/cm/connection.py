"""Set up and end an RC connection: request, reply, ready; disconnect, disconnected."""

from __future__ import annotations

import errno
import random
import time
from enum import Enum, auto
from typing import Any, Callable

from ...core import work
from ...core.packets import gid_of
from ...errors import error
from ..uverbs import limits, states
from . import abi, messages
from .exchange import PATIENCE, REPEATS, Exchange, News, seconds
from .port import HOP_LIMIT, Path

#: How long a peer is asked to wait for a program that has not yet answered: about 69 s.
_PROGRAMS_PATIENCE = 24
_MOST_RETRIES = 7
_NO_LIDS = 0xFFFFFFFF
_SLOWEST_RATE = 2


class _State(Enum):
    IDLE = auto()
    REQUEST_SENT = auto()
    REQUEST_TAKEN = auto()
    REPLY_SENT = auto()
    REPLY_TAKEN = auto()
    ESTABLISHED = auto()
    DISCONNECT_SENT = auto()
    DISCONNECT_TAKEN = auto()
    OVER = auto()


#: What a rejection is about in each state that allows one.
_REJECTABLE = {
    _State.REQUEST_SENT: messages.OF_OTHER,
    _State.REQUEST_TAKEN: messages.OF_REQUEST,
    _State.REPLY_SENT: messages.OF_OTHER,
    _State.REPLY_TAKEN: messages.OF_REPLY,
}


class Connection(Exchange):
    def __init__(self, path: Path, tell: Callable[[News], None], ack_timeout: int) -> None:
        super().__init__(path, tell)
        self._state = _State.IDLE
        self._guid = int.from_bytes(path.port.guid, "big")
        #: What has been agreed, by the names of a queue pair's attributes.
        self._agreed = {"receive_psn": random.getrandbits(24), "mtu": limits.mtu_code(path.port.mtu)}
        self._agreed["timeout"] = ack_timeout

    def attributes(self, state: int) -> dict[str, Any]:
        """Those that bring the program's queue pair into `state`."""
        agreed = self._agreed
        if self._state is _State.OVER or (state != states.INIT and "remote_qpn" not in agreed):
            raise error(errno.EINVAL)
        if state == states.INIT:
            access = work.REMOTE_ACCESS if agreed["max_served_fetches"] else work.REMOTE_WRITE
            return {"access": access, "pkey_index": 0, "port": 1}
        if state == states.RECEIVING:
            names = ("mtu", "remote_qpn", "receive_psn", "max_served_fetches")
            return {"path": self.path.as_address(), "min_rnr_timer": 0, **{name: agreed[name] for name in names}}
        if state == states.SENDING:
            return {name: agreed[name] for name in ("send_psn", "timeout", "retry_count", "rnr_retry", "max_fetches")}
        raise error(errno.EINVAL)

    # What the program does

    def open(self, service: int, private: bytes, terms: Any) -> None:
        path, agreed = self.path, self._agreed
        agreed.update(max_served_fetches=terms.served_fetches, retry_count=min(terms.retry_count, _MOST_RETRIES))
        self._insist(
            messages.REQUEST,
            private,
            service=service,
            your_patience=PATIENCE,
            my_patience=PATIENCE,
            tries=REPEATS,
            pkey=0xFFFF,
            lids=_NO_LIDS,
            source=int.from_bytes(gid_of(path.ours), "big"),
            destination=int.from_bytes(gid_of(path.theirs), "big"),
            flow_label=path.flow_label,
            rate=_SLOWEST_RATE,
            traffic_class=path.traffic_class,
            hop_limit=HOP_LIMIT,
            **{name: agreed[name] for name in ("retry_count", "mtu", "timeout")},
            **self._offer(terms),
        )
        self._state = _State.REQUEST_SENT

    def accept(self, private: bytes, terms: Any) -> None:
        if self._state is _State.REQUEST_TAKEN and terms.is_valid:
            self._insist(messages.REPLY, private, ack_delay=limits.ACK_DELAY, **self._offer(terms))
            self._agreed.update(max_served_fetches=terms.served_fetches, max_fetches=terms.fetches)
            self._state = _State.REPLY_SENT
        elif self._state is _State.REPLY_TAKEN and not terms.is_valid:
            self._post(messages.READY)
            self._state = _State.ESTABLISHED
        else:
            raise error(errno.EINVAL)

    def _offer(self, terms: Any) -> dict[str, int]:
        return {
            **{name: getattr(terms, name) for name in ("qpn", "served_fetches", "fetches", "flow_control", "srq")},
            "rnr_retry": min(terms.rnr_retry, _MOST_RETRIES),
            "psn": self._agreed["receive_psn"],
            "guid": self._guid,
        }

    def reject(self, private: bytes, reason: int) -> None:
        if self._state not in _REJECTABLE:
            raise error(errno.EINVAL)
        # A peer whose number we never learnt finds the request by ours and by our GUID.
        named = {"guid": self._guid, "guid_bytes": 8} if reason == messages.TIMED_OUT else {}
        self._post(messages.REJECT, private, about=_REJECTABLE[self._state], reason=reason, **named)
        self._enter(_State.OVER)

    def establish(self) -> None:
        """Data has come, so the peer is ready, though its word of that may be lost."""
        if self._state is not _State.REPLY_SENT:
            raise error(errno.EISCONN if self._state is _State.ESTABLISHED else errno.EINVAL)
        self._enter(_State.ESTABLISHED, News(abi.ESTABLISHED))

    def disconnect(self) -> None:
        if self._state is _State.ESTABLISHED:
            self._transaction = random.getrandbits(64)
            self._insist(messages.DISCONNECT, qpn=self._agreed["remote_qpn"])
            self._state = _State.DISCONNECT_SENT
        elif self._state is _State.DISCONNECT_TAKEN:
            self._post(messages.DISCONNECTED)
            self._enter(_State.OVER)

    def close(self) -> None:
        if self._state in _REJECTABLE:
            self.reject(b"", messages.TIMED_OUT if self._state is _State.REQUEST_SENT else messages.BY_THE_PROGRAM)
        self.disconnect()
        super().close()

    # What the peer does

    def take_opening(self, message: Any, private: bytes) -> bytes:
        self._opened_by(message)
        self.path = self.path._replace(traffic_class=message.traffic_class, flow_label=message.flow_label)
        self._agreed.update(mtu=message.mtu, timeout=message.timeout, retry_count=message.retry_count)
        self._state = _State.REQUEST_TAKEN
        return self._take_offer(message, private)

    def _take_offer(self, message: Any, private: bytes) -> bytes:
        """What the peer serves is what we may fetch, and the other way round."""
        self._agreed.update(remote_qpn=message.qpn, send_psn=message.psn, rnr_retry=message.rnr_retry)
        self._agreed.update(max_fetches=message.served_fetches, max_served_fetches=message.fetches)
        return abi.TERMS.pack(
            private=private,
            private_bytes=len(private),
            served_fetches=message.fetches,
            fetches=message.served_fetches,
            retry_count=self._agreed["retry_count"] if self.is_passive else 0,
            **{name: getattr(message, name) for name in ("qpn", "srq", "flow_control", "rnr_retry")},
        )

    def receive(self, message: Any) -> None:
        if handler := _HANDLERS.get(message.kind):
            handler(self, message)

    def _on_request(self, message: Any) -> None:
        if self._state is _State.REQUEST_TAKEN:
            self._post(messages.PLEASE_WAIT, about=messages.OF_REQUEST, patience=_PROGRAMS_PATIENCE)

    def _on_please_wait(self, message: Any) -> None:
        if self._state in (_State.REQUEST_SENT, _State.REPLY_SENT):
            self.deadline = time.monotonic() + seconds(message.patience)

    def _on_reply(self, message: Any) -> None:
        if self._state is _State.REQUEST_SENT:
            self.remote_number = message.sender
            self._enter(_State.REPLY_TAKEN, News(abi.CONNECT_RESPONSE, 0, self._take_offer(message, message.private)))
        elif self._state is _State.REPLY_TAKEN:
            self._post(messages.PLEASE_WAIT, about=messages.OF_REPLY, patience=_PROGRAMS_PATIENCE)
        elif self._state is _State.ESTABLISHED:
            self._post(messages.READY)

    def _on_ready(self, message: Any) -> None:
        if self._state is _State.REPLY_SENT:
            self.establish()

    def _on_reject(self, message: Any) -> None:
        if self._state in (*_REJECTABLE, _State.ESTABLISHED, _State.DISCONNECT_SENT):
            terms = abi.TERMS.pack(private=message.private, private_bytes=len(message.private))
            self._enter(_State.OVER, News(abi.REJECTED, message.reason, terms))

    def _on_disconnect(self, message: Any) -> None:
        self._transaction = message.transaction
        if self._state in (_State.REPLY_SENT, _State.ESTABLISHED, _State.DISCONNECT_SENT):
            self._enter(_State.DISCONNECT_TAKEN, News(abi.DISCONNECTED))
        elif self._state is _State.OVER:
            self._post(messages.DISCONNECTED)

    def _on_disconnected(self, message: Any) -> None:
        if self._state is _State.DISCONNECT_SENT:
            self._enter(_State.OVER, News(abi.DISCONNECTED))

    def _give_up(self) -> None:
        kind = abi.DISCONNECTED if self._state is _State.DISCONNECT_SENT else abi.UNREACHABLE
        self._enter(_State.OVER, News(kind, -errno.ETIMEDOUT))

    def _enter(self, state: _State, news: News | None = None) -> None:
        """For the states that wait for no answer."""
        self._state, self.deadline = state, None
        if news:
            self._tell(news)


_HANDLERS: dict[messages.Format, Callable[[Connection, Any], None]] = {
    messages.REQUEST: Connection._on_request,
    messages.PLEASE_WAIT: Connection._on_please_wait,
    messages.REPLY: Connection._on_reply,
    messages.READY: Connection._on_ready,
    messages.REJECT: Connection._on_reject,
    messages.DISCONNECT: Connection._on_disconnect,
    messages.DISCONNECTED: Connection._on_disconnected,
}
