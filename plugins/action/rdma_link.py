"""Run the rdma_link module by the thin route, which matters on slow guests, or as it is if rdmacheck is absent."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.provision.link import ARGUMENT_SPEC
from ..plugin_utils.controller import import_controller

_MODULE = "rdmacheck.fabric.rdma_link"
_bridge = import_controller("rdmacheck.engine.ansible.task")


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if _bridge is None:
            return dict(self._execute_module(module_name=_MODULE, task_vars=task_vars))
        _unused, arguments = self.validate_argument_spec(ARGUMENT_SPEC)
        arguments["_ansible_check_mode"] = bool(self._task.check_mode)
        try:
            result = _bridge.call_node(self, task_vars or {}, "provision.link:manage_link", _MODULE, arguments)
        except _bridge.UnreachableError as error:
            return {"unreachable": True, "msg": str(error)}
        except _bridge.NodeError as error:
            return {"failed": True, "msg": str(error)}
        if "refusal" in result:
            result.update(failed=True, msg=result.pop("refusal"))
        return {"changed": bool(result["steps"]), **result}
