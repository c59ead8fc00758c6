"""The fleet as one task of a play sees it. Ansible forks a worker for each host, so each worker's fleet has one."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import Task, notify
from rdmacheck.engine.ansible.deadline import worker_deadline
from rdmacheck.engine.bundle import PYTHON_FLAGS, NoAnswerError, build_script, read_answer
from rdmacheck.engine.fleet import CALL_SECONDS, Fleet, NodeError, NodeFunction, Reply, Requests, UnreachableError
from rdmacheck.engine.target import NOTICE
from rdmacheck.engine.waiting import telling
from rdmacheck.support.text import printable

_ANSIBLE_KEYS = ("changed", "failed", "invocation", "ansible_facts", "warnings", "deprecations")


def plain(value: Any) -> Any:
    """A variable's value without Ansible's tags and lazy containers."""
    return json.loads(
        json.dumps(value, default=lambda other: dict(other) if isinstance(other, Mapping) else str(other))
    )


def tell_user(text: str) -> None:
    notify(NOTICE + printable(text))


class AnsibleFleet(Fleet):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.hosts = [str(task.variables["inventory_hostname"])]

    def variable(self, host: str, name: str) -> Any:
        return plain(self.task.template(self.task.variables.get(name)))

    def run(self, function: NodeFunction, requests: Requests, seconds: float | None = CALL_SECONDS) -> Iterator[Reply]:
        return telling(self._replies(function, requests, seconds), requests, tell_user)

    def _replies(self, function: NodeFunction, requests: Requests, seconds: float | None) -> Iterator[Reply]:
        for host, arguments in requests.items():
            try:
                with worker_deadline(seconds):
                    reply = Reply(host, self._call(function, arguments))
            except (AnsibleConnectionFailure, TimeoutError) as error:
                reply = Reply(host, error=UnreachableError(" ".join(str(error).split())))
            except (AnsibleError, NodeError) as error:
                reply = Reply(host, error=NodeError(str(error)))
            yield reply

    def _call(self, function: NodeFunction, arguments: Mapping[str, Any]) -> Any:
        """One small script is quicker than a module. It needs pipelining and a known Python, so the module stays."""
        if self.task.can_pipe:
            script = build_script(function.entry, arguments, bytecode=True)
            try:
                return read_answer(*self.task.pipe(script, f"{self._python()} {PYTHON_FLAGS} -"))
            except NoAnswerError:
                pass
        result = self.task.run_module(function.module, arguments)
        if result.get("failed"):
            raise NodeError(" ".join(f"{result.get('msg', '')} {result.get('module_stderr', '')}".split()))
        own_keys = (key for key in result if key not in _ANSIBLE_KEYS and not key.startswith("_ansible"))
        return plain({key: result[key] for key in own_keys})

    def _python(self) -> str:
        python = str(self.variable(self.hosts[0], "ansible_python_interpreter") or "auto")
        if python.startswith("auto"):
            return str(self.task.variables.get("ansible_facts", {}).get("discovered_interpreter_python", "python3"))
        return python
