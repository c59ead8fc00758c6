"""The nodes that iblinkinfo and ibqueryerrors name. Only an adapter whose description names its host is a host's."""

import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block
from rdmacheck.audit.sources.pasted.labels import is_device
from rdmacheck.audit.sources.pasted.record import Address, Record
from rdmacheck.evidence.snapshot import NAMELESS_HOST, Device

#: Stands for the device on a node that is no host.
_PORTS = "port"
#: As rdma-ndd and OFED write it.
_HOST_AND_DEVICE = re.compile(r"(?P<host>[A-Za-z0-9][\w.-]*) (?P<device>\S+)")


def port_on(block: Block, description: str, guid: str, port: int, *, is_switch: bool) -> tuple[Record, Address]:
    description = " ".join(description.split())
    named = None if is_switch else _HOST_AND_DEVICE.fullmatch(description)
    if named and named["host"] != NAMELESS_HOST and _is_adapter(named["device"]):
        return block.record_of(named["host"]), Address(named["device"], port)
    # Descriptions from the factory are all alike.
    name, node_guid = description or "node", values.guid(guid)
    namesake = block.paste.records.get(name)
    if not is_switch or (namesake and namesake.host.devices.get(_PORTS, Device()).node_guid != node_guid):
        name = f"{name} 0x{int(guid or '0', 16):x}"
    record = block.record_of(name)
    record.host.role = "switch" if is_switch else "other"
    record.device(_PORTS).node_guid = node_guid
    return record, Address(_PORTS, port)


def _is_adapter(name: str) -> bool:
    return is_device(name) or bool(re.fullmatch(r"HCA-\d+", name, re.IGNORECASE))
