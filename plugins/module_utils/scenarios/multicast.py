"""Numbered multicast messages, counted at every queue pair while membership changes from phase to phase.

Each end has two queue pairs, and sends from the first. A phase names its `sender` and, for each end, which of the
two are `attached`. With `join_ip`, an end that has a member also joins the IP group, which rxe does not do itself.
With `through_cm`, every end joins through rdma_cm instead.
Few ends send in the phases, so a `roll_call` follows, in which each sends one message to all.
"""

from __future__ import annotations

import errno
import ipaddress
import socket
import struct
from collections import Counter
from typing import Any, Callable

from ..traffic.end import LINGER_SECONDS, QKEY, SHORT_LINGER_SECONDS, End
from ..traffic.payload import Payload
from ..verbs.interface import (
    GRH_BYTES,
    MULTICAST_QPN,
    Address,
    Completion,
    Destination,
    QueuePair,
    ReceiveRequest,
    SendRequest,
)

_QUEUE_PAIRS = 2
_BATCH = 32
#: Room for several copies of a batch, so that duplicates are seen and not dropped for want of a buffer.
_RECEIVES = 4 * _BATCH
_MOST_DISCARDED_QUEUE_PAIRS = 5000


def run(end: End) -> None:
    member = _Member(end)
    try:
        member.run()
    finally:
        member.set_ip_membership(False)


