#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_verdict
short_description: Fail a host if a finding names it
description:
  - A step of the role C(rdmacheck.fabric.verdict). It runs on the controller, and skips the other hosts.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  outcome:
    description: What the task that judged has registered.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Fail the hosts that a finding names
  rdmacheck.fabric.rdma_verdict:
    outcome: "{{ rdmacheck_audit }}"
"""

RETURN = r"""
goes_on:
  description: Whether C(ignore_errors) applies, so that the play must go on.
  type: bool
  returned: on a host that no finding names
"""
