"""The commands by which the driver makes and destroys things, and asks for statistics."""

from __future__ import annotations

import errno
import struct
from typing import Callable, TypeVar

from ...core.device import Device
from ...core.packets import ip_address
from ...core.queue_pair import PATH_MTUS
from ...core.work import Address
from ...drivers.erdma import statistics_response
from ...errors import refusal
from ..cable import Cable
from ..ram import Pages, Ram
from . import regions
from .fields import bits, object_number
from .queue_pair import Queue, QueuePair
from .regions import Protection, Region
from .requests import PATH, Path
from .rings import LARGEST_DEPTH_SHIFT, CompletionQueue, EventQueue, RequestRing

VECTORS = 32
PAGE_SHIFT = 12
#: Where each kind of doorbell begins in BAR 0.
SEND_DOORBELLS, RECEIVE_DOORBELLS, COMPLETION_DOORBELLS = 0x1000, 0x61000, 0x79000

_VERSION = 0x00010000
_HAS_ATOMICS, _HAS_USER_DOORBELLS = 1 << 7, 1 << 3
# As powers of two: GIDs, completions, receives, address handles and the bytes of a region.
_LIMITS = 5 << 48 | LARGEST_DEPTH_SHIFT << 40 | 13 << 16 | 12 << 8 | 31
_QUEUE_PAIRS_IN_1024S = 4
_USER_REGION, _PHYSICAL_REGION = 0, 2
_DATAGRAM_QUEUE_PAIR = 1
_ATTRIBUTE_BITS = {"qkey": 1, "address": 2, "send_psn": 3, "receive_psn": 4, "remote_qpn": 5}

_NUMBER = struct.Struct("<8xI")
_NEW_EVENT_QUEUE = struct.Struct("<8xQBBB")  # address, vector, number, depth
_NEW_COMPLETION_QUEUE = struct.Struct("<8xIQI8xI")  # shape, address, pages, offset
_NEW_REGION = struct.Struct("<8xIIQII4Q")  # key, kind, start, length, pages, their addresses
# Each of these for the send queue and then the receive queue: size, completion queue, address, pages, more pages.
_NEW_QUEUE_PAIR = struct.Struct("<8x2I2I2Q2I16x24s24s4xI")
_QUEUE_PAIR_CHANGE = struct.Struct(f"<8x6I{PATH.size}s")  # state, peer, mask, Q_Key, receive PSN, send PSN, path
_HANDLE = struct.Struct(f"<8xII{PATH.size}s")  # domain, number, path
_GID = struct.Struct("<8xI16s")
_QUERY = struct.Struct("<16xQI")  # where the response goes, and how long it may be

Thing = TypeVar("Thing")


def _find(things: dict[int, Thing], number: int, kind: str) -> Thing:
    if number not in things:
        raise refusal(errno.EINVAL, f"there is no {kind} {number}")
    return things[number]


