"""Read the work requests of a send queue, and the paths that the driver resolves."""

from __future__ import annotations

import struct
from typing import Any, Mapping, NamedTuple

from ...core import work
from ...core.work import Address, Buffer, SendRequest
from .fields import bits
from .regions import LOCAL_READ, LOCAL_WRITE, Protection

#: Syndromes, for a request that the card cannot carry out.
MALFORMED, BAD_LOCAL_KEY = 8, 10
PATH = struct.Struct("<4xB3xHH6s2x16s")  # traffic class, UDP source port, GID index, next hop, GID
RANGE = struct.Struct("<QII")  # address, length, key

# Missing are those that register or invalidate a key.
_OPERATIONS = {
    0: work.OP_WRITE,
    1: work.OP_READ,
    2: work.OP_SEND,
    3: work.OP_SEND_IMM,
    9: work.OP_WRITE_IMM,
    17: work.OP_COMPARE_SWAP,
    18: work.OP_FETCH_ADD,
}
_SIGNALLED, _SOLICITED, _FENCED, _INLINE = (1 << bit for bit in range(22, 26))
_COMMON = struct.Struct("<Q4sI")  # header, immediate, length
_KEY_AND_ADDRESS = struct.Struct("<16xIQ4x")
_DATAGRAM = struct.Struct("<16xIII4x")  # Q_Key, queue pair, address handle
_OPERANDS = struct.Struct("<16xQQ")  # what to add or swap in, what to compare with
_LABEL_IN_PORT = 0x3FFF


class Path(NamedTuple):
    address: Address
    next_hop: bytes

    @classmethod
    def unpack(cls, packed: bytes) -> Path:
        traffic_class, port, gid_index, next_hop, gid = PATH.unpack(packed)
        # The driver has chosen the source port. The core makes the same one of this label.
        return cls(Address(gid, gid_index, traffic_class, port & _LABEL_IN_PORT), next_hop)


class Posted(NamedTuple):
    """With a `syndrome` it has no memory, and so the core fails it in its turn."""

    request: SendRequest
    memory: Buffer | None
    opcode: int
    is_signalled: bool
    syndrome: int = 0


class SendReader:
    """`handles` are the address handles that a UD queue pair may use. An RC one has None."""

    def __init__(self, protection: Protection, handles: Mapping[int, Address] | None) -> None:
        self._protection, self._handles = protection, handles

    def read(self, index: int, entry: bytes, key: int) -> Posted:
        """`key` is the one under which the core will ask for the request's memory."""
        header, immediate, _ = _COMMON.unpack_from(entry)
        opcode, is_signalled = bits(header, 31, 27), bool(header & _SIGNALLED)
        try:
            op = _OPERATIONS[opcode]
            memory, target = self._memory_and_target(op, entry)
        except (KeyError, struct.error):
            return Posted(SendRequest(index, work.OP_SEND, key, 0, 0), None, 0, is_signalled, MALFORMED)
        flags = {"solicited": bool(header & _SOLICITED), "fenced": bool(header & _FENCED)}
        fields = {"immediate": int.from_bytes(immediate, "big"), **flags, **target}
        request = SendRequest(index, op, key, 0, len(memory or ()), **fields)
        return Posted(request, memory, opcode, is_signalled, BAD_LOCAL_KEY if memory is None else 0)

    def _memory_and_target(self, op: int, entry: bytes) -> tuple[Buffer | None, dict[str, Any]]:
        if self._handles is not None:
            qkey, qpn, handle = _DATAGRAM.unpack_from(entry)
            return self._payload(entry, _DATAGRAM.size), {"qkey": qkey, "qpn": qpn, **self._handles[handle]._asdict()}
        if op in (work.OP_SEND, work.OP_SEND_IMM):
            return self._payload(entry, _COMMON.size), {}
        key, address = _KEY_AND_ADDRESS.unpack_from(entry)
        if op in (work.OP_WRITE, work.OP_WRITE_IMM):
            return self._payload(entry, _KEY_AND_ADDRESS.size), {"remote_address": address, "rkey": key}
        remote_address, _, rkey = RANGE.unpack_from(entry, _KEY_AND_ADDRESS.size)
        target = {"remote_address": remote_address, "rkey": rkey}
        if op == work.OP_READ:
            return self._protection.gather([(address, _COMMON.unpack_from(entry)[2], key)], LOCAL_WRITE), target
        operand, compare = _OPERANDS.unpack_from(entry)
        target.update(
            {"compare_add": operand} if op == work.OP_FETCH_ADD else {"compare_add": compare, "swap": operand}
        )
        return self._protection.gather([RANGE.unpack_from(entry, _OPERANDS.size + RANGE.size)], LOCAL_WRITE), target

    def _payload(self, entry: bytes, start: int) -> Buffer | None:
        header = _COMMON.unpack_from(entry)[0]
        count = bits(header, 63, 56)
        if header & _INLINE:
            return bytearray(struct.unpack_from(f"{count}s", entry, start)[0])
        ranges = [RANGE.unpack_from(entry, start + number * RANGE.size) for number in range(count)]
        return self._protection.gather(ranges, LOCAL_READ)
