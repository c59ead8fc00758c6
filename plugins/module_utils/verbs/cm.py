"""Connect a queue pair, or join a group, through rdma_cm. iWARP has no other way, nor has InfiniBand multicast.

The queue pairs stay ours: the connection manager is told their numbers, and says which attributes to give them.
"""

from __future__ import annotations

import ctypes
import errno
import ipaddress
import select
import socket
import struct
import time
from contextlib import ExitStack
from typing import Callable, NamedTuple, cast

from . import cm_abi, ibv_abi
from .ibv import IbvQueuePair
from .ibv_errors import check, created
from .interface import Address, QueuePair, VerbsError

#: For each answer of the peer or the subnet administrator. A dead path costs this once.
_PATIENCE_SECONDS = 30.0
_RESOLVE_MS = 10_000
_GLANCE_SECONDS = 0.2
_RNR_RETRIES = 6
#: siw makes its TCP connection within the call, so these errors stand for the events that a card would give.
_TCP_FAILURES = {
    errno.ECONNREFUSED: "rejected",
    errno.ECONNRESET: "rejected",
    errno.EHOSTUNREACH: "unreachable",
    errno.ENETUNREACH: "unreachable",
    errno.ETIMEDOUT: "unreachable",
}


class NotConnectedError(VerbsError):
    """The other side was not reached. `status` stands among the statuses of failed completions."""

    def __init__(self, event: str) -> None:
        super().__init__(errno.EHOSTUNREACH, f"rdma_cm ended with {event}")
        self.status = f"rdma_cm_{event}"


class Tuning(NamedTuple):
    """What we choose ourselves, so that the packets are as predicted. iWARP has no use for it."""

    mtu: int
    timeout: int
    retry_count: int


class _Event(NamedTuple):
    name: str
    identifier: int
    path: ibv_abi.ibv_ah_attr


