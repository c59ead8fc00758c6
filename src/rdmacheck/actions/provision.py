"""What the action plugins `rdma_link`, `rdma_erdma` and `rdma_emulator` do on the controller."""

from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import Task
from rdmacheck.actions.outcome import failure
from rdmacheck.engine.ansible.fleet import AnsibleFleet
from rdmacheck.engine.bundle import prepare
from rdmacheck.engine.fleet import NodeFunction

_LINK = NodeFunction("provision.link:manage_link", "rdma_link")
_ERDMA = NodeFunction("provision.erdma:manage_erdma", "rdma_erdma")
_EMULATOR = NodeFunction("provision.emulator_install:converge", "rdma_emulator")
prepare(_LINK, _ERDMA, _EMULATOR)


def manage_link(task: Task, arguments: dict[str, Any]) -> dict[str, Any]:
    return _take_steps(task, _LINK, arguments)


def manage_erdma(task: Task, arguments: dict[str, Any]) -> dict[str, Any]:
    return _take_steps(task, _ERDMA, arguments)


def _take_steps(task: Task, function: NodeFunction, arguments: dict[str, Any]) -> dict[str, Any]:
    result = _change(task, function, arguments, changes="steps")
    if "refusal" in result:
        result.update(failed=True, msg=result.pop("refusal"))
    return result


def converge_emulator(task: Task, arguments: dict[str, Any]) -> dict[str, Any]:
    return _change(task, _EMULATOR, arguments, changes="actions")


def _change(task: Task, function: NodeFunction, arguments: dict[str, Any], changes: str) -> dict[str, Any]:
    fleet = AnsibleFleet(task)
    # The name under which Ansible tells a module, so that one set of arguments serves both routes.
    arguments["_ansible_check_mode"] = task.is_check_mode
    (reply,) = fleet.run(function, {fleet.hosts[0]: arguments}, seconds=None)
    if reply.error:
        return failure(reply.error)
    return {"changed": bool(reply.answer[changes]), **reply.answer}
