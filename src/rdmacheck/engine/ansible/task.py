"""Call node code from an Ansible action plugin."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from rdmacheck.engine.ansible.deadline import Expired, worker_deadline
from rdmacheck.engine.bundle import PYTHON_FLAGS, NoAnswerError, NodeError, UnreachableError, build_script, read_answer

__all__ = ["NodeError", "UnreachableError", "call_node", "plain"]


def plain(value: Any) -> Any:
    """A variable's value without Ansible's tags and lazy containers."""
    return json.loads(
        json.dumps(value, default=lambda other: dict(other) if isinstance(other, Mapping) else str(other))
    )


def call_node(
    action: Any,
    task_vars: dict[str, Any],
    entry: str,
    module: str,
    arguments: Mapping[str, Any],
    *,
    deadline: float | None = None,
) -> Any:
    """Run `entry` as one small script, or else the ordinary `module` that wraps it.

    The script uses a private method of Ansible's and needs pipelining and a known Python, so the module
    stays beneath it. Both take the same arguments and return the same keys. A host that has not answered
    after `deadline` seconds is unreachable.
    """
    try:
        with worker_deadline(deadline):
            if hasattr(action, "_low_level_execute_command") and action._connection.has_pipelining:
                try:
                    return _run_script(action, task_vars, build_script(entry, arguments, bytecode=True))
                except NoAnswerError:
                    pass
            return _run_module(action, task_vars, module, arguments)
    except (AnsibleConnectionFailure, TimeoutError) as error:
        raise UnreachableError(" ".join(str(error).split())) from error


def _run_script(action: Any, task_vars: dict[str, Any], script: str) -> Any:
    python = str(action._templar.template(task_vars.get("ansible_python_interpreter") or "auto"))
    if python.startswith("auto"):
        python = task_vars.get("ansible_facts", {}).get("discovered_interpreter_python", "python3")
    command = f"{action._compute_environment_string()} {python} {PYTHON_FLAGS} -".strip()
    # With the shell named, Ansible leaves out a `sleep 0` that only a session with a terminal needs.
    outcome = action._low_level_execute_command(
        command, in_data=script.encode(), executable=action._play_context.executable
    )
    return read_answer(outcome["stdout"], outcome["stderr"])


def _run_module(action: Any, task_vars: dict[str, Any], module: str, arguments: Mapping[str, Any]) -> Any:
    try:
        result = action._execute_module(module_name=module, module_args=dict(arguments), task_vars=task_vars)
    finally:
        # Past the deadline, another round trip would hang as the first did.
        if not isinstance(sys.exception(), Expired):
            action._remove_tmp_path(action._connection._shell.tmpdir)
    if result.get("failed"):
        raise NodeError(" ".join(f"{result.get('msg', '')} {result.get('module_stderr', '')}".split()))
    ansible_keys = ("changed", "failed", "invocation", "ansible_facts", "warnings", "deprecations")
    return {key: value for key, value in result.items() if key not in ansible_keys and not key.startswith("_ansible")}
