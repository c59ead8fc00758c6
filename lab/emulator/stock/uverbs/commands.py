"""The table of uverbs commands. One that is not here gets EOPNOTSUPP, as from a driver that lacks it."""

from __future__ import annotations

import errno
import mmap
import os
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ...errors import error
from ..layout import Layout
from . import abi, limits, memory
from .addresses import AddressHandle, address_of
from .events import Events
from .memory import Process, ProtectionDomain, Region
from .objects import Object
from .queue_pair import QueuePair
from .queues import CompletionQueue, ReceiveQueue

if TYPE_CHECKING:
    from .context import Context

GET_CONTEXT = 0
_NEW_PLACE, _NEW_DOMAIN, _NEW_ACCESS = 1, 2, 4
_NEW_DEPTH, _NEW_LIMIT = 1, 2


class Answer(NamedTuple):
    core: bytes = b""
    driver: bytes = b""
    #: What the extended form of the command adds to `core`.
    extension: bytes = b""
    descriptors: tuple[int, ...] = ()
    #: Bytes for other places in the program's memory.
    stores: tuple[tuple[int, bytes], ...] = ()


class Command(NamedTuple):
    handler: Callable[[Context, Any], Answer]
    request: Layout
    answer: Layout = abi.NOTHING
    creates: bool = False

    def run(self, context: Context, request: Any) -> Answer:
        if self.creates:
            context.objects.require_room()
        return self.handler(context, request)


def _require(condition: object, code: int = errno.EINVAL) -> None:
    if not condition:
        raise error(code)


def _destroy(kind: type[Object], context: Context, request: Any) -> Answer:
    return Answer(context.objects.destroy(context.objects.get(request.handle, kind)))


# The device


def _get_context(context: Context, request: Any) -> Answer:
    return Answer(abi.CONTEXT.pack(completion_vectors=1), descriptors=(context.open_events(),))


def _query_device(context: Context, request: Any) -> Answer:
    extension = abi.DEVICE_EXTENSION.pack(capabilities=limits.CAPABILITIES)
    return Answer(limits.describe_device(context.daemon), extension=extension)


def _query_port(context: Context, request: Any) -> Answer:
    _require(request.port == 1)
    context.daemon.catch_up()
    return Answer(limits.describe_port(context.daemon))


# Memory and addresses


def _make_domain(context: Context, request: Any) -> Answer:
    return Answer(abi.HANDLE.pack(handle=context.objects.add(ProtectionDomain()).handle))


def _register(context: Context, request: Any) -> Answer:
    _require((request.start - request.iova) % mmap.PAGESIZE == 0)
    memory.check_access(request.access)
    domain = context.objects.get(request.domain, ProtectionDomain)
    _require(request.length and request.start + request.length < 2**64)
    _require(len(context.process_files) == 2, errno.EMFILE)
    contents, mappings = context.process_files
    memory.require_mapped(mappings, request.start, request.length, request.access)
    inode = os.fstat(contents).st_ino
    process = context.processes[inode] = context.processes.get(inode) or Process(contents)
    region = context.objects.add(Region(process, request.start, request.length, request.iova, request.access))
    region.move_to(domain)
    return Answer(abi.REGISTERED.pack(handle=region.handle, lkey=region.key, rkey=region.key))


def _reregister(context: Context, request: Any) -> Answer:
    """rxe changes a region's domain and access, and not its place."""
    region = context.objects.get(request.handle, Region)
    _require(0 < request.flags <= _NEW_PLACE | _NEW_DOMAIN | _NEW_ACCESS)
    _require(not request.flags & _NEW_PLACE, errno.EOPNOTSUPP)
    if request.flags & _NEW_ACCESS:
        memory.check_access(request.access)
    if request.flags & _NEW_DOMAIN:
        region.move_to(context.objects.get(request.domain, ProtectionDomain))
    if request.flags & _NEW_ACCESS:
        region.access = request.access
    return Answer(abi.REREGISTERED.pack(lkey=region.key, rkey=region.key))


def _make_address(context: Context, request: Any) -> Answer:
    domain = context.objects.get(request.domain, ProtectionDomain)
    address = address_of(context.device, abi.ADDRESS.unpack(request.address))
    handle = context.objects.add(AddressHandle(address), domain).handle
    return Answer(abi.HANDLE.pack(handle=handle), abi.DRIVER_NUMBER.pack(number=handle))


# Completion queues


def _make_channel(context: Context, request: Any) -> Answer:
    return Answer(abi.HANDLE.pack(), descriptors=(context.open_channel(),))


def _make_cq(context: Context, request: Any) -> Answer:
    _require(0 < request.entries <= limits.COMPLETIONS and request.vector == 0)
    channel = Events(context.channel(request.channel), request.user) if request.channel >= 0 else None
    cq = context.objects.add(CompletionQueue(context.arena, request.entries, context.events_of(request.user), channel))
    return Answer(abi.CQ.pack(handle=cq.handle, entries=cq.ring.capacity), cq.ring.mapping)


def _make_extended_cq(context: Context, request: Any) -> Answer:
    _require(not request.reserved)
    _require(not request.flags, errno.EOPNOTSUPP)
    return _make_cq(context, request)


def _resize_cq(context: Context, request: Any) -> Answer:
    cq = context.objects.get(request.handle, CompletionQueue)
    _require(0 < request.entries <= limits.COMPLETIONS)
    cq.ring = cq.ring.resized(request.entries)
    return Answer(abi.RESIZED_CQ.pack(entries=cq.ring.capacity), cq.ring.mapping)


def _arm(context: Context, request: Any) -> Answer:
    context.objects.get(request.handle, CompletionQueue).arm(bool(request.solicited_only))
    return Answer()


