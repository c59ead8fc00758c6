# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the snapshot code as one small script, under a deadline. Without the Python package, run the module."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

from ..module_utils.counters.snapshot import OPTIONS
from ..plugin_utils.controller import import_controller

_actions = import_controller("rdmacheck.actions.audit")


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        options = self._options(task_vars or {})
        if _actions is not None:
            return _actions.read_host(self, task_vars, options)
        try:
            return self._execute_module(module_args=options, task_vars=task_vars)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _options(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        given = dict(self._task.args)
        if prefix := given.pop("options_from", None):
            variables = {name: task_vars[prefix + name] for name in OPTIONS if prefix + name in task_vars}
            given = {**self._templar.template(variables), **given}
        # As plain values, since the validator copies its input and Ansible's lazy containers are slow to copy.
        result = ArgumentSpecValidator(OPTIONS).validate(json.loads(json.dumps(given, default=str)))
        if result.error_messages:
            raise AnsibleActionFail("; ".join(result.error_messages))
        return {name: value for name, value in result.validated_parameters.items() if value is not None}
