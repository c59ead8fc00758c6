#!/usr/bin/python
# Copyright (c) The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_emulator
short_description: Run or remove an emulated RDMA device
description:
  - Installs the RoCEv2 emulator as one file under C(/var/opt/rdmacheck) and keeps it running.
  - Where there is systemd it runs as C(rdmacheck-emulator.service), and comes back after a reboot.
  - The emulator is restarted, which zeroes its counters, only when its code or a setting has changed.
  - The role C(rdmacheck.fabric.emulator) calls this module.
author: The rdmacheck maintainers (!UNKNOWN)
requirements:
  - The rdmacheck Python package on the controller.
  - Root on the node, except in a lab.
attributes:
  check_mode:
    description: Runs the preflight and reports what would be done.
    support: full
  diff_mode:
    description: Shows no difference; see RV(actions).
    support: none
options:
  state:
    description: Whether the emulator is installed and running.
    type: str
    choices: [present, absent]
    default: present
  profile:
    description:
      - The driver to behave as, one of V(rxe-7.3), V(rxe-6.12), V(rxe-next), V(erdma), V(mlx5), V(bnxt_re), V(irdma).
      - V(rxe-next) has behaviour that no rxe release has.
    type: str
    default: rxe-7.3
  interface:
    description: The network interface that carries the device's traffic. By default, that of the default route.
    type: str
  interfaces:
    description:
      - In place of O(interface), up to eight interfaces that each get a device. The devices are numbered in this order,
        as in V(rxe0) and V(rxe1), and any further ones that the node had are removed.
      - More than one needs a node without systemd, such as a lab's, and does not go with O(device).
    type: list
    elements: str
  device:
    description: The device's name. By default the driver's own, such as V(rxe0) or V(mlx5_0).
    type: str
  counter_names:
    description: For erdma, whose names the counters have.
    type: str
    choices: [upstream, vendor]
    default: upstream
  port:
    description: For erdma, whether the port passes packets or counts them as dropped.
    type: str
    choices: [enabled, disabled]
    default: enabled
  tx_pps:
    description: For erdma, the most packets to send a second. V(0) is no limit.
    type: int
    default: 0
  rx_pps:
    description: For erdma, the most packets to receive a second. V(0) is no limit.
    type: int
    default: 0
  tx_bps:
    description: For erdma, the most bits to send a second. V(0) is no limit.
    type: int
    default: 0
  rx_bps:
    description: For erdma, the most bits to receive a second. V(0) is no limit.
    type: int
    default: 0
  zipapp:
    description: The emulator's code, in base64. Leave it out, and the controller supplies its own.
    type: str
"""

EXAMPLES = r"""
- name: Emulate erdma, with a limit on the packets received
  rdmacheck.fabric.rdma_emulator:
    profile: erdma
    interface: eth1
    rx_pps: 1000

- name: Give each of two rails a device
  rdmacheck.fabric.rdma_emulator:
    interfaces: [data0, data1]

- name: Remove the emulator
  rdmacheck.fabric.rdma_emulator:
    state: absent
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be.
  returned: success
  type: list
  elements: str
  sample: [write /var/opt/rdmacheck/emulator.pyz, start]
kept_by:
  description: V(systemd), or V(daemon) on a node without it.
  returned: success
  type: str
  sample: systemd
device:
  description: The device's name, or the first one's.
  returned: when O(state=present)
  type: str
  sample: rxe0
interface:
  description: The interface that the device uses.
  returned: when O(state=present)
  type: str
  sample: eth1
devices:
  description: The interface of each device.
  returned: when O(state=present)
  type: dict
  sample: {rxe0: data0, rxe1: data1}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.provision.emulator_install import ARGUMENT_SPEC, converge


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, required_if=[("state", "present", ["zipapp"])], supports_check_mode=True)
    try:
        result = converge({**module.params, "_ansible_check_mode": module.check_mode})
    except OSError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(result["actions"]), **result)


if __name__ == "__main__":
    main()
