"""What the action plugin `rdma_nightly` does on the controller."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rdmacheck.actions.outcome import failure, judged
from rdmacheck.audit import load_policy
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.nightly.archive import Archive, Night
from rdmacheck.nightly.keeping import advance_baseline, start_night, write_reports
from rdmacheck.nightly.lock import Lock
from rdmacheck.reports.formats import FORMATS
from rdmacheck.support.search import find_input
from rdmacheck.validation.session import Session


def take_step(options: dict[str, Any], check_mode: bool, folders: Sequence[Path] = ()) -> dict[str, Any]:
    try:
        options["policy"] = [find_input(given, folders) for given in options["policy"]]
        if not options["dir"]:
            raise InputError("rdmacheck_nightly_dir is empty; name a folder on the controller")
        for name in ("keep", "wait"):
            if options[name] < 0:
                raise InputError(f"rdmacheck_nightly_{name} is {options[name]:g}; it must be 0 or more")
        archive = Archive(Path(options["dir"]).absolute())
        # This is a worker, which ansible-playbook forked.
        lock = Lock(archive.lock_file, os.getppid())
        if options["step"] == "begin":
            return _begin(archive, lock, options, check_mode)
        if not options["folder"]:
            raise InputError("the step finish needs the folder that the step begin returned")
        try:
            return _finish(archive, Night(Path(options["folder"])), lock, options)
        finally:
            lock.release()
    except (RdmacheckError, OSError) as error:
        return failure(error)


def _begin(archive: Archive, lock: Lock, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    policies = [Path(path) for path in options["policy"]]
    load_policy(*policies)
    if check_mode:
        return {"changed": False, "skipped": True, "msg": "Check mode starts no nightly run."}
    archive.create()
    lock.acquire(options["wait"])
    try:
        return {"changed": False, "folder": str(start_night(archive, policies).path)}
    except BaseException:
        lock.release()
        raise


def _finish(archive: Archive, night: Night, lock: Lock, options: dict[str, Any]) -> dict[str, Any]:
    session = Session(night.evidence_folder)
    if session.has_begun:
        # The second snapshot is taken only once the validation has taken all its steps.
        save_run(session.finish(interrupted=not night.after_file.exists()), night.run_file)
        session.discard()
    report = write_reports(archive, night)
    if not lock.is_held:
        raise RdmacheckError(f"this run lost {archive.lock_file}, so it is saved in {night.path} and changes no more")
    # Only now, so that growth leaves the baseline's view no sooner than a report shows it.
    advance_baseline(archive, night, report, options["accept"])
    archive.point_at(night)
    pruned = archive.prune(options["keep"])
    page = night.path / FORMATS["html"].night_file
    outcome = judged("night", report, options, f"Its report is {page}")
    outcome["findings"] += report.notes
    return {**outcome, "folder": str(night.path), "report": str(page), "pruned": pruned}
