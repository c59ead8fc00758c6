#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_validation
short_description: Take one step of a validation
description:
  - The steps of the role C(rdmacheck.fabric.validate). Use the role, which takes them in the right order.
  - Runs on the controller and needs the C(rdmacheck) Python package there. Steps for a host drive its agent through
    M(rdmacheck.fabric.rdma_traffic), and keep what it returns in O(folder).
  - A host that cannot be reached does not fail its step. It becomes a finding of V(finish).
author: The rdmacheck maintainers (!UNKNOWN)
options:
  step:
    description:
      - V(begin), V(schedule), V(retest) and V(finish) run once. V(start), V(submit), V(collect) and V(stop) run for
        each host.
    type: str
    required: true
    choices: [begin, start, schedule, submit, collect, retest, stop, finish]
  folder:
    description: Where the evidence gathers on the controller. Without it, V(begin) makes a temporary folder.
    type: path
  plan:
    description: For V(begin), a plan's file or the plan itself. Without it, the default plan.
    type: raw
  dry_run:
    description: Survey the hosts and work out the jobs, and send nothing. Check mode does the same.
    type: bool
    default: false
  save:
    description: For V(finish), where to save the run. A name that ends in C(.gz) is compressed.
    type: path
  results:
    description: For V(finish), where to write the results as JSON.
    type: path
  strict:
    description: Whether V(finish) fails when the verdict is fail or unknown.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Read the plan
  rdmacheck.fabric.rdma_validation:
    step: begin
    plan: plans/nightly.yml
  register: run
  run_once: true
"""

RETURN = r"""
folder:
  description: Where the evidence gathers.
  returned: from begin
  type: str
jobs:
  description: How many jobs are waiting to be submitted.
  returned: from schedule and retest
  type: int
  sample: 41
verdict:
  description: The worst verdict.
  returned: from finish, unless nothing was sent
  type: str
  sample: pass
findings:
  description: The results in words, worst first, with passes folded. For a dry run, what would be sent.
  returned: from finish
  type: list
  elements: str
table:
  description: The lines of the table that the task shows.
  returned: from finish, unless nothing was sent
  type: list
  elements: str
faults:
  description: For each host that failed or could not be checked, a few words on why.
  returned: from finish, unless nothing was sent
  type: dict
fails_play:
  description: Whether the verdict is fail or unknown and O(strict) is set.
  returned: from finish, unless nothing was sent
  type: bool
failed_hosts:
  description: The hosts that a failing result names.
  returned: from finish, unless nothing was sent
  type: list
  elements: str
"""
