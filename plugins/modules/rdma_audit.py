#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_audit
short_description: Judge what rdma_snapshot read from the hosts of the play
description:
  - Runs on the controller and needs the C(rdmacheck) Python package there. Use it with C(run_once).
  - It joins the registered results of M(rdmacheck.fabric.rdma_snapshot) into one snapshot, with each host's groups and
    its variable C(rdmacheck_policy). A host that gave no result is unknown.
  - Every path is on the controller.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  registered:
    description: The name of the variable in which M(rdmacheck.fabric.rdma_snapshot) was registered.
    type: str
  sweep:
    description: In place of O(registered), a file that M(rdmacheck.fabric.rdma_sweep) saved.
    type: path
  cabling:
    description: With O(sweep), the cables to expect, as C(ibnetdiscover) prints them.
    type: path
  snapshot:
    description: Where to save the snapshot, gzipped if the name ends in C(.gz). It may be the same as O(baseline).
    type: path
  baseline:
    description: An earlier snapshot or sweep, to judge what has changed.
    type: path
  policy:
    description: Policy files and C(ibqueryerrors) threshold files. A later one overrides an earlier one.
    type: list
    elements: path
    default: []
  results:
    description: Where to save the results as JSON.
    type: path
  judge:
    description: If false, only save the snapshot.
    type: bool
    default: true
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
- name: Read the devices
  rdmacheck.fabric.rdma_snapshot:
  register: rdma
  ignore_unreachable: true

- name: Judge them against last night
  rdmacheck.fabric.rdma_audit:
    registered: rdma
    baseline: last-night.json.gz
    snapshot: tonight.json.gz
  run_once: true
"""

RETURN = r"""
verdict:
  description: One of V(pass), V(warn), V(fail) and V(unknown).
  returned: when judged
  type: str
  sample: fail
findings:
  description: One line for each kind of finding, worst first, folded over hosts.
  returned: when judged
  type: list
  elements: str
  sample: ["FAIL expect gpu[03-04]: 7 active ports, and the policy expects 8: mlx5_4/1 is DOWN."]
table:
  description: The lines of the table that the task shows.
  returned: when judged
  type: list
  elements: str
faults:
  description: For each host that failed or could not be checked, a few words on why.
  returned: when judged
  type: dict
fails_play:
  description: Whether the verdict is fail or unknown and O(strict) is set.
  returned: when judged
  type: bool
failed_hosts:
  description: The hosts with a failure.
  returned: when judged
  type: list
  elements: str
  sample: [gpu03, gpu04]
"""
