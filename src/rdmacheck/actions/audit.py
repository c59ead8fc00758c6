"""What the action plugins `rdma_snapshot` and `rdma_audit` do on the controller."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rdmacheck.audit.folding import describe
from rdmacheck.audit.judge import audit
from rdmacheck.audit.policy.rules import load_policy
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.files import load_snapshot, save_snapshot
from rdmacheck.audit.sources.hosts import CRITERIA_VARIABLE, Collection
from rdmacheck.engine.ansible.task import UnreachableError, call_node, plain
from rdmacheck.engine.bundle import packed_sources
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.snapshot import Host, Snapshot, assemble, failed_host, host_from_record
from rdmacheck.results import Result, Verdict, overall, results_document
from rdmacheck.support.files import is_same_file, write_atomically

_MODULE = "rdmacheck.fabric.rdma_snapshot"

packed_sources("counters.snapshot")


def read_host(action: Any, task_vars: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    arguments = {**options, "as_json": False}
    try:
        # Refuses bad options before any connection is made.
        Collection(tuple(options["include"]), tuple(options["exclude"]), timeout=options["timeout"])
        answer = call_node(
            action, task_vars, "counters.snapshot:collect", _MODULE, arguments, deadline=options["timeout"]
        )
    except UnreachableError as error:
        return {"unreachable": True, "msg": str(error)}
    except RdmacheckError as error:
        return {"failed": True, "msg": str(error)}
    return {"changed": False, "host": json.dumps(answer["host"]) if options["as_json"] else answer["host"]}


def _host(variables: Mapping[str, Any], registered: str) -> Host:
    result = variables.get(registered) or {}
    record = result.get("host")
    if record is None:
        host = failed_host(plain(result.get("msg", "it left the play before it was read")))
    else:
        host = host_from_record(json.loads(record) if isinstance(record, str) else plain(record))
    host.groups = [group for group in plain(variables["group_names"]) if group != "ungrouped"]
    if "rdmacheck_policy" in variables:
        host.policy = plain(variables["rdmacheck_policy"])
    return host


def _gather(task_vars: Mapping[str, Any], registered: str) -> Snapshot:
    hostvars = task_vars["hostvars"]
    hosts = {name: _host(hostvars[name], registered) for name in plain(task_vars["ansible_play_hosts_all"])}
    return assemble(hosts, sorted(plain(list(task_vars["groups"]))), plain(task_vars.get("ansible_limit")))


def _judge(snapshot: Snapshot, options: dict[str, Any]) -> list[Result]:
    """The baseline is read before the snapshot is saved, since they may be one file."""
    target = Path(options["snapshot"]) if options["snapshot"] else None
    replaces_baseline = is_same_file(target, Path(options["baseline"]) if options["baseline"] else None)
    try:
        baseline = load_snapshot(Path(options["baseline"])) if options["baseline"] else None
        results = audit(snapshot, baseline, load_policy(*map(Path, options["policy"])))
    except InputError:
        # Keep the evidence, but not at the price of a baseline that has not been used.
        if target and not replaces_baseline:
            save_snapshot(snapshot, target)
        raise
    if target:
        save_snapshot(replacing(baseline, snapshot) if baseline and replaces_baseline else snapshot, target)
    if options["results"]:
        write_atomically(Path(options["results"]), json.dumps(results_document(results)) + "\n")
    return results


def judge_play(task_vars: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    try:
        snapshot = _gather(task_vars, options["registered"])
        if not options["judge"]:
            if criteria := os.environ.get(CRITERIA_VARIABLE):
                write_atomically(Path(criteria), json.dumps({key: options[key] for key in ("baseline", "policy")}))
            if options["snapshot"]:
                save_snapshot(snapshot, Path(options["snapshot"]))
            return {"changed": False}
        results = _judge(snapshot, options)
    except RdmacheckError as error:
        return {"failed": True, "msg": str(error)}
    verdict = overall(results)
    return {
        "changed": False,
        "failed": options["strict"] and verdict.exit_status != 0,
        "msg": f"The audit's verdict is {verdict}.",
        "verdict": verdict.value,
        "findings": describe(results),
        "failed_hosts": sorted({result.host for result in results if result.host and result.verdict is Verdict.FAIL}),
    }
