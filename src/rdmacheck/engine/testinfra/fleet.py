"""Call node code through a testinfra host."""

import shlex
import threading
from collections.abc import Mapping
from typing import Any

from rdmacheck.engine.bundle import CALL_SECONDS, PYTHON_FLAGS, UnreachableError, build_script, read_answer
from rdmacheck.engine.testinfra.host_keys import check_host_keys


def host_name(host: Any) -> str:
    return str(host.backend.get_hostname())


def host_variables(host: Any) -> Mapping[str, Any]:
    """Inventory variables over `ansible://`; other back ends have none."""
    variables: Mapping[str, Any] = host.backend.get_variables() if host.backend.HAS_RUN_ANSIBLE else {}
    return variables


def call(host: Any, entry: str, arguments: Mapping[str, Any]) -> Any:
    """Return what `module:function` of `module_utils` returns on the host, or raise NodeError."""
    check_host_keys(host.backend)
    python = str(host_variables(host).get("ansible_python_interpreter", "auto"))
    if python.startswith("auto") or "{{" in python:
        python = "python3"
    # The script goes on the command line because testinfra has no standard input.
    outcome = _run(host, f"{python} {PYTHON_FLAGS} -c {shlex.quote(build_script(entry, arguments))}")
    return read_answer(outcome.stdout, outcome.stderr)


def _run(host: Any, command: str) -> Any:
    """testinfra has no timeout, so the command runs in a thread that can be left behind."""
    outcomes: list[Any] = []

    def run() -> None:
        try:
            outcomes.append(host.run(f"timeout {CALL_SECONDS} {command}"))
        except Exception as error:  # Each back end has its own errors for a host that it cannot reach.
            outcomes.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(CALL_SECONDS + 10)
    if not outcomes:
        raise UnreachableError(f"no answer within {CALL_SECONDS} s")
    if isinstance(error := outcomes[0], Exception):
        # The ssh back end raises its whole result, script and all.
        ssh_complaint = getattr(error.args[0], "stderr", None) if error.args else None
        reason = (ssh_complaint or "").strip().rpartition("\n")[2] or str(error) or repr(error)
        raise UnreachableError(" ".join(reason.split())[:500])
    return outcomes[0]
