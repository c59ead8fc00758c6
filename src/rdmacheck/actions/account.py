"""What the action plugin `rdma_account` does on the controller."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from rdmacheck.account.limits import Limits
from rdmacheck.account.recording import NEGLIGIBLE_SECONDS, lag_seconds, least_bytes
from rdmacheck.actions.audit import gather
from rdmacheck.actions.outcome import failure, judged
from rdmacheck.audit import Policy, load_policy
from rdmacheck.engine.ansible.fleet import plain
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.job import JobRecord
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.report import Report, parse_time
from rdmacheck.support.files import require_writable
from rdmacheck.support.search import find_input

#: What the start was given holds at the finish too, unless that is given its own.
_REMEMBERED = ("min_bytes", "inherited_policy", "policy", "save", "results")


def take_step(task_vars: Mapping[str, Any], options: dict[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    try:
        if len(task_vars["ansible_play_batch"]) < len(task_vars["ansible_play_hosts"]):
            raise InputError("a job is accounted for on all its hosts at once; remove `serial`")
        for name in ("inherited_policy", "policy"):
            options[name] = [str(find_input(given, folders)) for given in options[name]]
        return _start(task_vars, options) if options["step"] == "start" else _finish(task_vars, options)
    except RdmacheckError as error:
        return failure(error)


def _start(task_vars: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Refuse now whatever would spoil the finish."""
    first = gather(task_vars, options["registered"])
    _min_bytes(options)
    Limits(_policy(options), first)
    for destination in filter(None, (options["save"], options["results"])):
        require_writable(Path(destination))
    lag = lag_seconds(first)
    return {
        "changed": False,
        "time": str(first.time),
        "settle_seconds": 0 if lag < NEGLIGIBLE_SECONDS else math.ceil(lag),
        "options": {name: options[name] for name in _REMEMBERED},
    }


def _finish(task_vars: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    start = plain(options["start"]) or {}
    if "options" not in start or not options["before"]:
        raise InputError("the job has no start: run the account role's `start` before its `finish`")
    options |= {name: value for name, value in start["options"].items() if options[name] in (None, "", [])}
    before, after = gather(task_vars, options["before"]), gather(task_vars, options["registered"])
    before.time = parse_time(start["time"])
    record = JobRecord(before=before, after=after, min_bytes=_min_bytes(options), policy=_policy(options).documents())
    if options["save"]:
        save_run(record, Path(options["save"]))
    report = Report.of_job(record)
    assert report.job is not None
    return {**judged("job", report, options), "figures": json.loads(msgspec.json.encode(report.job.figures))}


def _min_bytes(options: dict[str, Any]) -> int | None:
    given = plain(options["min_bytes"])
    return least_bytes(None if given == "" else given)


def _policy(options: dict[str, Any]) -> Policy:
    return load_policy(*map(Path, options["inherited_policy"] + options["policy"]))
