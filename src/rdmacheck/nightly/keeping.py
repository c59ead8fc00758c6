"""The controller's part of a night: start its folder, write its reports, and move the baseline on."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from rdmacheck.audit import Snapshot, load_snapshot, save_snapshot
from rdmacheck.audit.sources.files import MAX_SNAPSHOT_BYTES
from rdmacheck.errors import InputError
from rdmacheck.evidence.sweep import MAX_SWEEP_BYTES
from rdmacheck.nightly.archive import REPORT_FILES, Archive, Manifest, Night
from rdmacheck.nightly.baseline import next_baseline
from rdmacheck.nightly.changes import record_changes
from rdmacheck.nightly.history import read_history
from rdmacheck.nightly.saved import open_night
from rdmacheck.nightly.settings import SweepMode
from rdmacheck.nightly.subnet import advance_sweep_baseline
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import summarise
from rdmacheck.support.files import MAX_TEXT_BYTES, read_bytes, write_atomically, write_json
from rdmacheck.support.ibnetdiscover import MAX_TOPOLOGY_BYTES


def start_night(archive: Archive, policies: list[Path], sweep: SweepMode = "never", cabling: str = "") -> Night:
    """Make tonight's folder, with copies of all that its audit is judged against."""
    started = datetime.now(UTC).replace(microsecond=0)
    night = archive.next_night(started)
    copies = {
        night.policy_folder / f"{number}-{path.name[-100:]}": read_bytes(path, MAX_TEXT_BYTES)
        for number, path in enumerate(policies, 1)
    }
    names = [str(path.relative_to(night.path)) for path in copies]
    manifest = Manifest(started=started, policies=names, sweep=sweep)
    if sweep != "only" and archive.baseline_file.exists():
        manifest.has_baseline = True
        copies[night.baseline_file] = read_bytes(archive.baseline_file, MAX_SNAPSHOT_BYTES)
    if sweep != "never" and archive.sweep_baseline_file.exists():
        manifest.has_sweep_baseline = True
        copies[night.sweep_baseline_file] = read_bytes(archive.sweep_baseline_file, MAX_SWEEP_BYTES)
    if cabling:
        manifest.has_cabling = True
        copies[night.cabling_file] = read_bytes(Path(cabling), MAX_TOPOLOGY_BYTES)
    write_json(night.manifest_file, manifest)
    for path, content in copies.items():
        write_atomically(path, content)
    return night


def write_reports(archive: Archive, night: Night, accept: Sequence[str] = ()) -> Report:
    report = record_changes(archive, night, open_night(night), accept)
    write_json(night.summary_file, summarise(report))
    report.trend = read_history(archive.path, report)
    for file, output_format in REPORT_FILES.items():
        write_atomically(night.path / file, output_format.write(report))
    return report


def advance_baseline(archive: Archive, night: Night, report: Report, accept: list[str]) -> None:
    if report.sweep:
        advance_sweep_baseline(archive, report.sweep, accept)
    if report.snapshot is None:
        return
    after: Snapshot | None = None
    with contextlib.suppress(InputError):
        after = load_snapshot(night.after_file)
    baseline = next_baseline(report.baseline, report.snapshot, after, report.parts["audit"], accept)
    if baseline.hosts:
        save_snapshot(baseline, archive.baseline_file)
