"""One workload between two ports: end 0 is the requester and end 1 the responder.

Messages go in batches, with the ends in step: the responder has its buffers ready before anything is sent, and the
side that gets the data verifies a batch before the next one reuses its memory.
"""

from __future__ import annotations

import contextlib
import struct
import time
from typing import Any, Iterator

from ..traffic.end import LINGER_SECONDS, QKEY, SHORT_LINGER_SECONDS, End
from ..traffic.path_probe import probe_plain_udp
from ..traffic.payload import Payload
from ..traffic.pulse import STILL_SECONDS, Patience
from ..verbs.interface import GRH_BYTES, Completion, Connection, Destination, ReceiveRequest, SendRequest

ATOMICS = ("fetch_add", "cmp_swap")
_CONSUMES_RECEIVE = ("send", "send_imm", "write_imm")
_BATCH_MESSAGES = 128
#: UC and UD have no flow control, so their batches must fit the receiver's queues.
_BATCH_PACKETS = {"rc": 2048, "uc": 64, "ud": 32}
#: An iWARP message counts as sent once TCP has it, and TCP may resend for a long time.
_TCP_LINGER_SECONDS = 30.0
_ATOMIC_STEP = 0x0101010101
_IMMEDIATE_BASE = 0x01020304
_PSN_MASK = 0xFFFFFF


def run(end: End) -> None:
    side = _Requester(end) if end.party.index == 0 else _Responder(end)
    side.run()


