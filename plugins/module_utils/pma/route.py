"""What the routes to a performance management agent share: the shape of a result, and the rules of a wire Get."""

from __future__ import annotations

import errno
import os
from abc import ABC, abstractmethod
from typing import Any

from ..verbs.interface import Address
from . import mad

ZEROED_HEADER = "zeroed_mad_header"


class RouteUnavailableError(OSError):
    """This route cannot run here, and nothing was sent. The text says why."""


def result(
    route: str, attribute: str, status: str, reason: str | None = None, fields: dict[str, int] | None = None
) -> dict[str, Any]:
    return {
        "route": route,
        "attribute": attribute,
        "status": status,
        "reason": reason,
        "fields": fields or {},
        "saturated": mad.saturated(attribute, fields or {}),
        "unreadable": {},
        "defects": [],
        "requests_sent": 0,
    }


def describe(error: OSError) -> str:
    return error.strerror or str(error)


class WireRoute(ABC):
    """A way to send a MAD and get its answer. Retries happen here, one request each, so their count is exact."""

    name: str

    @abstractmethod
    def send(self, request: bytes, target: Address | None, timeout: float) -> None: ...

    @abstractmethod
    def receive(self, request: bytes, timeout: float) -> bytes | None:
        """The answer to the request that was just sent and to no other, or None after `timeout` seconds."""

    @abstractmethod
    def close(self) -> None: ...

    def timeout_advice(self) -> str:
        return ""

    def get(
        self, attribute: str, target: Address | None, port_select: int, timeout: float, retries: int
    ) -> dict[str, Any]:
        sent = 0
        answer = None
        try:
            while sent <= retries and _worth_retrying(answer):
                request = mad.encode_get(attribute, int.from_bytes(os.urandom(4), "big"), port_select)
                self.send(request, target, timeout)
                sent += 1
                answer = self.receive(request, timeout)
        except OSError as error:
            outcome = result(self.name, attribute, _status_of(error), describe(error))
        else:
            outcome = self._timed_out(attribute, sent, timeout) if answer is None else self._decode(attribute, answer)
        outcome["requests_sent"] = sent
        return outcome

    def _timed_out(self, attribute: str, sent: int, timeout: float) -> dict[str, Any]:
        requests = "1 request" if sent == 1 else f"{sent} requests"
        reason = f"no answer to {requests} within {timeout:g} s each{self.timeout_advice()}"
        return result(self.name, attribute, "timeout", reason)

    def _decode(self, attribute: str, answer: bytes) -> dict[str, Any]:
        refusal = mad.refusal(answer)
        if refusal:
            status = "unsupported" if refusal.kind == "unsupported" else "error"
            return result(self.name, attribute, status, refusal.reason)
        outcome = result(self.name, attribute, "ok", fields=mad.decode(attribute, answer))
        if mad.has_zeroed_header(answer):
            outcome["defects"].append(ZEROED_HEADER)
        return outcome


def _worth_retrying(answer: bytes | None) -> bool:
    if answer is None:
        return True
    refusal = mad.refusal(answer)
    return refusal is not None and refusal.kind == "busy"


def _status_of(error: OSError) -> str:
    if isinstance(error, RouteUnavailableError):
        return "unavailable"
    # A RoCE send first resolves the peer's MAC address, which times out when the peer is gone.
    return "timeout" if error.errno == errno.ETIMEDOUT else "error"
