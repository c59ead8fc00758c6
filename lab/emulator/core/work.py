"""What clients hand to the core and get back: memory, work requests and completions."""

from __future__ import annotations

import mmap
import struct
from typing import NamedTuple, Union

Buffer = Union[mmap.mmap, bytearray]

# `enum ibv_wc_status`
SUCCESS = 0
LOCAL_OPERATION_ERROR = 2
FLUSHED = 5
BAD_RESPONSE = 7
REMOTE_INVALID_REQUEST, REMOTE_ACCESS_ERROR, REMOTE_OPERATION_ERROR = 9, 10, 11
RETRIES_EXCEEDED, RNR_RETRIES_EXCEEDED = 12, 13

# `enum ibv_wr_opcode`
OP_WRITE, OP_WRITE_IMM, OP_SEND, OP_SEND_IMM, OP_READ, OP_COMPARE_SWAP, OP_FETCH_ADD = range(7)
ATOMICS = (OP_COMPARE_SWAP, OP_FETCH_ADD)

LARGEST_MESSAGE = 1 << 31
NATIVE_U64 = struct.Struct("=Q")
#: Seconds in a tick of a 250 Hz kernel, which is the shortest that its timers wait.
KERNEL_TICK = 0.004


class Region(NamedTuple):
    buffer: Buffer
    address: int


class Address(NamedTuple):
    gid: bytes
    source_gid_index: int = 0
    traffic_class: int = 0
    flow_label: int = 0


class Connection(NamedTuple):
    address: Address
    remote_qpn: int
    mtu: int
    send_psn: int = 0
    receive_psn: int = 0
    timeout: int = 18
    retry_count: int = 6
    rnr_retry: int = 6
    min_rnr_timer: int = 12


class SendRequest(NamedTuple):
    """The fields from `gid` on address a UD message."""

    id: int
    op: int
    key: int
    offset: int
    length: int
    remote_address: int = 0
    rkey: int = 0
    immediate: int = 0
    compare_add: int = 0
    swap: int = 0
    gid: bytes = bytes(16)
    source_gid_index: int = 0
    traffic_class: int = 0
    qpn: int = 0
    qkey: int = 0
    flow_label: int = 0


class ReceiveRequest(NamedTuple):
    id: int
    key: int
    offset: int
    length: int


class Completion(NamedTuple):
    qpn: int
    id: int
    is_receive: bool
    status: int
    length: int = 0
    has_immediate: bool = False
    immediate: int = 0
    source_qpn: int = 0


class Domain:
    """A protection domain: one client's memory by key, and the completions that wait for that client."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        self.completions: list[Completion] = []

    def local(self, key: int, offset: int, length: int) -> Buffer | None:
        """The buffer that holds a local range, if there is one. An empty range needs no key."""
        if not length:
            return bytearray()
        region = self.regions.get(key)
        return region.buffer if region and offset + length <= len(region.buffer) else None

    def remote(self, key: int, address: int, length: int) -> tuple[Buffer, int] | None:
        """The buffer and offset of a range that a peer names, if it may have it."""
        if not length:
            return bytearray(), 0
        region = self.regions.get(key)
        if region is None or not 0 <= address - region.address <= len(region.buffer) - length:
            return None
        return region.buffer, address - region.address
