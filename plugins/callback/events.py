# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: events
type: stdout
short_description: Print a play's progress as one JSON object a line
description:
  - The C(rdmacheck) command reads this output to show progress and to learn which hosts failed.
author: The rdmacheck maintainers (!UNKNOWN)
"""

import json
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase

_POLL_SECONDS = 0.01


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "rdmacheck.fabric.events"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Ansible would look at every worker a thousand times a second. No environment variable sets this.
        constants.DEFAULT_INTERNAL_POLL_INTERVAL = max(constants.DEFAULT_INTERNAL_POLL_INTERVAL, _POLL_SECONDS)

    def _emit(self, kind: str, **fields: Any) -> None:
        self._display.display(json.dumps({"event": kind, **fields}))

    def _emit_outcome(self, kind: str, result: Any) -> None:
        # ansible-core 2.19 made these attributes public.
        if hasattr(result, "host"):
            host, task, values = result.host, result.task, result.result
        else:
            host, task, values = result._host, result._task, result._result
        failed_items = [item for item in values.get("results", ()) if isinstance(item, dict) and item.get("failed")]
        source = failed_items[0] if failed_items else values
        message = source.get("msg", "") if kind == "ok" else f"{source.get('msg', '')} {source.get('stderr', '')}"
        if kind == "ok" and values.get("changed"):
            kind = "changed"
        self._emit(kind, host=host.get_name(), message=str(message).strip(), tags=list(map(str, task.tags)))

    def v2_playbook_on_play_start(self, play: Any) -> None:
        hosts = play.get_variable_manager().get_vars(play=play).get("ansible_play_hosts_all", ())
        self._emit("begin", message=play.get_name(), total=len(hosts))

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._emit("task", message=task.get_name().rpartition(" : ")[2], total=1 if task.run_once else 0)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._emit_outcome("ok", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._emit_outcome("ok" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._emit_outcome("unreachable", result)
