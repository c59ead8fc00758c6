"""The verbs interface on libibverbs, through ctypes: RoCE by GID and InfiniBand by LID."""

from __future__ import annotations

import ctypes
import errno
import mmap
import select
import socket
import time
from contextlib import ExitStack
from typing import Any, Sequence

from . import ibv_abi as abi
from .ibv_errors import check, created, not_listed, not_opened, pinned
from .interface import (
    COMPLETION_STATUSES,
    Address,
    Completion,
    Connection,
    Device,
    DeviceInfo,
    Memory,
    PortInfo,
    QueuePair,
    ReceiveRequest,
    SendRequest,
    VerbsError,
)

_TRANSPORTS = {"rc": abi.IBV_QPT_RC, "uc": abi.IBV_QPT_UC, "ud": abi.IBV_QPT_UD}
_OPCODES = {
    "send": abi.IBV_WR_SEND,
    "send_imm": abi.IBV_WR_SEND_WITH_IMM,
    "write": abi.IBV_WR_RDMA_WRITE,
    "write_imm": abi.IBV_WR_RDMA_WRITE_WITH_IMM,
    "read": abi.IBV_WR_RDMA_READ,
    "fetch_add": abi.IBV_WR_ATOMIC_FETCH_AND_ADD,
    "cmp_swap": abi.IBV_WR_ATOMIC_CMP_AND_SWP,
}
_HOP_LIMIT = 64
#: The peer's own limit on READs and atomics in flight is unknown, so stay within what adapters commonly allow.
_MAX_READS = 16
_POLL_BATCH = 128


class IbvDevice(Device):
    def __init__(self, name: str, port: int = 1) -> None:
        self._library = library = abi.load()
        self._name, self._port = name, port
        self._queue_pairs: set[IbvQueuePair] = set()
        self._address_handles: dict[Address, int] = {}
        self._buffers: list[mmap.mmap] = []
        self._context = self._open()
        with ExitStack() as self._cleanup:
            self._cleanup.callback(library.ibv_close_device, self._context)
            self._ops = abi.ibv_context.from_address(self._context).ops
            self._limits = abi.ibv_device_attr()
            check(library.ibv_query_device(self._context, self._limits), f"query {name}")
            if not 1 <= port <= self._limits.phys_port_cnt:
                raise VerbsError(errno.EINVAL, f"{name} has no port {port}")
            self._is_roce = self._port_attributes().link_layer == abi.IBV_LINK_LAYER_ETHERNET
            self._domain = created(library.ibv_alloc_pd(self._context), f"allocate a protection domain on {name}")
            self._cleanup.callback(library.ibv_dealloc_pd, self._domain)
            self._cleanup = self._cleanup.pop_all()
        self._remote_access = abi.IBV_ACCESS_REMOTE_WRITE | abi.IBV_ACCESS_REMOTE_READ
        if self.query_device().atomics:
            self._remote_access |= abi.IBV_ACCESS_REMOTE_ATOMIC

    def query_device(self) -> DeviceInfo:
        return DeviceInfo(self._limits.atomic_cap != abi.IBV_ATOMIC_NONE, self._limits.max_mcast_grp)

    def query_port(self) -> PortInfo:
        port = self._port_attributes()
        needs_grh = bool(port.flags & abi.IBV_QPF_GRH_REQUIRED)
        return PortInfo(port.state == abi.IBV_PORT_ACTIVE, 128 << port.active_mtu, port.lid, needs_grh)

    def has_address_handles(self, own: Address) -> bool:
        try:
            self._address_handle(own)
        except VerbsError as error:
            return error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS)
        return True

    def register(self, size: int) -> Memory:
        self._require_open()
        buffer = mmap.mmap(-1, max(size, 1))
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        access = abi.IBV_ACCESS_LOCAL_WRITE | self._remote_access
        region = self._library.ibv_reg_mr(self._domain, address, len(buffer), access)
        keys = abi.ibv_mr.from_address(pinned(region, f"register {size} bytes with {self._name}"))
        self._cleanup.callback(self._library.ibv_dereg_mr, region)
        self._buffers.append(buffer)
        return Memory(buffer, address, keys.lkey, keys.rkey)

    def create_queue_pair(self, transport: str, depth: int, qkey: int = 0, pkey_index: int = 0) -> QueuePair:
        self._require_open()
        if transport not in _TRANSPORTS:
            raise VerbsError(errno.EINVAL, f"{transport!r} is not a transport")
        limit = min(self._limits.max_qp_wr, self._limits.max_cqe)
        if not 1 <= depth <= limit:
            raise VerbsError(errno.EINVAL, f"{self._name} allows a queue depth of 1 to {limit}, not {depth}")
        if pkey_index and not 0 < pkey_index < self._port_attributes().pkey_tbl_len:
            raise VerbsError(errno.EINVAL, f"{self._name}/{self._port} has no P_Key at index {pkey_index}")
        queue_pair = IbvQueuePair(self, transport, depth, qkey, pkey_index)
        self._queue_pairs.add(queue_pair)
        return queue_pair

    def close(self) -> None:
        for queue_pair in list(self._queue_pairs):
            queue_pair.close()
        self._cleanup.close()
        self._context = 0
        self._buffers.clear()

    def _require_open(self) -> None:
        # A call on a freed object would crash the process.
        if not self._context:
            raise VerbsError(errno.EBADF, f"{self._name} is closed")

    def _open(self) -> int:
        count = ctypes.c_int(0)
        devices = self._library.ibv_get_device_list(count)
        try:
            for device in devices[: count.value] if devices else ():
                if self._library.ibv_get_device_name(device) == self._name.encode():
                    context: int | None = self._library.ibv_open_device(device)
                    if not context:
                        raise not_opened(self._name, ctypes.get_errno())
                    return context
            raise not_listed(self._name)
        finally:
            if devices:
                self._library.ibv_free_device_list(devices)

    def _port_attributes(self) -> abi.ibv_port_attr:
        self._require_open()
        port = abi.ibv_port_attr()
        check(self._library.ibv_query_port(self._context, self._port, port), f"query {self._name}/{self._port}")
        return port

    def _address_handle(self, address: Address) -> int:
        if address not in self._address_handles:
            handle = self._library.ibv_create_ah(self._domain, _path(address, self._port, self._is_roce))
            self._address_handles[address] = created(handle, f"reach {_label(address)} from {self._name}")
            self._cleanup.callback(self._library.ibv_destroy_ah, handle)
        return self._address_handles[address]


