"""The site's tree of gateways, from ClusterShell's topology.conf. Slurm's file of that name is another matter."""

import socket
import warnings
from pathlib import Path
from typing import Any

from ClusterShell.Defaults import Defaults, config_paths
from ClusterShell.NodeSet import set_std_group_resolver
from ClusterShell.Topology import TopologyError, TopologyParser

from rdmacheck.engine.clustershell.groups import resolver
from rdmacheck.engine.clustershell.nodeset import LIBRARY_ERRORS, in_words, most_names, require_names
from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text

#: A site may be larger than one node set.
_MOST_NAMES = 200_000
_MOST_BYTES = 1 << 20
_TURN_OFF = "To reach hosts directly, set `auto_tree: no` under [task.default] in ClusterShell's defaults.conf."


def this_host() -> str:
    """The root of the tree, by the name that clush goes by."""
    return socket.gethostname().partition(".")[0]


def find_gateway_tree() -> Any | None:
    """The TopologyTree that clush would follow from here, if any."""
    present = [path for path in map(Path, config_paths("topology.conf")) if path.exists()]
    if not present or not Defaults(config_paths("defaults.conf")).auto_tree:
        return None
    path = present[-1]
    # ClusterShell takes a file that it cannot read for an empty one.
    text = read_text(path, _MOST_BYTES)
    try:
        return _parse(path, text)
    except (TopologyError, InputError, *LIBRARY_ERRORS) as error:
        raise InputError(f"{path}: cannot follow ClusterShell's gateways: {_problem(error)}. {_TURN_OFF}") from None


def _parse(path: Path, text: str) -> Any:
    node_sets = (side for line in text.splitlines() if not line.lstrip().startswith("#") for side in line.split(":"))
    if sum(map(most_names, node_sets)) > _MOST_NAMES:
        raise InputError(f"it names more than {_MOST_NAMES:,} hosts")
    set_std_group_resolver(resolver())
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        tree = TopologyParser(path).tree(this_host())
    for group in tree:
        if group.children():
            require_names(group.nodeset)
    return tree


def _problem(error: Exception) -> str:
    if "not a valid root" in str(error):
        return f"no route starts at this host, {this_host()}"
    if "Invalid configuration file" in str(error):
        # The parser's own complaint has the line, unless it is that the section's former name is missing too.
        complaint = " ".join(str(error.__context__).split())
        return "it has no section [routes]" if "No section:" in complaint else complaint[:300]
    return in_words(error)[:300].rstrip("!")
