# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the snapshot code as one small script, under a deadline. Without the Python package, run the module."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.snapshot import OPTIONS
from ..plugin_utils.controller import import_controller

_actions = import_controller("rdmacheck.audit.actions")


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        if _actions is None:
            try:
                return self._execute_module(task_vars=task_vars)
            finally:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        return _actions.read_host(self, task_vars, self.validate_argument_spec(OPTIONS)[1])