class IbvQueuePair(QueuePair):
    """Sends and receives complete on separate queues, because a failed completion does not say which it was."""

    def __init__(self, device: IbvDevice, transport: str, depth: int, qkey: int, pkey_index: int) -> None:
        self._device, self._library, self._transport = device, device._library, transport
        self._groups: set[tuple[str, int]] = set()
        self.reads_in_flight = min(_MAX_READS, device._limits.max_qp_rd_atom, device._limits.max_qp_init_rd_atom)
        self._completions = (abi.ibv_wc * _POLL_BATCH)()
        with ExitStack() as self._cleanup:
            self._channel = created(self._library.ibv_create_comp_channel(device._context), "create an event channel")
            self._cleanup.callback(self._library.ibv_destroy_comp_channel, self._channel)
            self._events = select.poll()
            self._events.register(abi.ibv_comp_channel.from_address(self._channel).fd, select.POLLIN)
            self._queues = (self._create_queue(depth), self._create_queue(depth))
            self._handle = self._create(depth)
            self.number = abi.ibv_qp.from_address(self._handle).qp_num
            self._initialise(qkey, pkey_index)
            self._cleanup = self._cleanup.pop_all()

    def connect(self, connection: Connection) -> None:
        if connection.mtu not in abi.MTUS:
            raise VerbsError(errno.EINVAL, f"{connection.mtu} is not a path MTU")
        attributes = abi.ibv_qp_attr(
            path_mtu=abi.MTUS[connection.mtu],
            dest_qp_num=connection.remote_qpn,
            rq_psn=connection.receive_psn,
            sq_psn=connection.send_psn,
            ah_attr=_path(connection.address, self._device._port, self._device._is_roce),
            max_rd_atomic=self.reads_in_flight,
            max_dest_rd_atomic=self.reads_in_flight,
            min_rnr_timer=connection.min_rnr_timer,
            timeout=connection.timeout,
            retry_cnt=connection.retry_count,
            rnr_retry=connection.rnr_retry,
        )
        to_receive = abi.IBV_QP_AV | abi.IBV_QP_PATH_MTU | abi.IBV_QP_DEST_QPN | abi.IBV_QP_RQ_PSN
        to_send = abi.IBV_QP_SQ_PSN
        if self._transport == "rc":
            to_receive |= abi.IBV_QP_MAX_DEST_RD_ATOMIC | abi.IBV_QP_MIN_RNR_TIMER
            to_send |= abi.IBV_QP_TIMEOUT | abi.IBV_QP_RETRY_CNT | abi.IBV_QP_RNR_RETRY | abi.IBV_QP_MAX_QP_RD_ATOMIC
        self._move(abi.IBV_QPS_RTR, attributes, to_receive, f"connect to {_label(connection.address)}")
        self._move(abi.IBV_QPS_RTS, attributes, to_send, "make a queue pair ready to send")

    def activate(self) -> None:
        self._move(abi.IBV_QPS_RTR, abi.ibv_qp_attr(), 0, "make a queue pair ready to receive")
        self._move(abi.IBV_QPS_RTS, abi.ibv_qp_attr(), abi.IBV_QP_SQ_PSN, "make a queue pair ready to send")

    def modify(self, attributes: abi.ibv_qp_attr, mask: int, doing: str) -> None:
        self._require_open()
        check(self._library.ibv_modify_qp(self._handle, attributes, mask), doing)

    def post_send(self, requests: Sequence[SendRequest]) -> None:
        self._require_open()
        chain = (abi.ibv_send_wr * len(requests))()
        for work, request in zip(chain, requests):
            self._describe_send(work, request)
        self._post(self._device._ops.post_send, chain, requests, "post a send")

    def post_receive(self, requests: Sequence[ReceiveRequest]) -> None:
        self._require_open()
        self._post(self._device._ops.post_recv, (abi.ibv_recv_wr * len(requests))(), requests, "post a receive")

    def poll(self, timeout: float) -> list[Completion]:
        self._require_open()
        deadline = time.monotonic() + timeout
        completions = self._drain()
        while not completions and time.monotonic() < deadline:
            for queue in self._queues:
                check(self._device._ops.req_notify_cq(queue, 0), "ask for a completion event")
            # What completed before the request for an event raises none.
            completions = self._drain()
            if not completions:
                self._sleep(deadline - time.monotonic())
                completions = self._drain()
        return completions

    def attach(self, group_gid: str, lid: int = 0) -> None:
        self._require_open()
        check(self._library.ibv_attach_mcast(self._handle, _gid(group_gid), lid), f"attach to {group_gid}")
        self._groups.add((group_gid, lid))

    def detach(self, group_gid: str, lid: int = 0) -> None:
        self._require_open()
        check(self._library.ibv_detach_mcast(self._handle, _gid(group_gid), lid), f"detach from {group_gid}")
        self._groups.discard((group_gid, lid))

    def close(self) -> None:
        # An attached queue pair cannot be destroyed.
        while self._groups:
            group_gid, lid = self._groups.pop()
            self._library.ibv_detach_mcast(self._handle, _gid(group_gid), lid)
        self._cleanup.close()
        self._handle = 0
        self._device._queue_pairs.discard(self)

    def _require_open(self) -> None:
        if not self._handle:
            raise VerbsError(errno.EBADF, "the queue pair is closed")

    def _create_queue(self, depth: int) -> int:
        queue = self._library.ibv_create_cq(self._device._context, depth, None, self._channel, 0)
        queue = pinned(queue, "create a completion queue")
        self._cleanup.callback(self._library.ibv_destroy_cq, queue)
        return queue

    def _create(self, depth: int) -> int:
        wanted = abi.ibv_qp_init_attr(
            send_cq=self._queues[0],
            recv_cq=self._queues[1],
            cap=abi.ibv_qp_cap(max_send_wr=depth, max_recv_wr=depth, max_send_sge=1, max_recv_sge=1),
            qp_type=_TRANSPORTS[self._transport],
        )
        doing = f"create a queue pair for {self._transport.upper()} on {self._device._name}"
        handle = pinned(self._library.ibv_create_qp(self._device._domain, wanted), doing)
        self._cleanup.callback(self._library.ibv_destroy_qp, handle)
        return handle

    def _initialise(self, qkey: int, pkey_index: int) -> None:
        access = self._device._remote_access if self._transport == "rc" else abi.IBV_ACCESS_REMOTE_WRITE
        attributes = abi.ibv_qp_attr(
            port_num=self._device._port, qkey=qkey, pkey_index=pkey_index, qp_access_flags=access
        )
        mask = abi.IBV_QP_PKEY_INDEX | abi.IBV_QP_PORT
        mask |= abi.IBV_QP_QKEY if self._transport == "ud" else abi.IBV_QP_ACCESS_FLAGS
        self._move(abi.IBV_QPS_INIT, attributes, mask, "initialise a queue pair")

    def _move(self, state: int, attributes: abi.ibv_qp_attr, mask: int, doing: str) -> None:
        attributes.qp_state = state
        self.modify(attributes, abi.IBV_QP_STATE | mask, doing)

    def _describe_send(self, work: abi.ibv_send_wr, request: SendRequest) -> None:
        if request.op not in _OPCODES:
            raise VerbsError(errno.EINVAL, f"{request.op!r} is not an operation")
        work.opcode, work.send_flags = _OPCODES[request.op], abi.IBV_SEND_SIGNALED
        work.imm_data = socket.htonl(request.immediate)
        if self._transport == "ud":
            if request.destination is None:
                raise VerbsError(errno.EINVAL, "a UD send needs a destination")
            address, qpn, qkey = request.destination
            work.wr.ud = (self._device._address_handle(address), qpn, qkey)
        elif request.op in ("fetch_add", "cmp_swap"):
            work.wr.atomic = (request.remote_address, request.compare_add, request.swap, request.rkey)
        else:
            work.wr.rdma = (request.remote_address, request.rkey)

    def _post(
        self, post: Any, chain: ctypes.Array[Any], requests: Sequence[SendRequest | ReceiveRequest], doing: str
    ) -> None:
        if not requests:
            return
        ranges = (abi.ibv_sge * len(requests))()
        previous = None
        for work, local, request in zip(chain, ranges, requests):
            local.addr, local.lkey = request.memory.address + request.offset, request.memory.lkey
            local.length = request.length
            # Some adapters read a range of length 0 as 2 GiB.
            work.wr_id, work.sg_list, work.num_sge = request.id, ctypes.addressof(local), int(request.length > 0)
            if previous is not None:
                previous.next = ctypes.addressof(work)
            previous = work
        check(post(self._handle, chain, ctypes.c_void_p()), doing)

    def _drain(self) -> list[Completion]:
        completions: list[Completion] = []
        for is_receive, queue in zip((False, True), self._queues):
            count = _POLL_BATCH
            while count == _POLL_BATCH:
                count = self._device._ops.poll_cq(queue, _POLL_BATCH, self._completions)
                check(min(count, 0), "poll a completion queue")
                completions.extend(_completion(entry, is_receive) for entry in self._completions[:count])
        return completions

    def _sleep(self, seconds: float) -> None:
        if self._events.poll(max(0.0, seconds) * 1000):
            queue, context = ctypes.c_void_p(), ctypes.c_void_p()
            check(self._library.ibv_get_cq_event(self._channel, queue, context), f"wait for {self._device._name}")
            self._library.ibv_ack_cq_events(queue, 1)