class _Member:
    def __init__(self, end: End) -> None:
        self._end, self._job = end, end.job
        self._group = ipaddress.ip_address(self._job["group"])
        self._group_gid = f"::ffff:{self._group}" if self._group.version == 4 else str(self._group)
        self._route = self._find_group()
        self._count = self._job["count"]
        self._payload = Payload(f"{self._job.get('seed')} {self._job['id']}", self._job["size"])
        self._slot_bytes = GRH_BYTES + self._job["size"]
        self._memory = end.device.register(self._slot_bytes * (_QUEUE_PAIRS * _RECEIVES + _BATCH))
        self._queue_pairs: list[QueuePair] = []
        self._attached = [False] * _QUEUE_PAIRS
        self._ip_member: socket.socket | None = None
        self._phase = 0
        self._sends_outstanding = 0
        self._linger = LINGER_SECONDS
        #: By phase, then queue pair: how many copies of each message arrived.
        self._copies: list[list[dict[int, int]]] = [
            [{} for _unused in range(_QUEUE_PAIRS)] for _unused in self._job["phases"]
        ]
        #: The roll call's messages are numbered on from the phases', one for each end.
        self._first_call = len(self._job["phases"]) * self._count
        self._calls: Counter[int] | None = None
        end.evidence.update(completed=0, errors={}, damaged=0)

    def run(self) -> None:
        self._create_queue_pairs()
        self._end.read_counters()
        for number, phase in enumerate(self._job["phases"]):
            self._phase = number
            self._run_phase(phase)
            self._end.read_counters()
        self._drain()
        if self._job.get("roll_call"):
            self._end.evidence["roll_call"] = self._call_roll()
        self._end.evidence["deliveries"] = [[_summary(copies) for copies in phase] for phase in self._copies]

    def _find_group(self) -> Address:
        """A join through rdma_cm lasts for the whole job, since a port on InfiniBand cannot even send without it."""
        if not self._job.get("through_cm"):
            return self._end.route_to({"gid": self._group_gid})
        route = self._end.connection_manager().join(str(self._group))
        self._group_gid = str(route.gid)
        return route

    def _create_queue_pairs(self) -> None:
        def create() -> QueuePair:
            return self._end.create_queue_pair("ud", _RECEIVES)

        first = create()
        highest = max(self._end.party.exchange(first.number).values())
        # Numbers are handed out in turn, so discarding queue pairs brings every end to the sender's number.
        if self._job.get("match_qpn") and highest - first.number <= _MOST_DISCARDED_QUEUE_PAIRS:
            for _unused in range(_MOST_DISCARDED_QUEUE_PAIRS):
                if first.number >= highest:
                    break
                first.close()
                first = create()
        self._queue_pairs = [first, create()]
        self._end.evidence["qpns"] = [pair.number for pair in self._queue_pairs]
        for index, pair in enumerate(self._queue_pairs):
            pair.post_receive([self._receive(index * _RECEIVES + slot) for slot in range(_RECEIVES)])
            pair.activate()

    def _receive(self, slot: int) -> ReceiveRequest:
        return ReceiveRequest(slot, self._memory, slot * self._slot_bytes, self._slot_bytes)

    def _run_phase(self, phase: dict[str, Any]) -> None:
        party = self._end.party
        self._set_membership(phase["attached"][party.index], phase["join_ip"][party.index])
        self._let_joins_take_effect()
        sends = phase["sender"] == party.index
        # Whether the sending queue pair hears itself is a question for the judge, so it is not waited for.
        listeners = [index for index in range(_QUEUE_PAIRS) if self._attached[index] and not (sends and index == 0)]
        for first in range(0, self._count, _BATCH):
            last = min(first + _BATCH, self._count)
            if sends:
                self._send(range(self._phase * self._count + first, self._phase * self._count + last))
            party.exchange()
            self._listen(listeners, last)
            party.exchange()
        # The sender may have stood still with packets queued. It runs now, and the next phase would shut them out.
        self._listen(listeners, self._count)

    def _let_joins_take_effect(self) -> None:
        """Each end waits for its own: a pause on the sender would prove nothing of a member that is not being run."""
        self._end.party.pause(self._job.get("join_seconds", 0.0))
        self._end.party.exchange()

    def _call_roll(self) -> dict[str, list[int]]:
        party, ends = self._end.party, len(self._job["ends"])
        # Nobody joins again until all have taken in the last phase, in which some must get nothing.
        party.exchange()
        calls = self._calls = Counter()
        self._set_membership([False, True], True)
        self._let_joins_take_effect()
        called: list[int] = []
        for first in range(0, ends, _BATCH):
            calls_now = first <= party.index < first + _BATCH
            if calls_now:
                self._send(range(self._first_call + party.index, self._first_call + party.index + 1))
            called.extend(end for end in party.exchange(calls_now or None) if end != party.index)
            self._wait_for(lambda: all(calls[end] for end in called))
            party.exchange()
        self._wait_for(lambda: all(calls[end] for end in called))
        self._drain()
        return {"missed": [end for end in called if not calls[end]], "repeated": [e for e in called if calls[e] > 1]}

    def _drain(self) -> None:
        self._end.poll_until(lambda: False, self._queue_pairs, self._handle, 0.0)

    def _set_membership(self, attached: list[bool], join_ip: bool) -> None:
        for index, pair in enumerate(self._queue_pairs):
            if attached[index] != self._attached[index]:
                (pair.attach if attached[index] else pair.detach)(self._group_gid, self._route.lid)
                self._attached[index] = attached[index]
        self.set_ip_membership(join_ip and any(attached) and not self._job.get("through_cm"))

    def set_ip_membership(self, wanted: bool) -> None:
        if self._ip_member is not None and not wanted:
            self._ip_member.close()
            self._ip_member = None
        elif self._ip_member is None and wanted:
            if not self._end.interface:
                raise OSError(errno.ENODEV, "the port has no network interface on which to join the group")
            interface = socket.if_nametoindex(self._end.interface)
            if self._group.version == 4:
                self._ip_member = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
                request = struct.pack("4s4xi", self._group.packed, interface)
                self._ip_member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
            else:
                self._ip_member = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
                request = struct.pack("16si", self._group.packed, interface)
                self._ip_member.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)

    def _send(self, numbers: range) -> None:
        group = Destination(self._route, MULTICAST_QPN, QKEY)
        requests = []
        for slot, number in enumerate(numbers, _QUEUE_PAIRS * _RECEIVES):
            offset = slot * self._slot_bytes
            self._payload.write(self._memory.buffer, offset, number)
            requests.append(SendRequest(number, "send", self._memory, offset, self._payload.size, destination=group))
        self._sends_outstanding = len(requests)
        self._queue_pairs[0].post_send(requests)
        self._end.poll_until(lambda: not self._sends_outstanding, self._queue_pairs, self._handle)

    def _listen(self, listeners: list[int], sent: int) -> None:
        self._wait_for(lambda: all(len(self._copies[self._phase][index]) >= sent for index in listeners))

    def _wait_for(self, heard_all: Callable[[], bool]) -> None:
        if not self._end.poll_until(heard_all, self._queue_pairs, self._handle, self._linger):
            self._linger = SHORT_LINGER_SECONDS

    def _handle(self, index: int, completion: Completion) -> None:
        if not completion.is_receive:
            self._sends_outstanding -= 1
        if completion.status != "success":
            self._end.note_failure(completion)
        elif not completion.is_receive:
            self._end.evidence["completed"] += 1
        else:
            self._record(index, completion)
            self._queue_pairs[index].post_receive([self._receive(completion.id)])

    def _record(self, index: int, completion: Completion) -> None:
        offset = completion.id * self._slot_bytes + GRH_BYTES
        serial = self._payload.number_at(self._memory.buffer, offset)
        phase, number = divmod(serial, self._count)
        caller = serial - self._first_call
        is_call = self._calls is not None and 0 <= caller < len(self._job["ends"])
        if completion.length != self._slot_bytes or not (is_call or 0 <= phase <= self._phase):
            damage: str | None = f"a message of {completion.length - GRH_BYTES} bytes is none that this run sent"
        else:
            damage = self._payload.damage(self._memory.buffer, offset, serial)
        if damage:
            self._end.note_damage(damage)
        elif self._calls is not None and is_call:
            # Only the second queue pair is a member. Whether others get copies is the phases' question.
            self._calls[caller] += index == 1
        else:
            copies = self._copies[phase][index]
            copies[number] = copies.get(number, 0) + 1


def _summary(copies: dict[int, int]) -> dict[str, int]:
    return {"distinct": len(copies), "copies": sum(copies.values())}