class ConnectionManager:
    """For one connection or one group, from one IP address of one device. Closing it disconnects or leaves."""

    def __init__(
        self, device: str, address: str, interface: str, traffic_class: int, check_time: Callable[[], None]
    ) -> None:
        """`check_time` is called during every wait, and may raise to end it."""
        self._library = library = cm_abi.load()
        self._device, self._address, self._interface = device, address, interface
        self._traffic_class, self._check_time = traffic_class, check_time
        self._channel = library.rdma_create_event_channel()
        if not self._channel and ctypes.get_errno() in (errno.ENOENT, errno.ENODEV):
            raise VerbsError(errno.ENODEV, "this host has no /dev/infiniband/rdma_cm: load the rdma_ucm module")
        created(self._channel, "open rdma_cm")
        self._cleanup = ExitStack()
        self._cleanup.callback(library.rdma_destroy_event_channel, self._channel)
        self._events = select.poll()
        self._events.register(cm_abi.rdma_event_channel.from_address(self._channel).fd, select.POLLIN)

    def close(self) -> None:
        self._cleanup.close()

    def listen(self) -> int:
        """Returns the port."""
        listener = self._bound(cm_abi.RDMA_PS_TCP)
        check(self._library.rdma_listen(listener, 1), f"listen on {self._address}")
        return socket.ntohs(self._library.rdma_get_src_port(listener))

    def accept(self, queue_pair: QueuePair, tuning: Tuning) -> None:
        connection = self._expect("connect_request").identifier
        self._make_ready(connection, queue_pair, tuning)
        check(self._library.rdma_accept(connection, _offer(queue_pair, tuning)), "accept a connection")
        self._expect("established")

    def request(self, queue_pair: QueuePair, peer: str, port: int, tuning: Tuning) -> int:
        """Ask for a connection, and return it for `confirm`."""
        library, connection = self._library, self._bound(cm_abi.RDMA_PS_TCP)
        self._resolve(connection, peer, port)
        check(library.rdma_resolve_route(connection, _RESOLVE_MS), f"find a route to {peer}")
        self._expect("route_resolved")
        result = library.rdma_connect(connection, _offer(queue_pair, tuning))
        if result and ctypes.get_errno() in _TCP_FAILURES:
            raise NotConnectedError(_TCP_FAILURES[ctypes.get_errno()])
        check(result, f"connect to {peer}")
        return connection

    def confirm(self, connection: int, queue_pair: QueuePair, tuning: Tuning) -> None:
        # An iWARP driver makes the queue pair ready itself, and goes straight to "established".
        if self._expect("connect_response", "established").name == "connect_response":
            self._make_ready(connection, queue_pair, tuning)
            check(self._library.rdma_establish(connection), "confirm a connection")

    def join(self, group: str) -> Address:
        """Returns where the group is. Queue pairs have still to attach to it."""
        member = self._bound(cm_abi.RDMA_PS_UDP)
        check(self._library.rdma_join_multicast(member, self._socket_address(group), None), f"join {group}")
        path = self._expect("multicast_join").path
        gid = socket.inet_ntop(socket.AF_INET6, bytes(path.grh.dgid.raw))
        return Address(gid, path.grh.sgid_index, path.dlid, path.grh.traffic_class, service_level=path.sl)

    def _bound(self, port_space: int) -> int:
        pointer = ctypes.c_void_p()
        check(self._library.rdma_create_id(self._channel, pointer, None, port_space), "make an rdma_cm identifier")
        identifier = created(pointer.value, "make an rdma_cm identifier")
        self._cleanup.callback(self._library.rdma_destroy_id, identifier)
        option = (cm_abi.RDMA_OPTION_ID, cm_abi.RDMA_OPTION_ID_TOS, bytes([self._traffic_class]), 1)
        check(self._library.rdma_set_option(identifier, *option), "set the traffic class")
        check(self._library.rdma_bind_addr(identifier, self._socket_address(self._address)), f"bind {self._address}")
        self._require_own_device(identifier)
        return identifier

    def _require_own_device(self, identifier: int) -> None:
        """The kernel chooses the device by the address, and two devices may share an interface."""
        context = cm_abi.rdma_cm_id.from_address(identifier).verbs
        chosen = "no device"
        if context:
            chosen = ibv_abi.load().ibv_get_device_name(ibv_abi.ibv_context.from_address(context).device).decode()
        if chosen != self._device:
            raise VerbsError(errno.ENODEV, f"rdma_cm takes {chosen} for {self._address}, and not {self._device}")

    def _resolve(self, identifier: int, peer: str, port: int) -> None:
        target = self._socket_address(peer, port)
        if self._library.rdma_resolve_addr(identifier, None, target, _RESOLVE_MS):
            raise NotConnectedError("addr_error")
        self._expect("addr_resolved")

    def _socket_address(self, text: str, port: int = 0) -> bytes:
        address = ipaddress.ip_address(text)
        if address.version == 4:
            return struct.pack("=HH4s8x", socket.AF_INET, socket.htons(port), address.packed)
        scope = socket.if_nametoindex(self._interface) if address.is_link_local else 0
        return struct.pack("=HH4x16sI", socket.AF_INET6, socket.htons(port), address.packed, scope)

    def _make_ready(self, connection: int, queue_pair: QueuePair, tuning: Tuning) -> None:
        queue_pair = cast(IbvQueuePair, queue_pair)
        for state in (ibv_abi.IBV_QPS_INIT, ibv_abi.IBV_QPS_RTR, ibv_abi.IBV_QPS_RTS):
            attributes, mask = ibv_abi.ibv_qp_attr(qp_state=state), ctypes.c_int()
            check(self._library.rdma_init_qp_attr(connection, attributes, mask), "ask rdma_cm for a path")
            # The mask decides whether these count.
            attributes.path_mtu, attributes.timeout = ibv_abi.MTUS[tuning.mtu], tuning.timeout
            if mask.value:
                queue_pair.modify(attributes, mask.value, "take rdma_cm's path")

    def _expect(self, *names: str) -> _Event:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._events.poll(_GLANCE_SECONDS * 1000):
            self._check_time()
            if time.monotonic() > deadline:
                raise NotConnectedError("timeout")
        event = self._take_event()
        if event.name not in names:
            raise NotConnectedError(event.name)
        return event

    def _take_event(self) -> _Event:
        pointer = ctypes.c_void_p()
        check(self._library.rdma_get_cm_event(self._channel, pointer), "read an rdma_cm event")
        raw = cm_abi.rdma_cm_event.from_address(created(pointer.value, "read an rdma_cm event"))
        name = cm_abi.EVENTS[raw.event] if raw.event < len(cm_abi.EVENTS) else f"event_{raw.event}"
        event = _Event(name, raw.id, ibv_abi.ibv_ah_attr.from_buffer_copy(raw.param.ud.ah_attr))
        # Destroying an identifier waits until its events are acknowledged.
        self._library.rdma_ack_cm_event(pointer)
        if name == "connect_request":
            self._cleanup.callback(self._library.rdma_destroy_id, event.identifier)
        return event


def _offer(queue_pair: QueuePair, tuning: Tuning) -> cm_abi.rdma_conn_param:
    queue_pair = cast(IbvQueuePair, queue_pair)
    return cm_abi.rdma_conn_param(
        responder_resources=queue_pair.reads_in_flight,
        initiator_depth=queue_pair.reads_in_flight,
        retry_count=tuning.retry_count,
        rnr_retry_count=_RNR_RETRIES,
        qp_num=queue_pair.number,
    )
