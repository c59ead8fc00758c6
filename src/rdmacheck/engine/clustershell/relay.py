"""How ClusterShell's relay is started on a gateway, and how it is to reach the hosts."""

import os
import shlex

from rdmacheck.engine.clustershell.ssh import OPTIONS

#: What ClusterShell calls a task's info.
RELAY_SETTINGS = {
    "ssh_options": shlex.join(OPTIONS),
    "tree_default:distant_workername": "ssh",
    # It is for the gateway's ssh configuration to say.
    "connect_timeout": 0,
    # No two answers are alike, so there is nothing to gain by holding them back.
    "grooming_delay": 0,
    # It starts at once all that it is sent, so that each host's deadline is known here.
    "fanout": 1 << 20,
}
PYTHON_VARIABLE = "CLUSTERSHELL_GW_PYTHON_EXECUTABLE"
_LOG_FOLDER = "CLUSTERSHELL_GW_LOG_DIR"
_PASSED_ON = (
    "PYTHONPATH",
    PYTHON_VARIABLE,
    _LOG_FOLDER,
    "CLUSTERSHELL_GW_LOG_LEVEL",
    "CLUSTERSHELL_GW_B64_LINE_LENGTH",
)


def relay_command() -> str:
    """With the variables that clush passes on. Unless one asks for a log, the relay writes none."""
    settings = {PYTHON_VARIABLE: "python3", _LOG_FOLDER: os.devnull}
    settings |= {name: os.environ[name] for name in _PASSED_ON if os.environ.get(name)}
    assignments = [f"{name}={value}" for name, value in settings.items()]
    return shlex.join(["env", *assignments, settings[PYTHON_VARIABLE], "-B", "-m", "ClusterShell.Gateway"])
