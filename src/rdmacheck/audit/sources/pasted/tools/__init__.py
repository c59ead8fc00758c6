"""The table of tools whose output can be pasted."""

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import TELLING_CHARACTERS
from rdmacheck.audit.sources.pasted.tools import (
    ethtool,
    ibdev2netdev,
    iblinkinfo,
    ibqueryerrors,
    ibstat,
    ibstatus,
    ibv_devinfo,
    mlxlink,
    node_exporter,
    perfquery,
    rdma_json,
    rdma_link,
    rdma_statistic,
    sysfs_listing,
)

#: They are read in this order. Those that name devices come first, since the rest find ports by LID or by interface.
TOOLS = (
    ibstat.TOOL,
    ibstatus.TOOL,
    ibv_devinfo.TOOL,
    ibdev2netdev.TOOL,
    rdma_link.TOOL,
    rdma_statistic.TOOL,
    rdma_json.TOOL,
    node_exporter.TOOL,
    iblinkinfo.TOOL,
    ibqueryerrors.TOOL,
    sysfs_listing.TOOL,
    perfquery.TOOL,
    ethtool.TOOL,
    mlxlink.TOOL,
    mlxlink.JSON_TOOL,
)


def _skip_all(block: Block) -> None:
    for line in block.lines:
        block.skip(line)


UNKNOWN_TOOL = Tool("another tool", _skip_all, prints=lambda _: False)


def is_output(text: str) -> bool:
    """Whether one of the tools prints such a line."""
    start = text[:TELLING_CHARACTERS]
    return any(tool.prints(start) for tool in TOOLS)
