#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_traffic
short_description: Send RDMA traffic between hosts and gather the evidence
description:
  - Controls a short-lived agent on the host. One task starts it, one hands it jobs, one collects and one stops it.
    No task waits for another host's task, so any number of forks works.
  - The agents of a run keep step with each other over TCP, and sign their messages with a token made for the run.
    An agent leaves no file, and exits at its deadline if nobody stops it. A host has one agent at a time.
  - This module only records what each end saw. The role C(rdmacheck.fabric.validate) builds jobs from a plan and
    judges the records, and is the usual way to run traffic.
  - Real devices need libibverbs and its provider on the host.
author: The rdmacheck maintainers (!UNKNOWN)
extends_documentation_fragment: rdmacheck.fabric.attributes
attributes:
  check_mode:
    support: partial
    details: Only O(state=surveyed) runs in check mode.
  diff_mode:
    support: none
options:
  state:
    description:
      - V(surveyed) describes the ports and leaves nothing running. V(started) does the same and starts the agent.
      - V(scheduled) hands over O(jobs) and returns at once.
      - V(collected) returns the records so far. V(stopped) does the same and ends the agent.
    type: str
    required: true
    choices: [surveyed, started, scheduled, collected, stopped]
  run:
    description: A name for the run, the same on every host and in every task.
    type: str
  devices:
    description: The ports to use, as C(DEVICE) or C(DEVICE/PORT), with shell patterns. By default, all.
    type: list
    elements: str
    default: []
  gids:
    description: The addresses to send from, as subnets or as interfaces with shell patterns. By default, any.
    type: list
    elements: str
    default: []
  address:
    description:
      - The address on which the agent listens for its peers.
      - By default, the one that ssh came in on, else the host name's, else that of the default route.
    type: str
  tcp_port:
    description: The TCP port on which the agent listens. V(0) takes any that is free.
    type: int
    default: 0
  idle_timeout:
    description: Seconds that the agent waits for jobs, and after O(deadline) for its records to be collected.
    type: float
    default: 120
  owner:
    description: Shown to another run that finds this one's agent in its way.
    type: str
  replace:
    description: Another run whose agent may be stopped to make way for this one.
    type: str
  host:
    description: This host's name in O(jobs) and O(peers).
    type: str
  peers:
    description: The RV(endpoint) of every host that O(jobs) names, this one included, by name.
    type: dict
  sealed_token:
    description: The run's token of 32 bytes, XORed with this agent's RV(pad), in hexadecimal.
    type: str
  jobs:
    description:
      - The jobs, in the same order on every host. Each has a unique C(id), a C(kind) and C(ends), a list of
        C(host), C(device) and C(port) with the requester first. A job with no end on this host is passed over.
      - A C(transfer) has C(transport), C(op), C(size) and C(count), and may have C(mtu) and C(ip).
        A C(pma) job has the first end ask the second. The C(jobs) of a saved run show the other kinds.
    type: list
    elements: dict
  deadline:
    description: Seconds after which the agent stops sending.
    type: float
    default: 300
  peer_timeout:
    description: Seconds of silence after which a peer's agent is taken for dead. A device gets four fifths of that.
    type: float
    default: 30
  nftables:
    description: Ports, as C(DEVICE/PORT), whose bytes temporary nftables counters count while the jobs run.
    type: list
    elements: str
    default: []
  optional_counters:
    description: Optional counters to enable while the jobs run.
    type: list
    elements: str
    default: []
  cursor:
    description: How many records to leave out, because they have been collected already.
    type: int
    default: 0
  wait:
    description: Seconds for which O(state=collected) waits for the jobs to end.
    type: float
    default: 0
  given_up:
    description: With O(state=collected), the peers that the agent is to wait for no longer.
    type: list
    elements: str
    default: []
  patience:
    description: Seconds beyond O(wait) after which an agent that does not answer is given up.
    type: float
    default: 60
"""

EXAMPLES = r"""
- name: Start an agent
  rdmacheck.fabric.rdma_traffic:
    state: started
    run: example
  register: agent

