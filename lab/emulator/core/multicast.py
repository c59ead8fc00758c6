"""Multicast groups: who is attached, and who gets a copy."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from ..errors import refusal
from . import opcodes
from .faults import MULTICAST_LEAK
from .packets import Packet, Route, decode, ip_address, is_multicast

if TYPE_CHECKING:
    from .device import Device
    from .queue_pair import QueuePair

_MAX_GROUPS = 8192
_MAX_MEMBERS = 56


class Groups:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.capacity = _MAX_GROUPS if device.profile.multicast else 0
        self._members: dict[bytes, list[QueuePair]] = {}

    def attach(self, queue_pair: QueuePair, gid: bytes) -> None:
        group = self._group(queue_pair, gid)
        members = self._members.get(group, [])
        if queue_pair in members:
            return
        if len(members) >= _MAX_MEMBERS or (not members and len(self._members) >= _MAX_GROUPS):
            raise refusal(errno.ENOMEM, f"a device holds {_MAX_GROUPS} groups of {_MAX_MEMBERS} queue pairs")
        if not members and self._device.profile.multicast_loopback:
            self._device.link.join(group)
        self._members[group] = [*members, queue_pair]

    def detach(self, queue_pair: QueuePair, gid: bytes) -> None:
        group = self._group(queue_pair, gid)
        if queue_pair not in self._members.get(group, ()):
            raise refusal(errno.EINVAL, "the queue pair is not attached to that group")
        self._remove(queue_pair, group)

    def detach_everywhere(self, queue_pair: QueuePair) -> None:
        for group in [group for group, members in self._members.items() if queue_pair in members]:
            self._remove(queue_pair, group)

    def _group(self, queue_pair: QueuePair, gid: bytes) -> bytes:
        if not self._device.profile.multicast:
            raise refusal(errno.EOPNOTSUPP, "the device has no multicast")
        group = ip_address(gid)
        if queue_pair.transport != opcodes.UD or not is_multicast(group):
            raise refusal(errno.EINVAL, "multicast takes a UD queue pair and a multicast GID")
        return group

    def _remove(self, queue_pair: QueuePair, group: bytes) -> None:
        self._members[group].remove(queue_pair)
        if not self._members[group]:
            del self._members[group]
            if self._device.profile.multicast_loopback:
                self._device.link.leave(group)

    def deliver(self, packet: Packet, sender: QueuePair | None = None) -> None:
        members = self._members.get(packet.destination, [])
        if MULTICAST_LEAK in self._device.faults:
            members = [each for each in self._device.queue_pairs.values() if each.transport == opcodes.UD]
        for member in members:
            if member is not sender and member.accepts(packet):
                member.receive(packet)

    def loop_back(self, route: Route, datagram: bytes, sender: QueuePair) -> None:
        """Copy a sent packet to local members, where the device does that and not the IP stack."""
        if self._device.profile.multicast_loopback and is_multicast(route.destination):
            packet = decode(datagram)
            if packet is not None:
                self.deliver(packet, sender)
