# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Join the hosts' records into a snapshot and judge it, on the controller."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.controller import import_controller, require_controller

_actions = import_controller("rdmacheck.actions.audit")

_OPTIONS = {
    "registered": {"type": "str", "required": True},
    "snapshot": {"type": "path"},
    "baseline": {"type": "path"},
    "policy": {"type": "list", "elements": "path", "default": []},
    "results": {"type": "path"},
    "judge": {"type": "bool", "default": True},
    "strict": {"type": "bool", "default": True},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        return require_controller(_actions).judge_play(task_vars, self.validate_argument_spec(_OPTIONS)[1])
