# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judge the readings that were taken around a play's own tasks, on the controller."""

from __future__ import annotations

from typing import Any

from ..modules.rdma_account import DOCUMENTATION
from ..plugin_utils.controller import import_controller, require_controller
from ..plugin_utils.task import ControllerTask

_actions = import_controller("rdmacheck.actions.account")


class ActionModule(ControllerTask):
    def perform(self) -> Any:
        options = self.documented_options(DOCUMENTATION)
        return require_controller(_actions).take_step(self.variables, options, self.search_folders)
