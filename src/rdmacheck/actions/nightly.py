"""What the action plugin `rdma_nightly` does on the controller."""

import contextlib
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rdmacheck.audit import Snapshot, load_policy, load_snapshot, save_snapshot
from rdmacheck.audit.sources.files import MAX_SNAPSHOT_BYTES
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.nightly.archive import REPORT_FILES, Archive, Manifest, Night, write_stored
from rdmacheck.nightly.baseline import next_baseline
from rdmacheck.nightly.lock import Lock
from rdmacheck.reports.formats import RENDERERS
from rdmacheck.reports.report import Report, open_night
from rdmacheck.reports.summary import result_lines
from rdmacheck.reports.trend import read_history, summarise
from rdmacheck.results import Verdict
from rdmacheck.support.files import MAX_TEXT_BYTES, read_bytes, write_atomically
from rdmacheck.validation.session import Session


def take_step(options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    try:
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
        return {"failed": True, "msg": str(error)}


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


def start_night(archive: Archive, policies: list[Path]) -> Night:
    """Make tonight's folder, with copies of all that its audit is judged against."""
    started = datetime.now(UTC).replace(microsecond=0)
    night = archive.next_night(started)
    copies = {
        night.policy_folder / f"{number}-{path.name[-100:]}": read_bytes(path, MAX_TEXT_BYTES)
        for number, path in enumerate(policies, 1)
    }
    names = [str(path.relative_to(night.path)) for path in copies]
    if has_baseline := archive.baseline_file.exists():
        copies[night.baseline_file] = read_bytes(archive.baseline_file, MAX_SNAPSHOT_BYTES)
    write_stored(night.manifest_file, Manifest(started=started, policies=names, has_baseline=has_baseline))
    for path, content in copies.items():
        write_atomically(path, content)
    return night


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
    page = night.path / REPORT_FILES["html"]
    return {
        "changed": False,
        "failed": options["strict"] and report.verdict.exit_status != 0,
        "msg": f"The night's verdict is {report.verdict}. Its report is {page}",
        "verdict": report.verdict.value,
        "findings": [*result_lines(report.condensed), *report.notes],
        "failed_hosts": sorted(host for host, verdict in report.host_verdicts.items() if verdict is Verdict.FAIL),
        "folder": str(night.path),
        "report": str(page),
        "pruned": pruned,
    }


def write_reports(archive: Archive, night: Night) -> Report:
    report = open_night(night)
    write_stored(night.summary_file, summarise(report))
    trend = read_history(archive.path, report)
    for name, file in REPORT_FILES.items():
        write_atomically(night.path / file, RENDERERS[name](report, trend))
    return report


def advance_baseline(archive: Archive, night: Night, report: Report, accept: list[str]) -> None:
    if report.audit is None or report.audit.snapshot is None:
        return
    after: Snapshot | None = None
    with contextlib.suppress(InputError):
        after = load_snapshot(night.after_file)
    baseline = next_baseline(report.audit.baseline, report.audit.snapshot, after, report.audit.results, accept)
    if baseline.hosts:
        save_snapshot(baseline, archive.baseline_file)
