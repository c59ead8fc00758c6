"""Call node code through a testinfra host."""

import shlex
from collections.abc import Mapping
from typing import Any

from rdmacheck.bundle import PYTHON_FLAGS, NodeError, build_script, read_answer

CALL_SECONDS = 120


def host_name(host: Any) -> str:
    return str(host.backend.get_hostname())


def host_variables(host: Any) -> Mapping[str, Any]:
    """Inventory variables over `ansible://`; other back ends have none."""
    variables: Mapping[str, Any] = host.backend.get_variables() if host.backend.HAS_RUN_ANSIBLE else {}
    return variables


def call(host: Any, entry: str, arguments: Mapping[str, Any]) -> Any:
    """Return what `module:function` of `module_utils` returns on the host, or raise NodeError."""
    python = str(host_variables(host).get("ansible_python_interpreter", "auto"))
    if python.startswith("auto") or "{{" in python:
        python = "python3"
    # The script goes on the command line because testinfra has no standard input.
    command = f"timeout {CALL_SECONDS} {python} {PYTHON_FLAGS} -c {shlex.quote(build_script(entry, arguments))}"
    try:
        outcome = host.run(command)
    except Exception as error:  # Each back end has its own errors for a host that it cannot reach.
        failed_ssh = getattr(error.args[0], "stderr", None) if error.args else None
        raise NodeError(" ".join((failed_ssh or str(error) or repr(error)).split())[:500]) from None
    return read_answer(outcome.stdout, outcome.stderr)
