#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_rescue
short_description: Fail only inside a block that handles failures
description:
  - A step of the role C(rdmacheck.fabric.verdict), for a failure that belongs to no host.
  - Ansible runs a block's C(rescue) and C(always) only for a failed host, so inside such a block this fails.
    Elsewhere it does nothing.
author: The rdmacheck maintainers (!UNKNOWN)
options:
  msg:
    description: The message to fail with.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Let an enclosing block handle the failure
  rdmacheck.fabric.rdma_rescue:
    msg: A link is bad.
  run_once: true
"""

RETURN = r""" # """