class Firmware:
    """A command returns its two words of result as one number, the first in the low half. It fails with OSError."""

    def __init__(self, ram: Ram, cable: Cable, core: Device, interrupts: set[int]) -> None:
        self._ram, self._cable, self._core, self._interrupts = ram, cable, core, interrupts
        self.event_queues: dict[int, EventQueue] = {}
        self.completion_queues: dict[int, CompletionQueue] = {}
        self.queue_pairs: dict[int, QueuePair] = {}
        self._regions: dict[int, Region] = {}
        self._gids: dict[int, bytes] = {}
        #: By domain, and then by number.
        self._handles: dict[int, dict[int, Address]] = {}

    def execute(self, command: bytes) -> int:
        header = int.from_bytes(command[:8], "little")
        code = bits(header, 25, 24), bits(header, 23, 16)
        if code not in _COMMANDS:
            raise refusal(errno.EOPNOTSUPP, "module {} has no command {}".format(*code))
        try:
            return _COMMANDS[code](self, command) or 0
        except struct.error:
            raise refusal(errno.EINVAL, "the command is too short") from None

    # The card

    def _query_device(self, command: bytes) -> int:
        flags = _HAS_ATOMICS | _HAS_USER_DOORBELLS
        return (regions.PHYSICAL_KEY << 32 | _QUEUE_PAIRS_IN_1024S << 16) << 64 | _LIMITS | flags << 24

    def _query_version(self, command: bytes) -> int:
        return _VERSION

    def _allocate_doorbells(self, command: bytes) -> int:
        """All programs share three pages. The driver maps the receive page for completions, and the other way round."""
        send, receive, completion = (
            at >> PAGE_SHIFT for at in (SEND_DOORBELLS, RECEIVE_DOORBELLS, COMPLETION_DOORBELLS)
        )
        return completion << 48 | receive << 32 | send

    def _have_nothing_to_do(self, command: bytes) -> None:
        return

    def _set_mtu(self, command: bytes) -> None:
        follow_mtu(self._core, *_NUMBER.unpack_from(command))

    def _get_statistics(self, command: bytes) -> None:
        address, room = _QUERY.unpack_from(command)
        response = statistics_response(self._core)
        if room < len(response):
            raise refusal(errno.EINVAL, f"the statistics need {len(response)} bytes, not {room}")
        self._ram.write(address, response)

    # Addresses

    def _set_gid(self, command: bytes) -> None:
        word, gid = _GID.unpack_from(command)
        if bits(word, 31, 31):
            self._gids.pop(bits(word, 15, 0), None)
        else:
            self._gids[bits(word, 15, 0)] = gid
        self._core.set_gids(self._gids)

    def _learn_path(self, packed: bytes) -> Address:
        path = Path.unpack(packed)
        self._cable.next_hops[ip_address(path.address.gid)] = path.next_hop
        return path.address

    def _create_handle(self, command: bytes) -> None:
        domain, number, path = _HANDLE.unpack_from(command)
        self._handles.setdefault(domain, {})[number] = self._learn_path(path)

    def _destroy_handle(self, command: bytes) -> None:
        domain, number, _ = _HANDLE.unpack_from(command)
        self._handles.get(domain, {}).pop(number, None)

    # Memory

    def _register(self, command: bytes) -> None:
        key, kind, start, length, pages, *addresses = _NEW_REGION.unpack_from(command)
        domain, rights, shift, levels = bits(kind, 31, 12), bits(kind, 5, 1), bits(pages, 31, 27), bits(pages, 21, 20)
        if bits(kind, 7, 6) == _PHYSICAL_REGION:
            region = Region.physical(self._ram, domain, rights)
        elif bits(kind, 7, 6) == _USER_REGION and levels <= 1:
            count = bits(pages, 19, 0)
            listed = self._ram.page_table(addresses[0], count) if levels else addresses[:count]
            region = Region(Pages(self._ram, listed, shift, start % (1 << shift)), start, length, domain, rights)
        else:
            raise refusal(errno.EOPNOTSUPP, "the card has neither fast registration nor deep page tables")
        self._regions[_key(key)] = region

    def _deregister(self, command: bytes) -> None:
        key = _key(*_NUMBER.unpack_from(command))
        _find(self._regions, key, "region").revoke()
        del self._regions[key]

    # Queues

    def _create_event_queue(self, command: bytes) -> None:
        address, vector, number, depth = _NEW_EVENT_QUEUE.unpack_from(command)
        if vector >= VECTORS:
            raise refusal(errno.EINVAL, f"there is no vector {vector}")
        pages = Pages.contiguous(self._ram, address)
        self.event_queues[number] = EventQueue(pages, 1 << depth, self._interrupts, vector)

    def _destroy_event_queue(self, command: bytes) -> None:
        self.event_queues.pop(_NEW_EVENT_QUEUE.unpack_from(command)[2], None)

    def _create_completion_queue(self, command: bytes) -> None:
        shape, address, layout, offset = _NEW_COMPLETION_QUEUE.unpack_from(command)
        listed = self._ram.page_table(address, bits(layout, 31, 16)) if bits(layout, 15, 15) else [address]
        pages = Pages(self._ram, listed, PAGE_SHIFT + bits(shape, 23, 20), offset)
        number, events = object_number(shape), _find(self.event_queues, bits(layout, 9, 0), "event queue")
        self.completion_queues[number] = CompletionQueue(pages, 1 << bits(shape, 31, 24), number, events)

    def _destroy_completion_queue(self, command: bytes) -> None:
        self.completion_queues.pop(_NUMBER.unpack_from(command)[0], None)

    def _queue(self, size: int, completions: int, address: int, layout: int, more_pages: bytes) -> Queue:
        count, is_table = bits(layout, 11, 1), bits(layout, 0, 0)
        listed = self._ram.page_table(address, count) if is_table else (address, *struct.unpack("<3Q", more_pages))
        shift, offset = PAGE_SHIFT + bits(completions, 31, 28), bits(layout, 31, 12) << PAGE_SHIFT
        ring = RequestRing(Pages(self._ram, listed[:count], shift, offset), 1 << bits(size, 31, 20))
        return Queue(ring, _find(self.completion_queues, bits(completions, 23, 0), "completion queue"))

    def _create_queue_pair(self, command: bytes) -> None:
        *fields, kind = _NEW_QUEUE_PAIR.unpack_from(command)
        number, domain = map(object_number, fields[:2])
        # Only a program's queue pair has doorbells that were allocated.
        is_kernels = not bits(fields[2], 25, 25)
        physical = Region.physical(self._ram, domain, regions.LOCAL_READ | regions.LOCAL_WRITE) if is_kernels else None
        handles = self._handles.setdefault(domain, {}) if bits(kind, 3, 0) == _DATAGRAM_QUEUE_PAIR else None
        queues = self._queue(*fields[::2]), self._queue(*fields[1::2])
        protection = Protection(self._regions, domain, physical)
        self.queue_pairs[number] = QueuePair(self._core, number, queues, protection, handles, is_kernels)

    def _queue_pair(self, command: bytes) -> QueuePair:
        return _find(self.queue_pairs, object_number(*_NUMBER.unpack_from(command)), "queue pair")

    def _modify_queue_pair(self, command: bytes) -> None:
        state, peer, mask, qkey, receive_psn, send_psn, path = _QUEUE_PAIR_CHANGE.unpack_from(command)
        queue_pair = self._queue_pair(command)
        given = {"qkey": qkey, "send_psn": send_psn, "receive_psn": receive_psn, "remote_qpn": object_number(peer)}
        if mask >> _ATTRIBUTE_BITS["address"] & 1:
            given["address"] = self._learn_path(path)
        changes = {name: value for name, value in given.items() if mask >> _ATTRIBUTE_BITS[name] & 1}
        queue_pair.modify(bits(state, 31, 24), queue_pair.attributes._replace(**changes))

    def _query_queue_pair(self, command: bytes) -> int:
        queue_pair = self._queue_pair(command)
        attributes = queue_pair.attributes
        return queue_pair.state << 48 | bits(attributes.receive_psn, 23, 0) << 24 | bits(attributes.send_psn, 23, 0)

    def _destroy_queue_pair(self, command: bytes) -> None:
        core = self._queue_pair(command).core
        self._core.destroy_queue_pair(core)
        del self.queue_pairs[core.number]


