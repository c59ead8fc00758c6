# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fail a host if a finding names it."""

from __future__ import annotations

from typing import Any

from ..modules.rdma_verdict import DOCUMENTATION
from ..plugin_utils.task import ControllerTask

_FOR_RESCUE = ("verdict", "findings", "failed_hosts", "folder", "report", "pruned")


class ActionModule(ControllerTask):
    def perform(self) -> Any:
        outcome = self.documented_options(DOCUMENTATION)["outcome"]
        host = self.variables["inventory_hostname"]
        if host not in outcome["faults"]:
            return {"skipped": True, "msg": "No finding names this host.", "goes_on": self.ignores_errors}
        # A `rescue` that runs once reads the outcome from the first host's `ansible_failed_result`.
        if self.has_rescue and host == self.variables["ansible_play_batch"][0]:
            kept = {key: value for key, value in outcome.items() if key in _FOR_RESCUE}
            return {**kept, "failed": True, "msg": f"{outcome['msg']} {outcome['faults'][host]}"}
        return {"failed": True, "msg": outcome["faults"][host]}