class _Side:
    def __init__(self, end: End) -> None:
        self.end, self.job = end, end.job
        self.transport, self.op, self.size = self.job["transport"], self.job["op"], self.job["size"]
        self.payload = Payload(f"{self.job.get('seed')} {self.job['id']}", self.size)
        self.header_bytes = GRH_BYTES if self.transport == "ud" and end.party.index == 1 else 0
        self.slot_bytes = (self.header_bytes + self.size + 8) // 8 * 8
        self.evidence = end.evidence
        self.evidence.update(completed=0, errors={}, verified=0, damaged=0, duplicates=0)
        self.peer: dict[str, Any] = {}
        self.mtu = 0

    def run(self) -> None:
        end = self.end
        self.mtu = min(end.party.exchange(self.job.get("mtu") or end.port["active_mtu"]).values())
        packets = max(1, -(-self.size // self.mtu))
        batch = max(1, min(self.job["count"], _BATCH_MESSAGES, _BATCH_PACKETS[self.transport] // packets))
        is_connected = self._connect(batch)
        if self.job.get("probe"):
            self.evidence["plain_udp"] = probe_plain_udp(end, self.peer["gid"])
        end.read_counters()
        started = time.monotonic()
        for first in range(0, self.job["count"] if is_connected else 0, batch):
            if not self.move(range(first, min(first + batch, self.job["count"]))):
                end.was_held_up = max(end.party.exchange(end.party.pulse.longest_silence).values()) >= STILL_SECONDS
                break
        self.finish()
        self.evidence["seconds"] = seconds = time.monotonic() - started
        # Only a transfer that outlasts the ACK timeout can have needless resends still on their way.
        may_have_resent = self.transport == "rc" and seconds > 4.096e-6 * 2 ** self.job.get("ack_timeout", 18)
        end.read_counters(0.3 if any(end.party.exchange(may_have_resent).values()) else 0.0)

    def _connect(self, batch: int) -> bool:
        end = self.end
        self.memory = end.device.register(self.slot_bytes * batch)
        self.queue_pair = end.create_queue_pair(self.transport, batch)
        own = {"qpn": self.queue_pair.number, "address": self.memory.address, "rkey": self.memory.rkey}
        self.peer = end.party.exchange({**end.own_address(), **own})[1 - end.party.index]
        timers = {"timeout": self.job.get("ack_timeout", 18), "retry_count": self.job.get("retry_count", 6)}
        if self.transport == "ud":
            self.queue_pair.activate()
            return True
        if self.job.get("through_cm"):
            return self._connect_through_cm(timers)
        # Starting near the top makes every longer transfer wrap its sequence numbers.
        psn = (_PSN_MASK - self.job["id"] % 64) & _PSN_MASK
        self.queue_pair.connect(Connection(end.route_to(self.peer), self.peer["qpn"], self.mtu, psn, psn, **timers))
        return True

    def _connect_through_cm(self, timers: dict[str, int]) -> bool:
        """The responder listens, because on iWARP the end that connects has to speak first."""
        from ..verbs.cm import Tuning

        party, manager, tuning = self.end.party, self.end.connection_manager(), Tuning(self.mtu, **timers)
        listens = party.index == 1
        address, port = party.exchange([self.end.ip_address(), manager.listen()] if listens else None)[1]
        # siw makes its TCP connection within the call, which takes two minutes if the peer drops every packet.
        with self._noting_failure(), party.waiting() if self.end.is_iwarp else contextlib.nullcontext():
            connection = 0 if listens else manager.request(self.queue_pair, address, port, tuning)
        # So that the listener does not wait for a request that never left.
        if self._has_either_failed():
            return False
        with self._noting_failure():
            if listens:
                manager.accept(self.queue_pair, tuning)
            else:
                manager.confirm(connection, self.queue_pair, tuning)
        return not self._has_either_failed()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        from ..verbs.cm import NotConnectedError

        try:
            yield
        except NotConnectedError as error:
            self.evidence["errors"][error.status] = 1

    def _has_either_failed(self) -> bool:
        return any(self.end.party.exchange(bool(self.evidence["errors"])).values())

    def move(self, numbers: range) -> bool:
        """Move one batch. False if the requester's queue pair has failed."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called once, after the last batch."""

    def note(self, damage: str | None) -> None:
        if damage is None:
            self.evidence["verified"] += 1
        else:
            self.end.note_damage(damage)

    def count_completion(self, completion: Completion) -> bool:
        if completion.status == "success":
            self.evidence["completed"] += 1
        else:
            self.end.note_failure(completion)
        return completion.status == "success"

    def word_damage(self, offset: int, operations: int) -> str | None:
        found, expected = struct.unpack_from("=Q", self.memory.buffer, offset)[0], operations * _ATOMIC_STEP
        return None if found == expected else f"after {operations} atomics the word is {found:#x}, not {expected:#x}"


class _Requester(_Side):
    def move(self, numbers: range) -> bool:
        requests = [self._prepare(slot, number) for slot, number in enumerate(numbers)]
        outstanding = set(numbers)

        def handle(_unused: int, completion: Completion) -> None:
            outstanding.discard(completion.id)
            if self.count_completion(completion):
                self._verify(completion.id, (completion.id - numbers.start) * self.slot_bytes)

        self.end.party.exchange()
        self.queue_pair.post_send(requests)
        # After one error the rest are only flushed.
        self.end.poll_until(lambda: not outstanding or bool(self.evidence["errors"]), [self.queue_pair], handle)
        self.end.party.exchange(self.evidence["completed"])
        return not self.evidence["errors"]

    def _prepare(self, slot: int, number: int) -> SendRequest:
        offset = slot * self.slot_bytes
        request = SendRequest(number, self.op, self.memory, offset, self.size, self.peer["address"], self.peer["rkey"])
        if self.op in ATOMICS:
            self.memory.buffer[offset : offset + 8] = b"\xff" * 8
            operand = _ATOMIC_STEP if self.op == "fetch_add" else number * _ATOMIC_STEP
            return request._replace(compare_add=operand, swap=(number + 1) * _ATOMIC_STEP * (self.op == "cmp_swap"))
        if self.op == "read":
            self.payload.clear(self.memory.buffer, offset)
        else:
            self.payload.write(self.memory.buffer, offset, number)
        if self.transport == "ud":
            request = request._replace(destination=Destination(self.end.route_to(self.peer), self.peer["qpn"], QKEY))
        return request._replace(remote_address=self.peer["address"] + offset, immediate=_IMMEDIATE_BASE + number)

    def _verify(self, number: int, offset: int) -> None:
        if self.op == "read":
            self.note(self.payload.damage(self.memory.buffer, offset, number))
        elif self.op in ATOMICS:
            self.note(self.word_damage(offset, number))


class _Responder(_Side):
    def __init__(self, end: End) -> None:
        super().__init__(end)
        self._numbers = range(0)
        self._posted: set[int] = set()
        self._seen: set[int] = set()
        self._sent = 0
        self._linger = _TCP_LINGER_SECONDS if end.is_iwarp else LINGER_SECONDS

    def move(self, numbers: range) -> bool:
        self._numbers = numbers
        self._prepare()
        self.end.party.exchange()
        self._sent = int(self.end.party.exchange()[0])
        if self.op in _CONSUMES_RECEIVE:
            if not self._await_receives(self._linger):
                self._linger = SHORT_LINGER_SECONDS
        elif self.op == "write":
            self._verify_writes(range(numbers.start, self._sent))
        return self._sent == numbers.stop

    def finish(self) -> None:
        if self.op in _CONSUMES_RECEIVE:
            self._await_receives(SHORT_LINGER_SECONDS)
        elif self.op in ATOMICS and self._sent == self.job["count"]:
            damage = self.word_damage(0, self._sent)
            if damage:
                self.note(damage)

    def _prepare(self) -> None:
        # A message is expected in its own batch or, if late, the next: older numbers need not be remembered.
        self._seen = {number for number in self._seen if number >= self._numbers.start - _BATCH_MESSAGES}
        receives = []
        for slot, number in enumerate(self._numbers):
            offset = slot * self.slot_bytes
            if self.op == "read":
                self.payload.write(self.memory.buffer, offset, number)
            elif self.op.startswith("write"):
                self.payload.clear(self.memory.buffer, offset)
            if self.op in _CONSUMES_RECEIVE and slot not in self._posted:
                self._posted.add(slot)
                if not self.payload.is_numbered:
                    # Without a number, the last message would pass for this one.
                    self.payload.clear(self.memory.buffer, offset + self.header_bytes)
                receives.append(ReceiveRequest(slot, self.memory, offset, self.header_bytes + self.size))
        if receives:
            self.queue_pair.post_receive(receives)

    def _await_receives(self, linger: float) -> bool:
        def done() -> bool:
            return bool(self.evidence["completed"] >= self._sent or self.evidence["errors"])

        return self.end.poll_until(done, [self.queue_pair], self._receive, linger)

    def _receive(self, _unused: int, completion: Completion) -> None:
        self._posted.discard(completion.id)
        in_order = self.evidence["completed"]
        if not self.count_completion(completion):
            return
        offset = completion.id * self.slot_bytes + self.header_bytes
        number = self._identify(completion, offset, in_order)
        if self.op == "write_imm":
            offset = (number - self._numbers.start) * self.slot_bytes
        damage = self._damage(completion, offset, number)
        if damage is None and number in self._seen:
            self.evidence["duplicates"] += 1
        else:
            self.note(damage)
        if damage is None:
            self._seen.add(number)

    def _identify(self, completion: Completion, offset: int, in_order: int) -> int:
        """RC must deliver in order. UC and UD may lose messages, so theirs say which they are, if they can."""
        if self.transport != "rc" and completion.immediate is not None:
            return completion.immediate - _IMMEDIATE_BASE
        if self.transport != "rc" and self.payload.is_numbered:
            return self.payload.number_at(self.memory.buffer, offset)
        return in_order

    def _damage(self, completion: Completion, offset: int, number: int) -> str | None:
        if not (self._numbers.start if self.op == "write_imm" else 0) <= number < self._numbers.stop:
            return f"a message is numbered {number}, and no such message was due"
        if completion.length != self.header_bytes + self.size:
            return f"message {number} has {completion.length - self.header_bytes} bytes, not {self.size}"
        immediate = _IMMEDIATE_BASE + number if self.op.endswith("_imm") else None
        if completion.immediate != immediate:
            return f"message {number} has the immediate value {completion.immediate}, not {immediate}"
        return self.payload.damage(self.memory.buffer, offset, number)

    def _verify_writes(self, numbers: range) -> None:
        """A WRITE gives the responder no completion. On UC and iWARP it may still be arriving."""
        offsets = {number: (number - self._numbers.start) * self.slot_bytes for number in numbers}
        patience = Patience(self._linger if self.transport == "uc" or self.end.is_iwarp else 0.0)
        while True:
            expired = patience.has_run_out()
            self.end.device.query_port()
            damages = {number: self.payload.damage(self.memory.buffer, at, number) for number, at in offsets.items()}
            if expired or not any(damages.values()):
                break
            self.end.party.pause(0.02)
        for number, damage in damages.items():
            if damage:
                self._linger = SHORT_LINGER_SECONDS
            if not (
                damage and self.transport == "uc" and self.payload.is_untouched(self.memory.buffer, offsets[number])
            ):
                self.note(damage)
