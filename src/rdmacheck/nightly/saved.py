"""Open any saved run and judge it again: a run's file, an interrupted run's folder, or a night's folder."""

import os
from pathlib import Path

from rdmacheck.audit import audit, load_policy, load_snapshot
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import RunFolder, load_run, load_saved
from rdmacheck.nightly.archive import REPORT_FILES, Archive, Manifest, Night
from rdmacheck.nightly.subnet import add_sweep
from rdmacheck.reports.report import Report, parse_time
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.files import real_path


def is_evidence(saved: Path, path: Path) -> bool:
    """Whether `path` is the saved run, or one of the files in its folder that are not reports."""
    saved, path = real_path(saved), real_path(path)
    is_data = path.name not in REPORT_FILES and (path.suffix in (".json", ".gz") or path.parent != saved)
    return path == saved or (saved in path.parents and path.exists() and is_data)


def is_saved_run(path: Path) -> bool:
    try:
        load_saved(path)
    except InputError:
        return False
    return True


def open_report(path: Path) -> Report:
    """A folder of nights stands for the newest."""
    if archive := Archive.at(path):
        nights = [night for night in archive.nights() if night.exists]
        if not nights:
            raise InputError(f"{path}: no nightly run has been saved here yet")
        return open_night(nights[-1])
    if Night(path).exists:
        return open_night(Night(path))
    saved = load_saved(path)
    try:
        return Report.of_run(saved, path) if isinstance(saved, Run) else Report.of_job(saved, path)
    except InputError as error:
        # The checks read the plan or policy that the file holds, and do not know the file.
        raise InputError(f"{path}: {error}") from None


def open_night(night: Night) -> Report:
    """A part that is missing or damaged is unknown, and the others are still judged."""
    manifest = night.manifest()
    report = Report({}) if manifest.sweep == "only" else _open_hosts(night, manifest)
    report.path, report.started = night.path, parse_time(manifest.started.isoformat())
    if manifest.sweep != "never":
        add_sweep(report, night, manifest)
    if manifest.sweep != "only" and not manifest.has_baseline:
        report.remarks.append("There was no baseline yet, so the growth of counters is judged from the next run on.")
    elif manifest.sweep != "never" and not manifest.has_sweep_baseline:
        report.remarks.append("The subnet had no baseline yet, so its changes are judged from the next run on.")
    return report


def _open_hosts(night: Night, manifest: Manifest) -> Report:
    try:
        report = Report.of_run(_night_run(night))
    except InputError as error:
        report = Report({"validation": [_unknown("run", f"The validation cannot be judged: {error}")]})
    try:
        _add_audit(report, night, manifest)
    except InputError as error:
        report.parts["audit"] = [_unknown("audit", f"The audit cannot be judged: {error}")]
    return report


def _night_run(night: Night) -> Run:
    if os.path.exists(night.run_file):
        return load_run(night.run_file)
    if os.path.exists(RunFolder(night.evidence_folder).run_file):
        return load_run(night.evidence_folder)
    raise InputError("the run ended before it began. Its output says why.")


def _add_audit(report: Report, night: Night, manifest: Manifest) -> None:
    results, baseline = [], None
    if manifest.has_baseline:
        try:
            baseline = load_snapshot(night.baseline_file)
        except InputError as error:
            results.append(_unknown("baseline", f"The growth of counters is not judged: {error}"))
    if not os.path.exists(night.snapshot_file):
        raise InputError("the run ended before the hosts were read.")
    snapshot = load_snapshot(night.snapshot_file)
    policy = load_policy(*(night.policy_folder / Path(name).name for name in manifest.policies))
    report.parts["audit"] = results + audit(snapshot, baseline, policy, manifest.started)
    report.snapshot, report.baseline, report.policy = snapshot, baseline, policy


def _unknown(check: str, message: str) -> Result:
    return Result(check, Verdict.UNKNOWN, message, cause=Cause.UNDETERMINED)
