"""Reach a node set through ClusterShell, with no inventory and no Ansible."""

import configparser

from rdmacheck.errors import InputError

try:
    # It reads defaults.conf as it loads, so this comes before any module here imports a part of ClusterShell.
    import ClusterShell.Defaults  # noqa: F401
except (configparser.Error, ValueError) as error:
    raise InputError(
        f"cannot read ClusterShell's defaults.conf: {' '.join(str(error).split()):.300}. "
        "Look in /etc/clustershell, ~/.config/clustershell and $CLUSTERSHELL_CFGDIR."
    ) from None
