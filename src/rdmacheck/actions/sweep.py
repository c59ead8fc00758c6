"""What the action plugins `rdma_sweep` and `rdma_audit` do with a sweep on the controller."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import Task
from rdmacheck.actions.outcome import failure, judged
from rdmacheck.audit import load_policy
from rdmacheck.engine.ansible.fleet import AnsibleFleet, plain
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.sweep import Member, Sweep, load_sweep
from rdmacheck.reports.report import Report
from rdmacheck.support.files import write_json
from rdmacheck.support.ibnetdiscover import load_name_map, load_wiring
from rdmacheck.support.search import find_input
from rdmacheck.sweep.taking import node_arguments, sweep_fleet


def sweep_subnet(task: Task, options: dict[str, Any]) -> dict[str, Any]:
    since, name_map, dest = (options.get(name) for name in ("since", "node_name_map", "dest"))
    try:
        earlier = load_sweep(find_input(since, task.search_folders)) if since else None
        names = load_name_map(find_input(name_map, task.search_folders)) if name_map else {}
        sweep = sweep_fleet(AnsibleFleet(task), node_arguments(options, earlier))
        sweep.names = names
        result = {"changed": False, "whole": sweep.is_whole}
        if not dest:
            return {**result, "sweep": msgspec.to_builtins(sweep)}
        _add_inventory(sweep, task.variables)
        write_json(Path(dest), sweep)
    except RdmacheckError as error:
        return failure(error)
    return result


def judge_sweep(options: dict[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    """For `rdma_audit`."""
    sweep = load_sweep(find_input(options["sweep"], folders))
    baseline = load_sweep(find_input(options["baseline"], folders)) if options["baseline"] else None
    cabling = load_wiring(find_input(options["cabling"], folders)) if options["cabling"] else None
    policy = load_policy(*(find_input(given, folders) for given in options["policy"]))
    return judged("audit", Report.of_sweep(sweep, baseline, policy, cabling), options)


def _add_inventory(sweep: Sweep, variables: Mapping[str, Any]) -> None:
    """So that a policy's groups, and the hosts' own policies, apply to the hosts' cables."""
    groups = plain(variables["groups"])
    sweep.groups = sorted(groups)
    for host in groups["all"]:
        own = variables["hostvars"][host]
        policy = plain(own["rdmacheck_policy"]) if "rdmacheck_policy" in own else None
        sweep.members[host] = Member(plain(own["group_names"]), policy)
