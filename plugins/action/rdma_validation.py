# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Take one step of a validation, on the controller."""

from __future__ import annotations

from typing import Any

from ..modules.rdma_validation import DOCUMENTATION
from ..plugin_utils.controller import import_controller, require_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.validation")


class ActionModule(Task):
    def perform(self) -> Any:
        return require_controller(_actions).take_step(self, self.documented_options(DOCUMENTATION))
