"""Address handles, and the checks that they share with a queue pair's path."""

from __future__ import annotations

import errno
from typing import Any

from ...core.device import Device
from ...core.packets import ip_address
from ...core.work import Address
from ...errors import error
from .objects import Object

_FLOW_LABEL_MASK = 0xFFFFF


def address_of(device: Device, fields: Any) -> Address:
    """From `abi.ADDRESS` or `abi.PATH`. RoCE has no LIDs, so it needs a GID at both ends."""
    if not fields.is_global or fields.port != 1:
        raise error(errno.EINVAL)
    if fields.gid_index not in device.gids:
        raise error(errno.ENODATA)
    source = device.source_address(fields.gid_index)
    if source is None or len(source) != len(ip_address(fields.gid)) or not any(fields.gid):
        raise error(errno.EINVAL)
    return Address(fields.gid, fields.gid_index, fields.traffic_class, fields.flow_label & _FLOW_LABEL_MASK)


class AddressHandle(Object):
    def __init__(self, address: Address) -> None:
        self.address = address
