#!/usr/bin/python
# Copyright: The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_counters
short_description: Read RDMA counters, locally and from a peer's performance management agent
version_added: 0.1.0
author: The rdmacheck maintainers (!UNKNOWN)
description:
  - Reads each port's C(hw_counters), and issues performance management (PMA) Gets for ClassPortInfo, PortCounters
    and PortCountersExtended, to the port itself and optionally over the wire to a peer.
  - Every set of values names the route that gave it and has a status. A value that could not be read is absent or
    null, never zero, and does not fail the task.
  - Nothing is reset. A host with no RDMA device gives an empty RV(devices).
extends_documentation_fragment:
  - rdmacheck.fabric.attributes
attributes:
  check_mode:
    support: full
    details: Nothing is sent to O(peer), because a Get and its answer move counters on both nodes.
  diff_mode:
    support: none
options:
  device:
    description:
      - A device's name, or a shell pattern such as V(mlx5_*). The task fails if none matches.
      - By default every device is read.
    type: str
  port:
    description: The port to read. By default every port is read.
    type: int
  hw_counters_route:
    description:
      - V(netlink) is always fresh and includes enabled optional counters.
      - V(sysfs) is cached by the kernel for C(lifespan) milliseconds.
      - V(auto) tries netlink and then sysfs.
    type: str
    choices: [auto, netlink, sysfs]
    default: auto
  pma:
    description: The PMA attributes to get. An empty list gets none.
    type: list
    elements: str
    choices: [class_port_info, port_counters, port_counters_extended]
    default: [class_port_info, port_counters, port_counters_extended]
  pma_route:
    description:
      - How to ask the local port.
      - V(auto) uses sysfs, and on InfiniBand umad for what sysfs does not show.
    type: str
    choices: [auto, sysfs, umad]
    default: auto
  peer:
    description:
      - Also ask this port over the wire. O(device) and O(port) must leave one local port to ask from.
      - Each Get and its answer are one packet each, and move counters on both nodes.
    type: dict
    suboptions:
      address:
        description: The IPv4 address, IPv6 address or GID of a RoCE peer.
        type: str
      lid:
        description: The LID of an InfiniBand port or switch.
        type: int
      port:
        description: The peer's port whose counters are wanted.
        type: int
        default: 1
      gid_index:
        description: The local GID to send from. By default, a RoCE v2 GID of the peer's IP version.
        type: int
      route:
        description:
          - V(umad) goes through the kernel's MAD layer, as C(perfquery) does. It needs libibumad and usually root.
          - V(ud) sends from an ordinary UD queue pair, the only route on which rxe's answer arrives.
            It needs C(CAP_NET_RAW), and libibverbs on a real device.
          - V(auto) uses umad for a LID and ud for an address.
        type: str
        choices: [auto, umad, ud]
        default: auto
  timeout:
    description: Seconds to wait for the answer to each request.
    type: float
    default: 1.0
  retries:
    description: How many times to ask again when no answer comes.
    type: int
    default: 2
  device_timeout:
    description:
      - Seconds that reading one device may take, apart from the waits for O(peer).
      - A device that is stuck gives what was read until then, and its C(error) says so. The others are not affected.
    type: float
    default: 30.0
  sysfs_root:
    description: Where sysfs is mounted, or a copy of it.
    type: path
    default: /sys
seealso:
  - module: rdmacheck.fabric.rdma_optional_counters
"""

EXAMPLES = r"""
- name: Read every port
  rdmacheck.fabric.rdma_counters:
  register: counters

- name: Show what rxe0 has sent
  ansible.builtin.debug:
    var: counters.devices.rxe0.ports['1'].traffic.tx_bytes.value

- name: Ask a RoCE peer over the wire
  become: true
  rdmacheck.fabric.rdma_counters:
    device: rxe0
    peer:
      address: 192.0.2.12

- name: Ask port 17 of an InfiniBand switch for its error counters
  become: true
  rdmacheck.fabric.rdma_counters:
    device: mlx5_0
    pma: [port_counters]
    peer:
      lid: 4
      port: 17
"""

RETURN = r"""
devices:
  description:
    - The devices by name. Each has C(emulated) (a profile's name, or null), C(hw_counters) for counters kept at
      device level, C(ports) by number, and an C(error) that is null unless the reading was cut short.
    - A port has C(state), C(link_layer), C(netdev), C(hw_counters), C(pma) by attribute, C(traffic) and, if one was
      asked, C(peer) with a C(pma) and C(traffic) of its own.
    - Each set of values has its C(route), raw C(fields), the C(unreadable) files, a C(reason), and a C(status) of
      V(ok), V(unsupported), V(timeout), V(unavailable) (the route cannot run here) or V(error).
      A PMA answer adds C(saturated) counters, C(defects) in its form, and C(requests_sent).
    - C(traffic) has C(tx_bytes), C(rx_bytes), C(tx_packets) and C(rx_packets) from the widest PMA counters.
      For bytes, C(value) is C(raw) times 4. It is null where the counter is missing or saturated.
  returned: success
  type: dict
  sample:
    rxe0:
      emulated: null
      error: null
      hw_counters: {route: sysfs, status: unsupported, reason: sysfs shows no hw_counters here, fields: {}}
      ports:
        "1":
          state: ACTIVE
          link_layer: Ethernet
          netdev: eth1
          hw_counters:
            route: netlink
            status: ok
            reason: null
            fields: {sent_pkts: 4, sent_bytes: 4272}
            unreadable: {}
          pma:
            port_counters_extended:
              route: sysfs
              attribute: port_counters_extended
              status: ok
              reason: null
              fields: {port_xmit_data: 1068, port_xmit_packets: 4}
              saturated: []
              unreadable: {}
              defects: []
              requests_sent: 0
          traffic:
            tx_bytes:
              value: 4272
              raw: 1068
              saturated: false
              counter: port_xmit_data
              attribute: port_counters_extended
              route: sysfs
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.pma.counter_report import report
from ..module_utils.pma.mad import ATTRIBUTES

ARGUMENTS = {
    "device": {"type": "str"},
    "port": {"type": "int"},
    "hw_counters_route": {"type": "str", "choices": ["auto", "netlink", "sysfs"], "default": "auto"},
    "pma": {"type": "list", "elements": "str", "choices": list(ATTRIBUTES), "default": list(ATTRIBUTES)},
    "pma_route": {"type": "str", "choices": ["auto", "sysfs", "umad"], "default": "auto"},
    "peer": {
        "type": "dict",
        "options": {
            "address": {"type": "str"},
            "lid": {"type": "int"},
            "port": {"type": "int", "default": 1},
            "gid_index": {"type": "int"},
            "route": {"type": "str", "choices": ["auto", "umad", "ud"], "default": "auto"},
        },
        "required_one_of": [("address", "lid")],
        "mutually_exclusive": [("address", "lid")],
    },
    "timeout": {"type": "float", "default": 1.0},
    "retries": {"type": "int", "default": 2},
    "device_timeout": {"type": "float", "default": 30.0},
    "sysfs_root": {"type": "path", "default": "/sys"},
}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    try:
        module.exit_json(changed=False, devices=report(module.params, module.check_mode))
    except ValueError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
