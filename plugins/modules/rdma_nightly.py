#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_nightly
short_description: Begin or finish a nightly run
description:
  - The first and last steps of the role C(rdmacheck.fabric.nightly). Use the role, which gathers the evidence between.
  - Runs once, on the controller, and needs the C(rdmacheck) Python package there.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  step:
    description:
      - V(begin) takes the lock and makes the run's folder. In check mode it only checks its options.
      - V(finish) judges the run, writes its reports, moves the baseline on, prunes old runs, runs O(on_change)
        and frees the lock.
    type: str
    required: true
    choices: [begin, finish]
  dir:
    description: The folder of nightly runs.
    type: path
    required: true
  policy:
    description: For V(begin), the audit's policy files, which are copied into the run.
    type: list
    elements: path
    default: []
  wait:
    description: For V(begin), the seconds to wait for another run in O(dir) to end.
    type: float
    default: 600
  sweep:
    description: For V(begin), whether the run sweeps an InfiniBand subnet as well as checking the hosts, or only that.
    type: str
    choices: [never, also, only]
    default: never
  cabling:
    description: For V(begin), an C(ibnetdiscover) file to hold the sweep against, which is copied into the run.
    type: str
    default: ""
  folder:
    description: For V(finish), the folder that V(begin) returned.
    type: str
  keep:
    description: For V(finish), how many runs to keep. V(0) keeps all.
    type: int
    default: 30
  accept:
    description: For V(finish), the hosts whose present state becomes their baseline, whatever the audit found.
    type: list
    elements: str
    default: []
  strict:
    description: Whether V(finish) fails when the verdict is fail or unknown.
    type: bool
    default: true
  on_change:
    description: For V(finish), a shell command to run when findings have changed, with them on its standard input.
    type: str
    default: ""
  on_change_format:
    description: What O(on_change) reads.
    type: str
    choices: [json, text]
    default: json
  on_change_timeout:
    description: Seconds after which O(on_change) is stopped.
    type: float
    default: 60
"""

EXAMPLES = r"""
- name: Begin the run
  rdmacheck.fabric.rdma_nightly:
    step: begin
    dir: /var/lib/rdmacheck
  register: night
  run_once: true
"""

RETURN = r"""
folder:
  description: The run's folder.
  returned: unless in check mode
  type: str
  sample: /var/lib/rdmacheck/runs/0042-20260301T023000Z
report:
  description: The HTML report.
  returned: from finish
  type: str
  sample: /var/lib/rdmacheck/runs/0042-20260301T023000Z/report.html
verdict:
  description: The worst verdict of the audit and the validation.
  returned: from finish
  type: str
  sample: pass
findings:
  description: The results in words, worst first, with passes folded.
  returned: from finish
  type: list
  elements: str
table:
  description: The lines of the table that the task shows.
  returned: from finish
  type: list
  elements: str
faults:
  description: For each host that failed or could not be checked, a few words on why.
  returned: from finish
  type: dict
fails_play:
  description: Whether the verdict is fail or unknown and O(strict) is set.
  returned: from finish
  type: bool
failed_hosts:
  description: The hosts that a failing result names.
  returned: from finish
  type: list
  elements: str
on_change:
  description: The end of the command's C(output), and the C(problem) with it, which is null if it succeeded.
  returned: from finish, if O(on_change) was run
  type: dict
pruned:
  description: The names of the runs that were removed.
  returned: from finish
  type: list
  elements: str
"""
