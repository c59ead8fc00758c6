#!/usr/bin/python
# Copyright: The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_link
short_description: Create or remove a Soft-RoCE (rxe) device
version_added: 0.1.0
author: The rdmacheck maintainers (!UNKNOWN)
description:
  - Loads the kernel's rxe driver and puts an RDMA device on an Ethernet interface, through RDMA netlink.
  - Everything is checked before anything is changed, in check mode too.
    A kernel without rxe is named with its remedy.
  - A device that a process has open is never deleted, because the kernel would wait for that process for ever.
    The module fails and names the process.
  - Hardware devices are never touched.
options:
  name:
    description: The device's name.
    type: str
    default: rxe0
  netdev:
    description:
      - The interface to put the device on. A device that is on another interface is deleted and created again.
      - By default an existing device stays where it is, and a new one goes on the default route's interface.
    type: str
  state:
    description:
      - Whether the device should exist.
      - Removing a device removes its systemd unit. Removing the last one also unloads the driver.
    type: str
    choices: [present, absent]
    default: present
  persistent:
    description:
      - Whether a systemd unit creates the device again whenever the interface appears, as it does at boot.
      - By default the unit is neither installed nor removed.
    type: bool
  firewall:
    description:
      - Open UDP 4791 in firewalld, ufw or nftables, whichever is active. With O(state=absent), close it again.
      - When V(false), the firewall is neither read nor changed.
    type: bool
    default: false
attributes:
  check_mode:
    description: Makes every check and reports the steps that it would take.
    support: full
  diff_mode:
    description: Shows the device's interface before and after, and the steps.
    support: full
requirements:
  - Linux 5.1 or later, and root.
  - C(modprobe), and for O(persistent=true) systemd and iproute2's C(rdma).
"""

EXAMPLES = r"""
- name: Put rxe0 on the default route's interface
  rdmacheck.fabric.rdma_link:
  become: true

- name: Put a device on a second network, for good, and let RoCE through the firewall
  rdmacheck.fabric.rdma_link:
    name: rxe1
    netdev: ens5
    persistent: true
    firewall: true
  become: true

- name: Remove it
  rdmacheck.fabric.rdma_link:
    name: rxe1
    state: absent
  become: true
"""

RETURN = r"""
netdev:
  description: The device's interface, or null if the device is absent.
  returned: success
  type: str
  sample: ens5
steps:
  description: What was done, or in check mode what would be.
  returned: always
  type: list
  elements: str
  sample: ["load rdma_rxe, ib_uverbs", "create rxe0 on ens5"]
os_family:
  description: Which packages suit the host; V(Debian), V(RedHat) or V(other).
  returned: success
  type: str
  sample: Debian
missing:
  description: Which of C(modprobe), C(rdma) and the libibverbs provider C(librxe) the host lacks.
  returned: success
  type: list
  elements: str
  sample: [librxe]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.provision.link import ARGUMENT_SPEC, manage_link


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENT_SPEC, supports_check_mode=True)
    result = manage_link({**module.params, "_ansible_check_mode": module.check_mode})
    if "refusal" in result:
        module.fail_json(msg=result["refusal"], changed=bool(result["steps"]), steps=result["steps"])
    module.exit_json(changed=bool(result["steps"]), **result)


if __name__ == "__main__":
    main()
