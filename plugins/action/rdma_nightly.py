# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Begin or finish a nightly run, on the controller."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.controller import import_controller, require_controller

_actions = import_controller("rdmacheck.actions.nightly")

_OPTIONS = {
    "step": {"type": "str", "required": True, "choices": ["begin", "finish"]},
    "dir": {"type": "path", "required": True},
    "policy": {"type": "list", "elements": "path", "default": []},
    "wait": {"type": "float", "default": 600},
    "folder": {"type": "str"},
    "keep": {"type": "int", "default": 30},
    "accept": {"type": "list", "elements": "str", "default": []},
    "strict": {"type": "bool", "default": True},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        options = self.validate_argument_spec(_OPTIONS)[1]
        return require_controller(_actions).take_step(options, bool(self._task.check_mode))
