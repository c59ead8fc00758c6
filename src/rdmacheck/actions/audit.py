"""What the action plugins `rdma_snapshot` and `rdma_audit` do on the controller."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import Task
from rdmacheck.actions.outcome import failure, judged
from rdmacheck.audit import audit, load_policy, load_snapshot, save_snapshot
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.hosts import CRITERIA_VARIABLE, READ_HOST, Collection, Criteria, add_inventory
from rdmacheck.engine.ansible.fleet import AnsibleFleet, plain
from rdmacheck.engine.bundle import prepare
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.silence import LEFT_THE_PLAY
from rdmacheck.evidence.snapshot import Host, Snapshot, assemble, failed_host, host_from_record
from rdmacheck.reports.report import Report
from rdmacheck.results import Result
from rdmacheck.support.files import is_same_file, write_json
from rdmacheck.support.search import find_input, locate

prepare(READ_HOST)


def read_host(task: Task, options: dict[str, Any]) -> dict[str, Any]:
    fleet = AnsibleFleet(task)
    try:
        # Refuses bad options before any connection is made.
        Collection(tuple(options["include"]), tuple(options["exclude"]), timeout=options["timeout"])
    except InputError as error:
        return failure(error)
    (reply,) = fleet.run(READ_HOST, {fleet.hosts[0]: {**options, "as_json": False}}, options["timeout"])
    if reply.error:
        return failure(reply.error)
    record = reply.answer["host"]
    result = {"changed": False, "host": json.dumps(record) if options["as_json"] else record}
    # The task that judges sees each host's `hostvars`, which leave out the variables of the play and of the role.
    if policy := fleet.variable(fleet.hosts[0], "rdmacheck_policy"):
        result["policy"] = policy
    return result


def _host(variables: Mapping[str, Any], registered: str) -> Host:
    result = variables.get(registered) or {}
    record = result.get("host")
    if record is None:
        host = failed_host(plain(result.get("msg", LEFT_THE_PLAY)))
    else:
        host = host_from_record(json.loads(record) if isinstance(record, str) else plain(record))
    add_inventory(host, lambda name: plain(variables[name]) if name in variables else None)
    if "policy" in result:
        host.policy = plain(result["policy"])
    return host


def gather(task_vars: Mapping[str, Any], registered: str) -> Snapshot:
    hostvars = task_vars["hostvars"]
    hosts = {name: _host(hostvars[name], registered) for name in plain(task_vars["ansible_play_hosts_all"])}
    return assemble(hosts, sorted(plain(list(task_vars["groups"]))), plain(task_vars.get("ansible_limit")))


def _judge(snapshot: Snapshot, options: dict[str, Any], folders: Sequence[Path]) -> list[Result]:
    """The baseline is read before the snapshot is saved, since they may be one file."""
    target = Path(options["snapshot"]) if options["snapshot"] else None
    spellings = (Path(options["baseline"]), locate(options["baseline"], folders)) if options["baseline"] else ()
    if replaces_baseline := any(is_same_file(target, path) for path in spellings):
        target = locate(options["baseline"], folders)
    try:
        baseline = load_snapshot(find_input(options["baseline"], folders)) if options["baseline"] else None
        results = audit(snapshot, baseline, load_policy(*(find_input(given, folders) for given in options["policy"])))
    except InputError:
        # Keep the evidence, but not at the price of a baseline that has not been used.
        if target and not replaces_baseline:
            save_snapshot(snapshot, target)
        raise
    if target:
        save_snapshot(replacing(baseline, snapshot) if baseline and replaces_baseline else snapshot, target)
    return results


def _hand_over(options: dict[str, Any], folders: Sequence[Path], path: Path) -> None:
    """A file that is missing is no error yet, since the command's options may replace it."""
    baseline = str(locate(options["baseline"], folders)) if options["baseline"] else None
    write_json(path, Criteria(baseline, [str(locate(given, folders)) for given in options["policy"]]))


def judge_play(task_vars: Mapping[str, Any], options: dict[str, Any], folders: Sequence[Path] = ()) -> dict[str, Any]:
    try:
        if bool(options["registered"]) == bool(options.get("sweep")):
            raise InputError("give one of the options registered and sweep")
        if options.get("sweep"):
            # Imported here, since each worker that Ansible forks for a host pays for all that is loaded.
            from rdmacheck.actions.sweep import judge_sweep

            return judge_sweep(options, folders)
        snapshot = gather(task_vars, options["registered"])
        if not options["judge"]:
            if criteria := os.environ.get(CRITERIA_VARIABLE):
                _hand_over(options, folders, Path(criteria))
            if options["snapshot"]:
                save_snapshot(snapshot, Path(options["snapshot"]))
            return {"changed": False}
        results = _judge(snapshot, options, folders)
        return judged("audit", Report({"audit": results}, snapshot.time, snapshot=snapshot), options)
    except RdmacheckError as error:
        return failure(error)
