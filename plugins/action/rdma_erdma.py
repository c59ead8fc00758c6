"""Run the rdma_erdma module by the thin route, which matters on slow guests, or as it is if rdmacheck is absent."""

from __future__ import annotations

from typing import Any

from ..module_utils.provision.erdma import ARGUMENT_SPEC
from ..plugin_utils.controller import import_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.provision")


class ActionModule(Task):
    def perform(self) -> Any:
        if _actions is None:
            return self.run_module("rdma_erdma", self.given)
        return _actions.manage_erdma(self, self.options(ARGUMENT_SPEC))
