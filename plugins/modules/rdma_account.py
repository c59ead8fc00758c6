#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_account
short_description: Account for the RDMA traffic of a play's own tasks
description:
  - The role C(rdmacheck.fabric.account) is the easy way to use this.
  - Runs on the controller and needs the C(rdmacheck) Python package there. Use it with C(run_once).
  - It judges two readings by M(rdmacheck.fabric.rdma_snapshot), taken with C(ip_counters) and C(pause_counters).
  - Every path is on the controller.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  step:
    description:
      - V(start) checks the options against the first reading, so that a mistake costs no job.
      - V(finish) judges. Of O(min_bytes), O(policy), O(save) and O(results), it takes any it lacks from O(start).
    type: str
    choices: [start, finish]
    required: true
  registered:
    description: The name of the variable in which this step's reading was registered.
    type: str
    required: true
  before:
    description: For V(finish), the name of the variable with the reading from before the job.
    type: str
  start:
    description: For V(finish), what V(start) returned.
    type: dict
  min_bytes:
    description: Fail unless this much, such as V(10GiB), went over RDMA.
    type: raw
  policy:
    description: Policy files. A later one overrides an earlier one.
    type: list
    elements: path
    default: []
  inherited_policy:
    description: Policy files that come before O(policy), such as those that the inventory gives audits.
    type: list
    elements: path
    default: []
  save:
    description: Where to save the run for C(rdmacheck report), gzipped if the name ends in C(.gz).
    type: path
  results:
    description: Where to save the results as JSON.
    type: path
  strict:
    description: Fail the task when the verdict is fail or unknown.
    type: bool
    default: true
attributes:
  check_mode:
    description: Runs in check mode, and saves the files that it is asked for.
    support: full
"""

EXAMPLES = r"""
- name: Check the options against the first reading
  rdmacheck.fabric.rdma_account:
    step: start
    registered: first_reading
    min_bytes: 10GiB
  register: started
  run_once: true

- name: Judge the job, once the hosts have been read again
  rdmacheck.fabric.rdma_account:
    step: finish
    start: "{{ started }}"
    before: first_reading
    registered: second_reading
  run_once: true
"""

RETURN = r"""
settle_seconds:
  description: How long to wait before each reading, where a card refreshes its counters late.
  returned: by start
  type: int
  sample: 2
figures:
  description: The job's bytes, packets and troubles, and those of its C(hosts), C(rails) and C(ports). Null is unknown.
  returned: by finish
  type: dict
  sample: {rdma_bytes: 16960480, ip_tx_bytes: 59200, resends: 0, hosts: {gpu01: {tx_bytes: 16957456}}}
verdict:
  description: One of V(pass), V(warn), V(fail) and V(unknown).
  returned: by finish
  type: str
  sample: pass
findings:
  description: One line for each kind of finding, worst first.
  returned: by finish
  type: list
  elements: str
table:
  description: The lines of the table that the task shows.
  returned: by finish
  type: list
  elements: str
faults:
  description: For each host that failed or could not be checked, a few words on why.
  returned: by finish
  type: dict
fails_play:
  description: Whether the verdict is fail or unknown and O(strict) is set.
  returned: by finish
  type: bool
failed_hosts:
  description: The hosts that a failure names. Resends name none.
  returned: by finish
  type: list
  elements: str
"""
