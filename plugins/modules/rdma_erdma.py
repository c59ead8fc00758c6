#!/usr/bin/python
# Copyright: The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_erdma
short_description: Load or unload the erdma driver
version_added: 0.1.0
author: The rdmacheck maintainers (!UNKNOWN)
description:
  - Has the kernel's erdma driver take the host's erdma cards, and sets the limiters of the lab's emulated card.
  - Everything is checked before anything is changed, in check mode too.
  - The driver is never unloaded while a process has one of its devices open. The module fails and names the process.
options:
  state:
    description: Whether the driver should be loaded. V(absent) also lifts the emulated card's limits.
    type: str
    choices: [present, absent]
    default: present
  persistent:
    description: Whether the modules are listed in C(/etc/modules-load.d), so that they load at boot.
    type: bool
    default: true
  port:
    description: For the emulated card, whether the port passes packets or counts them as dropped.
    type: str
    choices: [enabled, disabled]
    default: enabled
  tx_pps:
    description: For the emulated card, the most packets to send a second. V(0) is no limit.
    type: int
    default: 0
  rx_pps:
    description: For the emulated card, the most packets to receive a second. V(0) is no limit.
    type: int
    default: 0
  tx_bps:
    description: For the emulated card, the most bits to send a second. V(0) is no limit.
    type: int
    default: 0
  rx_bps:
    description: For the emulated card, the most bits to receive a second. V(0) is no limit.
    type: int
    default: 0
attributes:
  check_mode:
    description: Makes every check and reports the steps that it would take.
    support: full
  diff_mode:
    description: Shows the steps.
    support: full
requirements:
  - Linux 6.0 or later with the erdma module, C(modprobe), and root.
"""

EXAMPLES = r"""
- name: Load the driver, now and at every boot
  rdmacheck.fabric.rdma_erdma:
  become: true

- name: Let a lab's emulated card receive 1,000 packets a second
  rdmacheck.fabric.rdma_erdma:
    rx_pps: 1000
  become: true
"""

RETURN = r"""
devices:
  description: The RDMA devices that the cards have now.
  returned: success
  type: list
  elements: str
  sample: [erdma_0]
steps:
  description: What was done, or in check mode what would be.
  returned: always
  type: list
  elements: str
  sample: ["load ib_uverbs, rdma_ucm, erdma", "bind 0000:00:10.0"]
os_family:
  description: Which packages suit the host; V(Debian), V(RedHat) or V(other).
  returned: success
  type: str
  sample: Debian
missing:
  description: Which of C(modprobe), C(rdma) and the libibverbs provider C(liberdma) the host lacks.
  returned: success
  type: list
  elements: str
  sample: [liberdma]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.provision.erdma import ARGUMENT_SPEC, manage_erdma


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENT_SPEC, supports_check_mode=True)
    result = manage_erdma({**module.params, "_ansible_check_mode": module.check_mode})
    if "refusal" in result:
        module.fail_json(msg=result["refusal"], changed=bool(result["steps"]), steps=result["steps"])
    module.exit_json(changed=bool(result["steps"]), **result)


if __name__ == "__main__":
    main()