# Shared receive queues


def _make_srq(context: Context, request: Any) -> Answer:
    domain = context.objects.get(request.domain, ProtectionDomain)
    _require(0 < request.depth <= limits.DEPTH and request.pieces <= limits.SHARED_PIECES)
    pieces, events = max(request.pieces, 1), context.events_of(request.user)
    srq = context.objects.add(ReceiveQueue(context.arena, domain, request.depth, pieces, events), domain)
    srq.limit = request.limit
    core = abi.CREATED_SRQ.pack(handle=srq.handle, depth=srq.ring.capacity, pieces=pieces)
    return Answer(core, srq.ring.mapping + abi.DRIVER_NUMBER.pack(number=srq.handle))


def _modify_srq(context: Context, request: Any) -> Answer:
    srq = context.objects.get(request.handle, ReceiveQueue)
    limit = request.limit if request.mask & _NEW_LIMIT else srq.limit
    _require(not request.mask & _NEW_LIMIT or limit <= srq.ring.capacity)
    if request.mask & _NEW_DEPTH:
        _require(max(srq.limit, 1) <= request.depth <= limits.DEPTH)
        srq.resize(request.depth)
    srq.limit = limit
    return Answer(stores=((request.mapping_address, srq.ring.mapping),) if request.mask & _NEW_DEPTH else ())


def _query_srq(context: Context, request: Any) -> Answer:
    srq = context.objects.get(request.handle, ReceiveQueue)
    return Answer(abi.SRQ.pack(depth=srq.ring.capacity, pieces=srq.pieces, limit=srq.limit))


# Queue pairs


def _make_qp(context: Context, request: Any) -> Answer:
    qp = QueuePair(context, request)
    return Answer(abi.CREATED_QP.pack(handle=qp.handle, number=qp.core.number, **qp.capacities), qp.mappings)


def _make_extended_qp(context: Context, request: Any) -> Answer:
    _require(not request.mask and not request.flags, errno.EOPNOTSUPP)
    return _make_qp(context, request)


def _settled_qp(context: Context, request: Any) -> QueuePair:
    """Packets that have arrived belong to the queue pair as it was when they came."""
    context.daemon.drain()
    return context.objects.get(request.handle, QueuePair)


def _query_qp(context: Context, request: Any) -> Answer:
    return Answer(_settled_qp(context, request).describe())


def _modify_qp(context: Context, request: Any) -> Answer:
    _settled_qp(context, request).modify(request)
    return Answer()


def _destroy_qp(context: Context, request: Any) -> Answer:
    return Answer(context.objects.destroy(_settled_qp(context, request)))


def _ring_doorbell(context: Context, request: Any) -> Answer:
    _require(not request.requests, errno.EOPNOTSUPP)
    context.objects.get(request.handle, QueuePair).take_sends()
    return Answer()


def _attach(context: Context, request: Any) -> Answer:
    context.device.groups.attach(_settled_qp(context, request).core, request.gid)
    return Answer()


def _detach(context: Context, request: Any) -> Answer:
    context.device.groups.detach(_settled_qp(context, request).core, request.gid)
    return Answer()


COMMANDS = {
    GET_CONTEXT: Command(_get_context, abi.NOTHING, abi.CONTEXT),
    1: Command(_query_device, abi.NOTHING, abi.DEVICE),
    2: Command(_query_port, abi.QUERY_PORT, abi.PORT),
    3: Command(_make_domain, abi.NOTHING, abi.HANDLE, creates=True),
    4: Command(partial(_destroy, ProtectionDomain), abi.HANDLE),
    5: Command(_make_address, abi.CREATE_ADDRESS, abi.HANDLE, creates=True),
    8: Command(partial(_destroy, AddressHandle), abi.HANDLE),
    9: Command(_register, abi.REGISTER, abi.REGISTERED, creates=True),
    11: Command(_reregister, abi.REREGISTER, abi.REREGISTERED),
    13: Command(partial(_destroy, Region), abi.HANDLE),
    17: Command(_make_channel, abi.NOTHING, abi.HANDLE),
    18: Command(_make_cq, abi.CREATE_CQ, abi.CQ, creates=True),
    19: Command(_resize_cq, abi.CQ, abi.RESIZED_CQ),
    20: Command(partial(_destroy, CompletionQueue), abi.HANDLE, abi.DESTROYED_CQ),
    23: Command(_arm, abi.ARM),
    24: Command(_make_qp, abi.CREATE_QP, abi.CREATED_QP, creates=True),
    25: Command(_query_qp, abi.HANDLE, abi.QP),
    26: Command(_modify_qp, abi.MODIFY_QP),
    27: Command(_destroy_qp, abi.HANDLE, abi.DESTROYED),
    28: Command(_ring_doorbell, abi.POST_SEND, abi.HANDLE),
    30: Command(_attach, abi.MEMBERSHIP),
    31: Command(_detach, abi.MEMBERSHIP),
    32: Command(_make_srq, abi.CREATE_SRQ, abi.CREATED_SRQ, creates=True),
    33: Command(_modify_srq, abi.MODIFY_SRQ),
    34: Command(_query_srq, abi.HANDLE, abi.SRQ),
    35: Command(partial(_destroy, ReceiveQueue), abi.HANDLE, abi.DESTROYED),
    abi.EXTENDED | 1: Command(_query_device, abi.NOTHING, abi.DEVICE),
    abi.EXTENDED | 18: Command(_make_extended_cq, abi.CREATE_CQ_EXTENDED, abi.CQ, creates=True),
    abi.EXTENDED | 24: Command(_make_extended_qp, abi.CREATE_QP_EXTENDED, abi.CREATED_QP, creates=True),
}
