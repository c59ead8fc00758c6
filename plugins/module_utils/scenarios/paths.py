"""Two ports send each other many flows of numbered datagrams, count what arrives, and trace each flow's route.

A flow has a queue pair and a flow label of its own, since drivers make the UDP source port from one or the other.
A datagram's number is its immediate value, so its payload is never read and all share one buffer.
"""

from __future__ import annotations

import errno
from typing import Any

from ..traffic.end import LINGER_SECONDS, QKEY, SHORT_LINGER_SECONDS, End
from ..traffic.network import ip_address_of
from ..traffic.path_probe import probe_plain_udp
from ..traffic.trace import Tracer, names_of
from ..verbs.interface import GRH_BYTES, Completion, Destination, QueuePair, ReceiveRequest, SendRequest

SMALL_BYTES = 16
#: Of each flow's datagrams, the last of every so many fills the MTU.
LARGE_ONE_IN = 4
#: UD has no flow control, so the ends keep in step batch by batch.
BATCH = 32
_RECEIVE_DEPTH = 8 * BATCH
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ETIMEDOUT)
_FIRST_SOURCE_PORT = 0xC000
_KERNEL_HASH_MULTIPLIER = 0x61C88647


def run(end: End) -> None:
    job, other = end.job, 1 - end.party.index
    inbox = _Inbox(end)
    peer = end.party.exchange({**end.own_address(), "qpn": inbox.queue_pair.number})[other]
    outbox = _Outbox(end, peer)
    for flow in range(job["flows"]):
        for batch in _batches(flow, job["count"]):
            was_sent = outbox.send(flow, batch)
            if end.party.exchange(was_sent)[other]:
                inbox.await_batch(batch)
    # Both ends run now, so what is still missing after this is not merely queued on one of them.
    end.party.exchange()
    inbox.await_stragglers()
    seen: dict[str, Any] = inbox.counts()
    end.evidence["own"] = seen
    silent_flows = end.party.exchange(inbox.silent_flows()).values()
    are_apart = job["may_be_apart"] and sum(silent_flows) == 2 * job["flows"]
    if any(silent_flows) and not are_apart:
        seen["plain_udp"] = probe_plain_udp(end, peer["gid"])
    if job["is_routed"] and not are_apart:
        seen.update(_trace(end, peer, outbox.source_ports()))
    # The last probes reach the peer's port, and must not fall into its next job.
    end.party.exchange()


def _batches(flow: int, count: int) -> list[range]:
    numbers = range(flow * count, (flow + 1) * count)
    return [numbers[first : first + BATCH] for first in range(0, count, BATCH)]


def _is_large(number: int) -> bool:
    return number % LARGE_ONE_IN == LARGE_ONE_IN - 1


def _trace(end: End, peer: dict[str, Any], source_ports: list[int]) -> dict[str, Any]:
    source, destination = (str(ip_address_of(side["gid"])) for side in (end.own_address(), peer))
    tracer = Tracer(source, destination, end.interface, end.job.get("traffic_class", 0))
    hops = tracer.trace(source_ports, end.party.check_time)
    return {"hops": hops, "names": names_of(router for route in hops for router in route if router)}


class _Outbox:
    def __init__(self, end: End, peer: dict[str, Any]) -> None:
        self._end, self._peer = end, peer
        self._memory = end.device.register(end.job["mtu"])
        self._labels = range(end.job["first_label"], end.job["first_label"] + end.job["flows"])
        self._queue_pairs = [self._open() for _unused in self._labels]
        self._has_route = True

    def _open(self) -> QueuePair:
        queue_pair = self._end.create_queue_pair("ud", BATCH)
        queue_pair.activate()
        return queue_pair

    def source_ports(self) -> list[int]:
        """Of each flow, or none where the driver's choice is not known."""
        rule = self._end.job["source_ports"][self._end.party.index]
        if rule == "flow-label":
            return [_FIRST_SOURCE_PORT + label for label in self._labels]
        if rule == "queue-pair":
            hashes = [queue_pair.number * _KERNEL_HASH_MULTIPLIER & 0xFFFFFFFF for queue_pair in self._queue_pairs]
            return [_FIRST_SOURCE_PORT + (value >> 18) for value in hashes]
        return []

    def send(self, flow: int, batch: range) -> bool:
        """False if there is no route to the peer."""
        if not self._has_route:
            return False
        queue_pair = self._queue_pairs[flow]
        address = self._end.route_to(self._peer)._replace(flow_label=self._labels[flow])
        destination = Destination(address, self._peer["qpn"], QKEY)
        try:
            queue_pair.post_send([self._request(number, destination) for number in batch])
        except OSError as error:
            if error.errno not in _NO_ROUTE:
                raise
            self._has_route = False
            return False
        outstanding = set(batch)
        self._end.poll_until(lambda: not outstanding, [queue_pair], lambda _unused, done: outstanding.discard(done.id))
        return True

    def _request(self, number: int, destination: Destination) -> SendRequest:
        size = self._end.job["mtu"] if _is_large(number) else SMALL_BYTES
        return SendRequest(number, "send_imm", self._memory, 0, size, immediate=number, destination=destination)


class _Inbox:
    def __init__(self, end: End) -> None:
        self._end = end
        self._flows: int = end.job["flows"]
        self._count: int = end.job["count"]
        size = GRH_BYTES + end.job["mtu"]
        self._receive = ReceiveRequest(0, end.device.register(size), 0, size)
        self._arrived: set[int] = set()
        self._used = 0
        self._linger = LINGER_SECONDS
        self.queue_pair = end.create_queue_pair("ud", _RECEIVE_DEPTH)
        self.queue_pair.post_receive([self._receive] * _RECEIVE_DEPTH)
        self.queue_pair.activate()

    def await_batch(self, batch: range) -> None:
        if not self._end.poll_until(
            lambda: self._arrived.issuperset(batch), [self.queue_pair], self._note, self._linger
        ):
            # Something is lost for certain. From here on, what is merely late is counted when it comes.
            self._linger = 0.0
        if self._used >= 2 * BATCH:
            self.queue_pair.post_receive([self._receive] * self._used)
            self._used = 0

    def await_stragglers(self) -> None:
        total = self._flows * self._count
        self._end.poll_until(lambda: len(self._arrived) == total, [self.queue_pair], self._note, SHORT_LINGER_SECONDS)

    def _note(self, _unused: int, completion: Completion) -> None:
        if completion.status != "success":
            raise OSError(errno.EIO, f"a receive ended with {completion.status}")
        self._used += 1
        if completion.immediate is not None and completion.immediate < self._flows * self._count:
            self._arrived.add(completion.immediate)

    def counts(self) -> dict[str, list[int]]:
        """How many datagrams of each size arrived, by flow."""
        small, large = [0] * self._flows, [0] * self._flows
        for number in self._arrived:
            tally = large if _is_large(number) else small
            tally[number // self._count] += 1
        return {"small": small, "large": large}

    def silent_flows(self) -> int:
        return self._flows - len({number // self._count for number in self._arrived})
