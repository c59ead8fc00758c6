"""What the action plugin `rdma_validation` does on the controller."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import Task, show
from rdmacheck.actions.outcome import failure, judged
from rdmacheck.engine.ansible.fleet import AnsibleFleet, plain, tell_user
from rdmacheck.engine.bundle import prepare
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.plan import Plan, load_plan, parse_plan
from rdmacheck.reports.dry_run import describe_schedule
from rdmacheck.reports.report import Report
from rdmacheck.support.owner import owner_of
from rdmacheck.support.search import find_input
from rdmacheck.validation.agents import CONTROL, START
from rdmacheck.validation.session import Session

prepare(START, CONTROL)


def take_step(task: Task, options: dict[str, Any]) -> dict[str, Any]:
    step, is_dry_run = options["step"], options["dry_run"] or task.is_check_mode
    try:
        if step == "begin":
            return _begin(task.variables, options, task.search_folders)
        if not options["folder"]:
            raise InputError(f"the step {step} needs the folder that the step begin returned")
        session = Session(Path(options["folder"]), say=tell_user)
        if step == "finish":
            return _finish_dry_run(session) if is_dry_run else _finish(session, options)
        if step == "schedule":
            jobs = session.schedule()
            return {"changed": False, "jobs": 0 if is_dry_run else len(jobs)}
        if step == "retest":
            return {"changed": False, "jobs": len(session.schedule_retests())}
        host_steps = {
            "start": session.start,
            "submit": session.submit,
            "collect": session.collect,
            "stop": session.stop,
        }
        if is_dry_run:
            host_steps = {"start": session.survey}
        if step in host_steps:
            host_steps[step](AnsibleFleet(task))
        return {"changed": False}
    except RdmacheckError as error:
        return failure(error)


def _begin(task_vars: dict[str, Any], options: dict[str, Any], folders: list[Path]) -> dict[str, Any]:
    if len(task_vars["ansible_play_batch"]) < len(task_vars["ansible_play_hosts"]):
        raise InputError("a validation needs all its hosts at once, or no traffic would cross batches; remove `serial`")
    given = plain(options["plan"])
    if isinstance(given, str) and given:
        plan = load_plan(find_input(given, folders), folders)
    else:
        plan = parse_plan(given, "rdmacheck_plan", folders) if given else Plan()
    folder = Path(options["folder"] or tempfile.mkdtemp(prefix="rdmacheck-run-")).absolute()
    try:
        # This is a worker, which ansible-playbook forked.
        Session(folder).begin(plan, plain(task_vars["ansible_play_batch"]), owner_of(os.getppid()))
    except RdmacheckError:
        if not options["folder"]:
            shutil.rmtree(folder)
        raise
    return {"changed": False, "folder": str(folder)}


def _finish_dry_run(session: Session) -> dict[str, Any]:
    findings = describe_schedule(session.finish())
    session.discard()
    return {
        "changed": False,
        "msg": "Nothing was sent.",
        "findings": findings,
        **show([*findings, "Nothing was sent."]),
    }


def _finish(session: Session, options: dict[str, Any]) -> dict[str, Any]:
    run = session.finish()
    if options["save"]:
        save_run(run, Path(options["save"]))
    outcome = judged("validation", Report.of_run(run), options)
    session.discard()
    return outcome
