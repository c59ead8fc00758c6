"""What clients hand to the core and get back: memory, work requests and completions."""

from __future__ import annotations

import mmap
import struct
from functools import partial
from typing import TYPE_CHECKING, Callable, Iterable, NamedTuple, Protocol, Union

if TYPE_CHECKING:
    from .packets import Packet


class MemoryGone(Exception):
    """A buffer's memory has been unmapped or deregistered while it was in use."""


class ForeignBuffer(Protocol):
    """Memory that the emulator cannot map. Reading or writing it may raise MemoryGone."""

    def __len__(self) -> int: ...

    def __getitem__(self, where: slice) -> bytes: ...

    def __setitem__(self, where: slice, data: bytes) -> None: ...


Buffer = Union[mmap.mmap, bytearray, ForeignBuffer]

# `enum ibv_wc_status`
SUCCESS = 0
LOCAL_OPERATION_ERROR, LOCAL_PROTECTION_ERROR = 2, 4
FLUSHED = 5
BAD_RESPONSE = 7
REMOTE_INVALID_REQUEST, REMOTE_ACCESS_ERROR, REMOTE_OPERATION_ERROR = 9, 10, 11
RETRIES_EXCEEDED, RNR_RETRIES_EXCEEDED = 12, 13

# `enum ibv_wr_opcode`
OP_WRITE, OP_WRITE_IMM, OP_SEND, OP_SEND_IMM, OP_READ, OP_COMPARE_SWAP, OP_FETCH_ADD = range(7)
OP_ATOMIC_WRITE = 15
ATOMICS = (OP_COMPARE_SWAP, OP_FETCH_ADD, OP_ATOMIC_WRITE)

# `enum ibv_access_flags`
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC = 1, 2, 4, 8
REMOTE_ACCESS = REMOTE_WRITE | REMOTE_READ | REMOTE_ATOMIC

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
    #: READs and atomics that may be on the way at once.
    max_fetches: int = 16


class SendRequest(NamedTuple):
    """The fields from `gid` to `flow_label` address a UD message."""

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
    solicited: bool = False
    #: It waits for every READ and atomic before it.
    fenced: bool = False


class ReceiveRequest(NamedTuple):
    id: int
    key: int
    offset: int
    length: int


class Receives(Protocol):
    """Where a queue pair finds its receive requests: the part of a deque that it uses."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> ReceiveRequest: ...

    def popleft(self) -> ReceiveRequest: ...

    def extend(self, requests: Iterable[ReceiveRequest], /) -> None: ...


class Completion(NamedTuple):
    qpn: int
    id: int
    is_receive: bool
    status: int
    length: int = 0
    has_immediate: bool = False
    immediate: int = 0
    source_qpn: int = 0


# Each takes a tuple of every field. They run no Python, so they cost a third of what calling the class does.
make_completion: Callable[[tuple[int, ...]], Completion] = partial(tuple.__new__, Completion)
make_receive_request: Callable[[tuple[int, ...]], ReceiveRequest] = partial(tuple.__new__, ReceiveRequest)
make_send_request: Callable[[tuple[object, ...]], SendRequest] = partial(tuple.__new__, SendRequest)


class Domain:
    """A protection domain: one client's memory by key, and the completions that wait for that client."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        self.completions: list[Completion] = []

    def deliver(self, completion: Completion, last_packet: Packet) -> None:
        """Take the completion of a message that has arrived whole."""
        self.completions.append(completion)

    def local(self, key: int, offset: int, length: int) -> Buffer | None:
        """The buffer that holds a local range, if there is one. An empty range needs no key."""
        if not length:
            return bytearray()
        region = self.regions.get(key)
        return region.buffer if region and offset + length <= len(region.buffer) else None

    def remote(self, key: int, address: int, length: int, access: int) -> tuple[Buffer, int] | None:
        """The buffer and offset of a range that a peer names, if it may have it. Regions here allow any access."""
        if not length:
            return bytearray(), 0
        region = self.regions.get(key)
        if region is None or not 0 <= address - region.address <= len(region.buffer) - length:
            return None
        return region.buffer, address - region.address
