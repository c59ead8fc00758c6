# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the sweep's code as one small script, and keep its files on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.sweep.collect import CONTROLLER_OPTIONS, OPTIONS
from ..plugin_utils.controller import import_controller, require_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.sweep")


class ActionModule(Task):
    def perform(self) -> Any:
        options = self.options_or_variables({**OPTIONS, **CONTROLLER_OPTIONS})
        if _actions is None and not any(map(options.get, CONTROLLER_OPTIONS)):
            return self.run_module("rdma_sweep", options)
        return require_controller(_actions).sweep_subnet(self, options)
