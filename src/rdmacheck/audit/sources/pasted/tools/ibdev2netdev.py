"""`ibdev2netdev`, which ties each port to its interface."""

import re

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.record import Address

_ROW = re.compile(r"(?P<device>\w{1,99}) port (?P<port>\d{1,3}) ==> (?P<netdev>\S{1,99}) \((?P<state>Up|Down)\)", re.I)


def _read(block: Block) -> None:
    for line in block.lines:
        row = _ROW.match(line.text)
        if row is None:
            block.skip(line)
            continue
        address = Address(row["device"], int(row["port"]))
        block.record.describe(address, "netdev", row["netdev"], line)
        # The state is the interface's. On InfiniBand, RDMA works with IPoIB down.
        port = block.record.port(address)
        if row["state"].lower() == "down" and port.state is None and not row["netdev"].startswith("ib"):
            port.state = "DOWN"


TOOL = Tool("ibdev2netdev", _read, _ROW.match)
