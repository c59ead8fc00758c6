#!/usr/bin/python
# Copyright: The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_optional_counters
short_description: List, enable and disable a port's optional RDMA counters
version_added: 0.1.0
author: The rdmacheck maintainers (!UNKNOWN)
description:
  - Some drivers, such as mlx5, keep counters that cost something and so start disabled. This module switches them
    through RDMA netlink, as C(rdma statistic set) does.
  - Only the named counters change. The kernel replaces the whole enabled set at once, so the module writes the
    others back as it found them.
  - Listing needs no privilege; a change needs C(CAP_NET_ADMIN). The kernel must be Linux 5.16 or later.
  - The setting does not outlast a reboot, and a counter restarts from zero each time it is enabled.
extends_documentation_fragment:
  - rdmacheck.fabric.attributes
attributes:
  check_mode:
    support: full
    details: Names are checked. Whether the kernel would permit the change is not.
  diff_mode:
    support: full
options:
  device:
    description: The device's name.
    type: str
    required: true
  port:
    description: The port's number.
    type: int
    default: 1
  names:
    description: The counters to switch. With none, the module only lists.
    type: list
    elements: str
    default: []
  state:
    description: The state that the named counters should be in.
    type: str
    choices: [enabled, disabled]
    default: enabled
seealso:
  - module: rdmacheck.fabric.rdma_counters
"""

EXAMPLES = r"""
- name: List the optional counters
  rdmacheck.fabric.rdma_optional_counters:
    device: mlx5_0
  register: optional

- name: Count congestion marks and notifications
  become: true
  rdmacheck.fabric.rdma_optional_counters:
    device: mlx5_0
    names: [cc_rx_ce_pkts, cc_rx_cnp_pkts]

- name: Disable them all
  become: true
  rdmacheck.fabric.rdma_optional_counters:
    device: mlx5_0
    names: "{{ optional.supported }}"
    state: disabled
"""

RETURN = r"""
supported:
  description: The port's optional counters. Empty where the driver has none.
  returned: success
  type: list
  elements: str
  sample: [cc_rx_ce_pkts, cc_rx_cnp_pkts, cc_tx_cnp_pkts]
enabled:
  description: Those that are enabled after the task, or would be in check mode.
  returned: success
  type: list
  elements: str
  sample: [cc_rx_ce_pkts]
counters:
  description: The values of the enabled counters. A disabled counter is absent, not zero.
  returned: success
  type: dict
  sample: {cc_rx_ce_pkts: 12}
cause:
  description:
    - Why the task failed, as V(unsupported), V(not_optional), V(unknown_name), V(no_permission), V(no_device)
      or V(error).
  returned: failure
  type: str
  sample: not_optional
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.counters import optional_counters

ARGUMENTS = {
    "device": {"type": "str", "required": True},
    "port": {"type": "int", "default": 1},
    "names": {"type": "list", "elements": "str", "default": []},
    "state": {"type": "str", "choices": ["enabled", "disabled"], "default": "enabled"},
}


def _apply(device: str, port: int, names: list[str], state: str, check_mode: bool) -> dict[str, Any]:
    enable, disable = (names, []) if state == "enabled" else ([], names)
    before, after = optional_counters.change(device, port, enable, disable, dry_run=check_mode)
    return {
        "changed": before != after,
        "diff": {"before": {"enabled": before}, "after": {"enabled": after}},
        "supported": sorted(optional_counters.status(device, port)),
        "enabled": after,
        "counters": {name: value for name, value in optional_counters.read(device, port).items() if name in after},
    }


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    try:
        module.exit_json(**_apply(check_mode=module.check_mode, **module.params))
    except optional_counters.OptionalCounterError as error:
        module.fail_json(msg=str(error), cause=error.kind)


if __name__ == "__main__":
    main()
