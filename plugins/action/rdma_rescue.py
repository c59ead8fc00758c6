# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fail only where the play has a `rescue` or an `always` that a failure should reach."""

from __future__ import annotations

from typing import Any

from ..modules.rdma_rescue import DOCUMENTATION
from ..plugin_utils.task import ControllerTask


class ActionModule(ControllerTask):
    def perform(self) -> Any:
        options = self.documented_options(DOCUMENTATION)
        if self.is_in_guarded_block:
            return {"failed": True, "msg": options["msg"]}
        return {"skipped": True, "msg": "No block handles failures."}
