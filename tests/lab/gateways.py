"""Reach a lab through ClusterShell's gateways."""

import base64
import functools
import subprocess
from pathlib import Path

import ClusterShell

from rdmacheck.engine.clustershell.topology import this_host

#: On a node, a Python that has ClusterShell.
RELAY_PYTHON = "/tmp/relay/python"
_INSTALL = f"""\
mkdir -p /tmp/relay && base64 -d | tar -xC /tmp/relay
printf '#!/bin/sh\\nPYTHONPATH=/tmp/relay exec python3 "$@"\\n' > {RELAY_PYTHON} && chmod +x {RELAY_PYTHON}
"""


@functools.cache
def _packed_clustershell():
    command = ["tar", "-cC", Path(ClusterShell.__file__).parents[1], "ClusterShell"]
    return base64.b64encode(subprocess.run(command, capture_output=True, check=True).stdout).decode()


def through_gateways(lab, folder, gateways=("node1", "node2"), routes=None):
    """(variables to add to the environment, arguments to add to -w).

    Unless `routes` says otherwise, any of the gateways leads to all other nodes. Gateways are reached directly.
    """
    for node in gateways:
        if lab.run(node, f"test -x {RELAY_PYTHON} || echo missing").stdout:
            lab.run(node, _INSTALL, input=_packed_clustershell())
    pool, others = ",".join(gateways), ",".join(node for node in lab.nodes if node not in gateways)
    lines = routes or [f"HERE: {pool}", f"{pool}: {others}"]
    (folder / "topology.conf").write_text("\n".join(["[routes]", *lines, ""]).replace("HERE", this_host()))
    environment = {"CLUSTERSHELL_CFGDIR": str(folder), "CLUSTERSHELL_GW_PYTHON_EXECUTABLE": RELAY_PYTHON}
    return environment, ("--ssh-config", str(lab.ssh_config))