- name: Send ten messages from node1 to node2
  rdmacheck.fabric.rdma_traffic:
    state: scheduled
    run: example
    host: "{{ inventory_hostname }}"
    peers:
      node1: "{{ hostvars.node1.agent.endpoint }}"
      node2: "{{ hostvars.node2.agent.endpoint }}"
    # The first host's pad is random, so it serves as the token.
    sealed_token: "{{ hostvars.node1.agent.pad | rdmacheck.fabric.seal_token(agent.pad) }}"
    jobs:
      - id: 0
        kind: transfer
        ends: [{host: node1, device: rxe0, port: 1}, {host: node2, device: rxe0, port: 1}]
        transport: rc
        op: send
        size: 4096
        count: 10

- name: Collect what each end saw
  rdmacheck.fabric.rdma_traffic:
    state: collected
    run: example
    wait: 60
  register: traffic

- name: Stop the agent
  rdmacheck.fabric.rdma_traffic:
    state: stopped
    run: example
"""

RETURN = r"""
kernel:
  description: The kernel's release.
  returned: when surveyed or started
  type: str
  sample: 7.3.4
ports:
  description: Each port's identity, link, MTU, GIDs and counters.
  returned: when surveyed or started
  type: list
  elements: dict
  sample: [{"device": "rxe0", "port": 1, "active_mtu": 4096, "link": {"state": "ACTIVE", "instance": 811, "downs": 0}}]
endpoint:
  description: The address and TCP port on which the agent listens.
  returned: when started
  type: list
  elements: raw
  sample: ["192.0.2.1", 40211]
pad:
  description: 32 random bytes in hexadecimal, with which to seal the run's token for this agent.
  returned: when started
  type: str
busy:
  description: The run whose agent is in the way. No agent was started.
  returned: when another run holds the host
  type: dict
  sample: {"run": "example", "owner": null, "seconds_left": 95}
done:
  description: Whether every job has ended.
  returned: when collected or stopped
  type: bool
records:
  description:
    - What this host's end of each job saw. C(readings) hold the counters, before and after, that differ from RV(ports).
    - A job that could not finish has C(failure).
  returned: when collected or stopped
  type: list
  elements: dict
  sample: [{"job": 0, "end": 1, "completed": 10, "verified": 10, "damaged": 0, "errors": {}}]
links:
  description: The present state of each port's link.
  returned: when collected or stopped
  type: list
  elements: dict
awaited:
  description: The peers, and the host's own ports, that hold the jobs up by not answering.
  returned: when collected or stopped
  type: list
  elements: str
  sample: ["node3", "node1 rxe0/1"]
kernel_complaints:
  description: Warnings and oopses that the kernel has logged since the agent started, where it may read the log.
  returned: when collected or stopped
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent import process, remote

ARGUMENT_SPEC: dict[str, Any] = {
    "state": {"type": "str", "required": True, "choices": ["surveyed", "started", "scheduled", "collected", "stopped"]},
    "run": {"type": "str"},
    "devices": {"type": "list", "elements": "str", "default": []},
    "gids": {"type": "list", "elements": "str", "default": []},
    "address": {"type": "str"},
    "tcp_port": {"type": "int", "default": 0},
    "idle_timeout": {"type": "float", "default": 120},
    "owner": {"type": "str"},
    "replace": {"type": "str"},
    "host": {"type": "str"},
    "peers": {"type": "dict"},
    "sealed_token": {"type": "str", "no_log": True},
    "jobs": {"type": "list", "elements": "dict"},
    "deadline": {"type": "float", "default": 300},
    "peer_timeout": {"type": "float", "default": 30},
    "nftables": {"type": "list", "elements": "str", "default": []},
    "optional_counters": {"type": "list", "elements": "str", "default": []},
    "cursor": {"type": "int", "default": 0},
    "wait": {"type": "float", "default": 0},
    "given_up": {"type": "list", "elements": "str", "default": []},
    "patience": {"type": "float", "default": 60},
}
REQUIRED_IF = [
    *(("state", state, ["run"]) for state in ("started", "collected", "stopped")),
    ("state", "scheduled", ["run", "host", "peers", "sealed_token", "jobs"]),
]


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, required_if=REQUIRED_IF, supports_check_mode=True)
    state = module.params["state"]
    if module.check_mode and state != "surveyed":
        module.exit_json(skipped=True, msg="No agent runs in check mode.")
    try:
        answer = {"surveyed": process.survey, "started": process.start}.get(state, remote.control)(module.params)
    except OSError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **answer)


if __name__ == "__main__":
    main()