def follow_mtu(core: Device, interface_mtu: int) -> None:
    """As the driver reckons the port's MTU: with no room left for headers."""
    core.active_mtu = max((size for size in PATH_MTUS if size <= interface_mtu), default=PATH_MTUS[0])


def _key(word: int) -> int:
    return object_number(word) << 8 | bits(word, 27, 20)


_RDMA, _COMMON = 0, 1
_COMMANDS: dict[tuple[int, int], Callable[[Firmware, bytes], int | None]] = {
    (_RDMA, 0): Firmware._query_device,
    (_RDMA, 1): Firmware._create_queue_pair,
    (_RDMA, 2): Firmware._destroy_queue_pair,
    (_RDMA, 3): Firmware._modify_queue_pair,
    (_RDMA, 4): Firmware._create_completion_queue,
    (_RDMA, 5): Firmware._destroy_completion_queue,
    # Flush again: a failed queue pair has flushed each request as its doorbell rang.
    (_RDMA, 6): Firmware._have_nothing_to_do,
    (_RDMA, 8): Firmware._register,
    (_RDMA, 9): Firmware._deregister,
    (_RDMA, 14): Firmware._set_gid,
    (_RDMA, 15): Firmware._create_handle,
    (_RDMA, 16): Firmware._destroy_handle,
    (_RDMA, 17): Firmware._query_queue_pair,
    (_COMMON, 0): Firmware._create_event_queue,
    (_COMMON, 1): Firmware._destroy_event_queue,
    (_COMMON, 2): Firmware._query_version,
    (_COMMON, 3): Firmware._set_mtu,
    (_COMMON, 4): Firmware._get_statistics,
    # The size of the guest's pages, which on x86 is always the card's.
    (_COMMON, 5): Firmware._have_nothing_to_do,
    (_COMMON, 8): Firmware._allocate_doorbells,
    # Free the doorbells, which are shared.
    (_COMMON, 9): Firmware._have_nothing_to_do,
}
