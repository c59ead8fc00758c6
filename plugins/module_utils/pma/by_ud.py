"""PMA Gets from an ordinary UD queue pair to a peer's QP 1: the only route that rxe answers over the wire.

rxe's answer has a zeroed header, so it names no transaction. What ties it to a request is where it arrives: each
request leaves from a queue pair whose number no earlier request has used, and the answer must come to that queue
pair from QP 1 at the peer's address.
"""

from __future__ import annotations

import errno
import math
import socket
import time

from ..verbs.devices import open_device
from ..verbs.interface import (
    GRH_BYTES,
    Address,
    Completion,
    Destination,
    QueuePair,
    ReceiveRequest,
    SendRequest,
    VerbsError,
)
from . import mad
from .route import RouteUnavailableError, WireRoute, describe

_RECEIVES = 4
_SLOT_BYTES = GRH_BYTES + mad.MAD_BYTES
_REQUEST_OFFSET = _RECEIVES * _SLOT_BYTES
_IPV4_PREFIX = bytes(10) + b"\xff\xff"
#: Seconds after which no packet is still on its way: the longest that IP lets one live.
_QUARANTINE = 255.0

#: When each (device, queue pair number) last sent a request. Shared, so that it outlives a client.
_last_used: dict[tuple[str, int], float] = {}


class UdRoute(WireRoute):
    name = "ud"

    def __init__(self, device: str, port: int, pkey_index: int = 0) -> None:
        self._device_name, self._pkey_index = device, pkey_index
        self._device = open_device(device, port)
        try:
            self._memory = self._device.register(_REQUEST_OFFSET + mad.MAD_BYTES)
        except OSError:
            self._device.close()
            raise
        self._queue_pair: QueuePair | None = None
        self._peer_gid: str | None = None

    def close(self) -> None:
        self._device.close()

    def timeout_advice(self) -> str:
        advice = "; check that the peer's port is up and, on RoCE, that UDP 4791 passes both ways"
        if self._device_name.startswith("rxe"):
            advice += ". An rxe device whose interface was once taken down may not answer until it is made again"
        return advice

    def send(self, request: bytes, target: Address | None, timeout: float) -> None:
        if target is None:
            raise RouteUnavailableError("the ud route needs a peer to ask")
        if not self._device.query_port().active:
            raise RouteUnavailableError(f"the port of {self._device_name} is not active")
        self._retire()
        self._queue_pair = queue_pair = self._unused_queue_pair()
        self._peer_gid = target.gid
        queue_pair.post_receive([self._slot(number) for number in range(_RECEIVES)])
        queue_pair.activate()
        self._memory.buffer[_REQUEST_OFFSET : _REQUEST_OFFSET + mad.MAD_BYTES] = request
        peer = Destination(target, mad.GSI_QPN, mad.GSI_QKEY)
        queue_pair.post_send([SendRequest(0, "send", self._memory, _REQUEST_OFFSET, mad.MAD_BYTES, destination=peer)])

    def receive(self, request: bytes, timeout: float) -> bytes | None:
        try:
            return self._await_answer(request, time.monotonic() + timeout)
        finally:
            self._retire()

    def _await_answer(self, request: bytes, deadline: float) -> bytes | None:
        if self._queue_pair is None:
            raise AssertionError("no Get has been sent")
        answer, sent, remaining = None, False, math.inf
        # The send's completion is awaited too, so that the device has counted it when this returns.
        while (answer is None or not sent) and remaining > 0:
            # The last poll comes after the deadline, so a stall of this process never loses an answer.
            remaining = deadline - time.monotonic()
            for completion in self._queue_pair.poll(max(0.0, remaining)):
                if completion.status != "success":
                    raise VerbsError(errno.EIO, f"the queue pair failed with {completion.status}")
                if not completion.is_receive:
                    sent = True
                elif answer is None:
                    answer = self._match(request, completion)
                    self._queue_pair.post_receive([self._slot(completion.id)])
        return answer

    def _match(self, request: bytes, completion: Completion) -> bytes | None:
        start = completion.id * _SLOT_BYTES
        received = self._memory.buffer[start : start + completion.length]
        network_header, answer = received[:GRH_BYTES], received[GRH_BYTES:]
        if mad.answers(request, answer):
            return answer
        from_peer = completion.source_qpn == mad.GSI_QPN and _comes_from(network_header, self._peer_gid)
        return answer if from_peer and mad.has_zeroed_header(answer) else None

    def _slot(self, number: int) -> ReceiveRequest:
        return ReceiveRequest(number, self._memory, number * _SLOT_BYTES, _SLOT_BYTES)

    def _unused_queue_pair(self) -> QueuePair:
        now = time.monotonic()
        for key in [key for key, used in list(_last_used.items()) if now - used > _QUARANTINE]:
            _last_used.pop(key, None)
        while True:
            # A rejected queue pair stays open until the device closes, so its number is not offered again.
            queue_pair = self._create_queue_pair()
            if (self._device_name, queue_pair.number) not in _last_used:
                _last_used[self._device_name, queue_pair.number] = now
                return queue_pair

    def _create_queue_pair(self) -> QueuePair:
        try:
            return self._device.create_queue_pair("ud", _RECEIVES, mad.GSI_QKEY, self._pkey_index)
        except VerbsError as error:
            if error.errno == errno.EPERM:
                raise RouteUnavailableError(
                    "the ud route needs CAP_NET_RAW for the management Q_Key: run it as root (become: true, or --sudo)"
                ) from None
            raise RouteUnavailableError(f"{self._device_name} gives no UD queue pair: {describe(error)}") from None

    def _retire(self) -> None:
        queue_pair, self._queue_pair = self._queue_pair, None
        if queue_pair is not None:
            queue_pair.close()


def _comes_from(network_header: bytes, gid: str | None) -> bool:
    """Compare the source address in a UD receive's first 40 bytes, of which IPv4 fills the last 20."""
    if gid is None:
        return False
    address = socket.inet_pton(socket.AF_INET6, gid)
    if address.startswith(_IPV4_PREFIX):
        return network_header[32:36] == address[12:]
    return network_header[8:24] == address
