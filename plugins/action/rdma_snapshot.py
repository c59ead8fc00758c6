# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the snapshot code as one small script, under a deadline. Without the Python package, run the module."""

from __future__ import annotations

from typing import Any

from ..module_utils.counters.snapshot import OPTIONS
from ..plugin_utils.controller import import_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.audit")


class ActionModule(Task):
    def perform(self) -> Any:
        if _actions is None:
            return self.run_module("rdma_snapshot", self.options_or_variables(OPTIONS))
        return _actions.read_host(self, self.options_or_variables(OPTIONS))
