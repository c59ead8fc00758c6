"""Give the rdma_emulator module the emulator's code, and run it by the thin route."""

from __future__ import annotations

import base64
from typing import Any

from ..module_utils.provision.emulator_install import ARGUMENT_SPEC
from ..plugin_utils.controller import import_controller, require_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.provision")
_zipapp = import_controller("rdmacheck.lab.zipapp")
# Built here, once, rather than in the worker of every host.
_CODE = _zipapp and base64.b64encode(_zipapp.build_emulator()).decode()


class ActionModule(Task):
    def perform(self) -> Any:
        actions, arguments = require_controller(_actions), self.options(ARGUMENT_SPEC)
        if arguments["state"] == "present" and arguments["zipapp"] is None:
            arguments["zipapp"] = _CODE
        return actions.converge_emulator(self, arguments)
