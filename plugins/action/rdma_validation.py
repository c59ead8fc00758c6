# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Take one step of a validation, on the controller."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.controller import import_controller, require_controller

_actions = import_controller("rdmacheck.actions.validation")

_STEPS = ["begin", "start", "schedule", "submit", "collect", "retest", "stop", "finish"]
_OPTIONS = {
    "step": {"type": "str", "required": True, "choices": _STEPS},
    "folder": {"type": "path"},
    "plan": {"type": "raw"},
    "dry_run": {"type": "bool", "default": False},
    "save": {"type": "path"},
    "results": {"type": "path"},
    "strict": {"type": "bool", "default": True},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        return require_controller(_actions).take_step(self, task_vars, self.validate_argument_spec(_OPTIONS)[1])
