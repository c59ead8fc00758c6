#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_snapshot
short_description: Read the identity, link state and counters of every RDMA device
description:
  - Reads sysfs, RDMA netlink and the statistics of Ethernet interfaces. It sends no packet, changes nothing and
    needs no root.
  - A counter that cannot be read is reported with its errno, never as zero. A device whose read is stuck is reported
    as such, and the others are still read.
  - M(rdmacheck.fabric.rdma_audit) judges what it returns.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  include:
    description:
      - Read only the devices that match one of these selectors.
      - A selector is a shell pattern for the name, V(vf) for virtual functions, or one of V(driver:), V(pci:),
        V(guid:) and V(netdev:) followed by a pattern.
    type: list
    elements: str
    default: []
  exclude:
    description: Never read the devices that match one of these selectors.
    type: list
    elements: str
    default: []
  pause_counters:
    description: Also read the pause and priority flow control counters of each port's interface or bond members.
    type: bool
    default: false
  ip_counters:
    description: Also read the bytes and packets of the host's network interfaces, without bonds, VLANs and bridges.
    type: bool
    default: false
  sysfs_root:
    description: Where sysfs, or a copy of it, is on the host.
    type: path
    default: /sys
  timeout:
    description:
      - Seconds after which the host counts as unreachable, connecting included.
      - This needs the C(rdmacheck) Python package on the controller.
    type: float
    default: 30
  device_timeout:
    description: Seconds after which a device counts as stuck. By default 10, or half of O(timeout) if that is less.
    type: float
  as_json:
    description: Return RV(host) as one JSON string, which Ansible passes around much faster in a large play.
    type: bool
    default: false
  options_from:
    description:
      - A prefix. Each option that the task does not give is taken from the variable of that prefix and its name.
      - This spares Ansible compiling a template for every option and host.
    type: str
attributes:
  check_mode:
    description: Runs in check mode, since it changes nothing.
    support: full
"""

EXAMPLES = r"""
- name: Read every device but the virtual functions
  rdmacheck.fabric.rdma_snapshot:
    exclude: [vf]
  register: rdma

- name: Show the state of a port
  ansible.builtin.debug:
    var: rdma.host.devices.mlx5_0.ports['1'].state
"""

RETURN = r"""
policy:
  description: The variable C(rdmacheck_policy) as this task saw it, for M(rdmacheck.fabric.rdma_audit).
  returned: when it is set and the rdmacheck Python package is installed
  type: dict
host:
  description: The host's part of a snapshot. A host without RDMA has no devices.
  returned: success
  type: raw
  sample:
    time: "2030-01-31T02:00:00.000Z"
    boot_id: 3f0c2a52-6f0e-4d55-9d0b-0d7f6a1c8e11
    excluded: []
    devices:
      mlx5_0:
        driver: mlx5_core
        pci: "0000:3b:00.0"
        firmware: 28.41.1000
        error: null
        ports:
          "1":
            state: ACTIVE
            rate: 400.0
            counters:
              counters:
                values: {port_xmit_data: 1024}
                errors: {symbol_error: EINVAL}
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.counters.snapshot import OPTIONS, collect


def main() -> None:
    module = AnsibleModule(argument_spec=OPTIONS, supports_check_mode=True)
    try:
        host = collect(module.params)["host"]
    except (OSError, ValueError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, host=json.dumps(host) if module.params["as_json"] else host)


if __name__ == "__main__":
    main()
