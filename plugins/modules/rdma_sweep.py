#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_sweep
short_description: Read every cable of an InfiniBand subnet, with the counters at both its ends
description:
  - Discovers the subnet from one port through libibumad, and reads the state, width, speed and counters of every cable.
  - It sends only Gets, and changes nothing. Run it on one host of the subnet. As a rule it needs root.
  - A node that does not answer is recorded as such, and the rest are still read.
  - M(rdmacheck.fabric.rdma_audit) and C(rdmacheck audit) judge the file O(dest).
  - O(dest), O(since) and O(node_name_map) are on the controller, and need the C(rdmacheck) Python package there.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  dest:
    description: Where to save the sweep, gzipped if the name ends in C(.gz). It is then not returned.
    type: path
  since:
    description: An earlier sweep, to skip discovery where nothing has changed.
    type: path
  earlier:
    description: In place of O(since), the RV(sweep) that an earlier task returned.
    type: dict
  node_name_map:
    description: A file with a GUID and a quoted name on each line. The names are saved with the sweep.
    type: path
  device:
    description: The adapter to sweep from. By default the first that is active.
    type: str
  port:
    description: Its port.
    type: int
  counter_device:
    description: The device through which counters are read, where that is another, as on a planarized adapter.
    type: str
  smp_window:
    description: How many of discovery's Gets are in flight, 1 to 16. They share their buffers with the subnet manager.
    type: int
    default: 2
  pma_window:
    description: How many Gets of counters are in flight, 1 to 100.
    type: int
    default: 32
  timeout:
    description: Seconds to wait for each answer.
    type: float
    default: 0.5
  retries:
    description: How often to ask again after no answer or a busy one.
    type: int
    default: 4
  deadline:
    description: Seconds after which the sweep stops, and returns what it has found.
    type: float
    default: 600
  service_level:
    description: The service level of the Gets of counters.
    type: int
    default: 0
  m_key:
    description:
      - The subnet's M_Key, as text such as V("0x1f2e"). It is never saved or returned.
      - With the Python package, the default is the controller's environment variable E(RDMACHECK_M_KEY).
    type: str
  options_from:
    description:
      - A prefix. Each option that the task does not give is taken from the variable of that prefix and its name.
    type: str
attributes:
  check_mode:
    description: Runs in check mode, since it changes nothing, and saves the file that it is asked for.
    support: full
"""

EXAMPLES = r"""
- name: Sweep the subnet
  rdmacheck.fabric.rdma_sweep:
    dest: tonight.json.gz
  become: true
  run_once: true

- name: Judge it against last night
  rdmacheck.fabric.rdma_audit:
    sweep: tonight.json.gz
    baseline: last-night.json.gz
  run_once: true
"""

RETURN = r"""
whole:
  description: Whether every node answered, and every cabled port gave its error counters.
  returned: when the rdmacheck Python package is installed
  type: bool
sweep:
  description: The sweep. Counters that are zero are left out.
  returned: unless O(dest) is given
  type: dict
  sample:
    format: 1
    kind: sweep
    time: "2030-01-31T02:00:00.000Z"
    nodes:
      0002c90300001230: {guid: 0002c90300001230, kind: adapter, description: gpu1 mlx5_0}
      0002c90300004560: {guid: 0002c90300004560, kind: switch, description: leaf1, lid: 2}
    cables:
      - ends:
          - {node: 0002c90300001230, port: 1, lid: 7, errors: {symbol_error: 12}, traffic: {port_xmit_data: 1024}}
          - {node: 0002c90300004560, port: 9, errors: {}, traffic: {port_rcv_data: 1024}}
        state: ACTIVE
        width: 4
        speed: NDR
    blind: []
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.sweep.collect import CONTROLLER_OPTIONS, OPTIONS, collect


def main() -> None:
    argument_spec = {**OPTIONS, **CONTROLLER_OPTIONS, "options_from": {"type": "str"}}
    module = AnsibleModule(argument_spec=argument_spec, supports_check_mode=True)
    try:
        answer = collect(module.params)
    except (OSError, ValueError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **answer)


if __name__ == "__main__":
    main()