def _completion(entry: abi.ibv_wc, is_receive: bool) -> Completion:
    if entry.status:
        known = entry.status < len(COMPLETION_STATUSES)
        return Completion(entry.wr_id, is_receive, COMPLETION_STATUSES[entry.status] if known else "general_err", 0)
    if not is_receive:
        return Completion(entry.wr_id, False, "success", entry.byte_len)
    immediate = socket.ntohl(entry.imm_data) if entry.wc_flags & abi.IBV_WC_WITH_IMM else None
    return Completion(entry.wr_id, True, "success", entry.byte_len, immediate, entry.src_qp)


def _gid(text: str) -> abi.ibv_gid:
    try:
        return abi.ibv_gid.from_buffer_copy(socket.inet_pton(socket.AF_INET6, text))
    except OSError:
        raise VerbsError(errno.EINVAL, f"{text!r} is not a GID") from None


def _path(address: Address, port: int, is_roce: bool) -> abi.ibv_ah_attr:
    address.check_ranges()
    path = abi.ibv_ah_attr(dlid=address.lid, sl=address.service_level, port_num=port)
    if is_roce and address.gid is None:
        raise VerbsError(errno.EINVAL, "a RoCE port addresses its peer by GID, and none was given")
    if not is_roce and not address.lid:
        raise VerbsError(errno.EINVAL, "an InfiniBand port addresses its peer by LID, and none was given")
    if address.gid is not None and (is_roce or address.is_global or _gid(address.gid).raw[0] == 0xFF):
        path.is_global = 1
        path.grh = abi.ibv_global_route(
            _gid(address.gid), address.flow_label, address.source_gid_index, _HOP_LIMIT, address.traffic_class
        )
    return path


def _label(address: Address) -> str:
    return f"LID {address.lid}" if address.lid else str(address.gid)
