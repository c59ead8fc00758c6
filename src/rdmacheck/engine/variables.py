"""`-e NAME=VALUE` for a node set, which has no inventory to hold its variables."""

import shlex
from collections.abc import Iterable

from rdmacheck.errors import InputError

PYTHON = "ansible_python_interpreter"
#: Those that can have one value for all hosts, and have no option of their own.
_KNOWN = ("rdmacheck_devices", "rdmacheck_gids", "rdmacheck_agent_port", PYTHON)
_INSTEAD = {
    "ansible_become": "--sudo",
    "ansible_user": "User in your ssh configuration",
    "rdmacheck_plan": "--plan",
    "rdmacheck_audit_policy": "--policy",
    "rdmacheck_audit_baseline": "--baseline",
}


def parse_variables(given: Iterable[str]) -> dict[str, str]:
    """A variable that would have no effect is refused."""
    try:
        settings = [word.partition("=") for text in given for word in shlex.split(text)]
    except ValueError as error:
        raise InputError(f"-e: {error}") from None
    for name, equals, _ in settings:
        if name in _INSTEAD:
            raise InputError(f"-e {name} needs an inventory; with -w, use {_INSTEAD[name]}")
        if name not in _KNOWN or not equals:
            raise InputError(f"-e {name:.60}: with -w, write NAME=VALUE for one of {', '.join(_KNOWN)}")
    return {name: value for name, _, value in settings}
