"""Give the rdma_emulator module the emulator's code, and run it by the thin route."""

from __future__ import annotations

import base64
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.provision.emulator_install import ARGUMENT_SPEC
from ..plugin_utils.controller import import_controller, require_controller

_bridge = import_controller("rdmacheck.engine.ansible.task")
_zipapp = import_controller("rdmacheck.lab.zipapp")
# Built here, once, rather than in the worker of every host.
_CODE = _zipapp and base64.b64encode(_zipapp.build_emulator()).decode()


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        bridge = require_controller(_bridge)
        _unused, arguments = self.validate_argument_spec(ARGUMENT_SPEC)
        if arguments["state"] == "present" and arguments["zipapp"] is None:
            arguments["zipapp"] = _CODE
        if self._task.check_mode:
            # The name under which Ansible tells a module, so that one set of arguments serves both routes.
            arguments["_ansible_check_mode"] = True
        try:
            result = bridge.call_node(
                self,
                task_vars or {},
                "provision.emulator_install:converge",
                "rdmacheck.fabric.rdma_emulator",
                arguments,
            )
        except bridge.UnreachableError as error:
            return {"unreachable": True, "msg": str(error)}
        except bridge.NodeError as error:
            return {"failed": True, "msg": str(error)}
        return {"changed": bool(result["actions"]), **result}
