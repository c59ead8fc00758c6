"""What the action plugin `rdma_validation` does on the controller."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from rdmacheck.checks.judge import judge
from rdmacheck.engine.ansible.task import call_node, plain
from rdmacheck.engine.bundle import CALL_SECONDS, NodeError, packed_sources
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.plan import Plan, load_plan, parse_plan
from rdmacheck.reports.dry_run import describe_schedule
from rdmacheck.reports.summary import condense, result_lines
from rdmacheck.results import Verdict, results_document
from rdmacheck.support.files import write_atomically
from rdmacheck.support.owner import owner_of
from rdmacheck.validation.session import ENTRIES, HostSettings, Session

_MODULE = "rdmacheck.fabric.rdma_traffic"

for _entry in ENTRIES.values():
    packed_sources(_entry.partition(":")[0])


def take_step(action: Any, task_vars: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    options = {**options, "dry_run": options["dry_run"] or bool(action._task.check_mode)}
    try:
        if options["step"] == "begin":
            return _begin(task_vars, options)
        if not options["folder"]:
            raise InputError(f"the step {options['step']} needs the folder that the step begin returned")
        session = Session(Path(options["folder"]))
        if options["step"] == "finish":
            return _finish(session, options)
        if options["step"] == "schedule":
            jobs = session.schedule()
            return {"changed": False, "jobs": 0 if options["dry_run"] else len(jobs)}
        if options["step"] == "retest":
            return {"changed": False, "jobs": len(session.schedule_retests())}
        _take_host_step(session, action, task_vars, options)
        return {"changed": False}
    except RdmacheckError as error:
        return {"failed": True, "msg": str(error)}


def _begin(task_vars: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    if len(task_vars["ansible_play_batch"]) < len(task_vars["ansible_play_hosts"]):
        raise InputError("a validation needs all its hosts at once, or no traffic would cross batches; remove `serial`")
    given = plain(options["plan"])
    if isinstance(given, str) and given:
        plan = load_plan(Path(given).expanduser())
    else:
        plan = parse_plan(given, "rdmacheck_plan") if given else Plan()
    folder = Path(options["folder"] or tempfile.mkdtemp(prefix="rdmacheck-run-")).absolute()
    try:
        # This is a worker, which ansible-playbook forked.
        Session(folder).begin(plan, plain(task_vars["ansible_play_batch"]), owner_of(os.getppid()))
    except RdmacheckError:
        if not options["folder"]:
            shutil.rmtree(folder)
        raise
    return {"changed": False, "folder": str(folder)}


def _take_host_step(session: Session, action: Any, task_vars: dict[str, Any], options: dict[str, Any]) -> None:
    def call(arguments: Mapping[str, Any]) -> Any:
        entry = ENTRIES[arguments["state"]]
        try:
            return plain(call_node(action, task_vars, entry, _MODULE, arguments, deadline=CALL_SECONDS))
        except AnsibleError as error:
            raise NodeError(str(error)) from error

    host, step = str(task_vars["inventory_hostname"]), options["step"]
    if step == "start":
        settings = HostSettings.from_variables(lambda name: plain(action._templar.template(task_vars.get(name, ""))))
        (session.survey if options["dry_run"] else session.start)(host, call, settings)
    elif not options["dry_run"]:
        {"submit": session.submit, "collect": session.collect, "stop": session.stop}[step](host, call)


def _finish(session: Session, options: dict[str, Any]) -> dict[str, Any]:
    run = session.finish()
    if options["dry_run"]:
        session.discard()
        return {"changed": False, "msg": "Nothing was sent.", "findings": describe_schedule(run)}
    if options["save"]:
        save_run(run, Path(options["save"]))
    judgement = judge(run)
    if options["results"]:
        write_atomically(Path(options["results"]), json.dumps(results_document(judgement.results)) + "\n")
    session.discard()
    failed_hosts = {result.host for result in judgement.results if result.host and result.verdict is Verdict.FAIL}
    return {
        "changed": False,
        "failed": options["strict"] and judgement.verdict.exit_status != 0,
        "msg": f"The validation's verdict is {judgement.verdict}.",
        "verdict": judgement.verdict.value,
        "findings": result_lines(condense(judgement.results)),
        "failed_hosts": sorted(failed_hosts),
    }
