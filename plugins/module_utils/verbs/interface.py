"""The small verbs interface that all traffic is written against.

`ibv` implements it on libibverbs and `emulator` on the emulator's socket. One thread uses a
device at a time. Calls that the device refuses raise `VerbsError`.
"""

from __future__ import annotations

import errno
import mmap
from abc import ABC, abstractmethod
from typing import Iterable, NamedTuple, Sequence

#: A UD receive buffer starts with this many bytes of network header, and `Completion.length` includes them.
GRH_BYTES = 40
MULTICAST_QPN = 0xFFFFFF

#: `enum ibv_wc_status`, by value.
COMPLETION_STATUSES = (
    "success",
    "loc_len_err",
    "loc_qp_op_err",
    "loc_eec_op_err",
    "loc_prot_err",
    "wr_flush_err",
    "mw_bind_err",
    "bad_resp_err",
    "loc_access_err",
    "rem_inv_req_err",
    "rem_access_err",
    "rem_op_err",
    "retry_exc_err",
    "rnr_retry_exc_err",
    "loc_rdd_viol_err",
    "rem_inv_rd_req_err",
    "rem_abort_err",
    "inv_eecn_err",
    "inv_eec_state_err",
    "fatal_err",
    "resp_timeout_err",
    "general_err",
)


class VerbsError(OSError):
    """The device refused a call, or went away. `errno` is what the kernel would give."""


def shows_dead_path(statuses: Iterable[str]) -> bool:
    """Whether a queue pair's failures say that nothing came back from its peer."""
    return any(status == "retry_exc_err" or status.startswith("rdma_cm_") for status in statuses)


class DeviceInfo(NamedTuple):
    atomics: bool
    multicast_groups: int  # the most at one time; 0 for a device with no multicast


class PortInfo(NamedTuple):
    active: bool
    active_mtu: int  # bytes
    lid: int
    needs_grh: bool = False  # an InfiniBand port that refuses a path with no global route header


class Address(NamedTuple):
    """Where to send: by GID on RoCE, by LID on InfiniBand (where only multicast needs the GID too)."""

    gid: str | None  # as an IPv6 address; IPv4 is `::ffff:a.b.c.d`
    source_gid_index: int = 0
    lid: int = 0
    traffic_class: int = 0
    #: On RoCE v2, most drivers make the UDP source port from it. 0 leaves the choice to the driver.
    flow_label: int = 0
    #: On RoCE, the priority in a VLAN tag.
    service_level: int = 0
    #: On InfiniBand, send a global route header to `gid` as well.
    is_global: bool = False

    def check_ranges(self) -> None:
        """A value that is too wide would be cut short, and choose another path without a word."""
        if not 0 <= self.flow_label <= 0xFFFFF:
            raise VerbsError(errno.EINVAL, f"a flow label is from 0 to 1048575, not {self.flow_label}")
        if not 0 <= self.service_level <= 15:
            raise VerbsError(errno.EINVAL, f"a service level is from 0 to 15, not {self.service_level}")


class Connection(NamedTuple):
    """What takes an RC or UC queue pair to ready-to-send. Timers and counts are in verbs' own codes."""

    address: Address
    remote_qpn: int
    mtu: int  # bytes
    send_psn: int = 0
    receive_psn: int = 0
    timeout: int = 18
    retry_count: int = 6
    rnr_retry: int = 6
    min_rnr_timer: int = 12


class Memory(NamedTuple):
    """A zeroed region, registered for every local and remote access until its device closes."""

    buffer: mmap.mmap
    address: int
    lkey: int
    rkey: int


class Destination(NamedTuple):
    """The receiver of one UD message."""

    address: Address
    qpn: int
    qkey: int


class SendRequest(NamedTuple):
    """Always signalled. For a READ or an atomic, the local range takes the answer."""

    id: int
    op: str  # send, send_imm, write, write_imm, read, fetch_add or cmp_swap
    memory: Memory
    offset: int
    length: int
    remote_address: int = 0
    rkey: int = 0
    immediate: int = 0
    compare_add: int = 0
    swap: int = 0
    destination: Destination | None = None


class ReceiveRequest(NamedTuple):
    id: int
    memory: Memory
    offset: int
    length: int


class Completion(NamedTuple):
    id: int
    is_receive: bool
    status: str  # one of COMPLETION_STATUSES
    length: int
    immediate: int | None = None
    source_qpn: int = 0


class QueuePair(ABC):
    """A queue pair with completion queues of its own. It starts in INIT, where receives can be posted."""

    number: int

    @abstractmethod
    def connect(self, connection: Connection) -> None:
        """Make an RC or UC queue pair ready to send."""

    @abstractmethod
    def activate(self) -> None:
        """Make a UD queue pair ready to send."""

    @abstractmethod
    def post_send(self, requests: Sequence[SendRequest]) -> None: ...

    @abstractmethod
    def post_receive(self, requests: Sequence[ReceiveRequest]) -> None:
        """The buffers are in place when this returns."""

    @abstractmethod
    def poll(self, timeout: float) -> list[Completion]:
        """Return the completions that are ready, sleeping up to `timeout` seconds for the first."""

    @abstractmethod
    def attach(self, group_gid: str, lid: int = 0) -> None:
        """Attach to a multicast group. This does not join the IP group."""

    @abstractmethod
    def detach(self, group_gid: str, lid: int = 0) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Device(ABC):
    """One port of an open device. Closing it frees everything that was made from it."""

    @abstractmethod
    def query_device(self) -> DeviceInfo: ...

    @abstractmethod
    def query_port(self) -> PortInfo: ...

    def has_address_handles(self, own: Address) -> bool:
        """Without them a UD queue pair can be made and cannot send. `own` is an address of this port."""
        return True

    @abstractmethod
    def register(self, size: int) -> Memory: ...

    @abstractmethod
    def create_queue_pair(self, transport: str, depth: int, qkey: int = 0, pkey_index: int = 0) -> QueuePair:
        """`transport` is rc, uc or ud; `depth` bounds the outstanding sends and, apart, the receives."""

    @abstractmethod
    def close(self) -> None: ...
