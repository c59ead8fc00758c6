# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: stop_if
short_description: End ansible-playbook with a failure that belongs to no host
description:
  - Where the condition holds, prints the message as an error and ends the run with status 2, as a failed task would.
  - It is for the collection's own playbooks and roles, and works only where Ansible's main process reads a template,
    such as in a play's C(hosts) and in the C(when) of a C(meta) task.
  - With O(hosts) it ends the run only for those, which go on to any C(rescue) and C(always), and to the recap.
  - It stops no syntax check and no listing.
author: The rdmacheck maintainers (!UNKNOWN)
positional: condition, message
options:
  _input:
    description: What to return if the run goes on.
    type: raw
    required: true
  condition:
    description: Whether to stop.
    type: bool
    required: true
  message:
    description: Why.
    type: str
    required: true
  hosts:
    description: In a C(meta) task, the hosts to stop. No failure is counted against them.
    type: list
    elements: str
"""

EXAMPLES = r"""
hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
"""

RETURN = r"""
_value:
  description: The input.
  type: raw
"""

from collections.abc import Callable, Sequence
from typing import Any

from ansible import context
from ansible.utils.display import Display

from ..plugin_utils.task import mark_failed

_RUN_NO_TASKS = ("syntax", "listhosts", "listtasks", "listtags")
_FAILED = 2


def stop_if(value: Any, condition: bool, message: str, hosts: Sequence[str] = ()) -> Any:
    if not condition or any(context.CLIARGS.get(mode) for mode in _RUN_NO_TASKS):
        return value
    Display().error(message)
    if hosts and mark_failed(hosts):
        return value
    # Ansible would bury an ordinary error's message in one about a broken template.
    raise SystemExit(_FAILED)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"stop_if": stop_if}
