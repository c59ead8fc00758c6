# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the snapshot code as one small script, under a deadline. Without the Python package, run the module."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils.counters.snapshot import OPTIONS
from ..plugin_utils.controller import import_controller
from ..plugin_utils.task import Task

_actions = import_controller("rdmacheck.actions.audit")


class ActionModule(Task):
    def perform(self) -> Any:
        if _actions is None:
            return self.run_module("rdma_snapshot", self._options())
        return _actions.read_host(self, self._options())

    def _options(self) -> dict[str, Any]:
        given = self.given
        if prefix := given.pop("options_from", None):
            variables = {name: self.variables[prefix + name] for name in OPTIONS if prefix + name in self.variables}
            given = {**self.template(variables), **given}
        # As plain values, since the validator copies its input and Ansible's lazy containers are slow to copy.
        result = ArgumentSpecValidator(OPTIONS).validate(json.loads(json.dumps(given, default=str)))
        if result.error_messages:
            raise AnsibleActionFail("; ".join(result.error_messages))
        return {name: value for name, value in result.validated_parameters.items() if value is not None}
