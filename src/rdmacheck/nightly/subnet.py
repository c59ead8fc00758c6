"""A night's sweep of the InfiniBand subnet: judge it, and move its baseline on."""

import os
from collections.abc import Sequence
from pathlib import Path

from rdmacheck.audit import load_policy
from rdmacheck.audit.subnet.findings import about_subnet
from rdmacheck.audit.subnet.judge import JudgedSweep, audit_sweep
from rdmacheck.audit.subnet.rollover import NEED_THE_PAST, names_in, next_baseline
from rdmacheck.errors import InputError
from rdmacheck.evidence.sweep import load_sweep
from rdmacheck.nightly.archive import Archive, Manifest, Night
from rdmacheck.reports.report import Report
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.files import write_json
from rdmacheck.support.ibnetdiscover import load_wiring


def add_sweep(report: Report, night: Night, manifest: Manifest) -> None:
    """A sweep that is missing or damaged is unknown."""
    results, baseline = [], None
    if manifest.has_sweep_baseline:
        try:
            baseline = load_sweep(night.sweep_baseline_file)
        except InputError as error:
            results.append(_unknown(f"The subnet is not held against its baseline: {error}"))
    try:
        if not os.path.exists(night.sweep_file):
            raise InputError("the subnet was not swept. The run's output says why.")
        sweep = load_sweep(night.sweep_file)
        policy = load_policy(*(night.policy_folder / Path(name).name for name in manifest.policies))
        cabling = load_wiring(night.cabling_file) if manifest.has_cabling else None
        report.sweep = audit_sweep(sweep, baseline, policy, manifest.started, cabling=cabling, fleet=report.snapshot)
        results += report.sweep.results
    except InputError as error:
        results.append(_unknown(f"The sweep cannot be judged: {error}"))
    report.parts["sweep"] = results


def _unknown(message: str) -> Result:
    return about_subnet("sweep", Verdict.UNKNOWN, Cause.UNDETERMINED, message)


def advance_sweep_baseline(archive: Archive, judged: JudgedSweep, accept: Sequence[str]) -> None:
    """A sweep of another subnet, as from a wrong port, leaves the baseline alone unless all is accepted."""
    is_stray = os.path.exists(archive.sweep_baseline_file) and judged.has_unusable_baseline
    if judged.subnet.links and (not is_stray or "*" in accept):
        write_json(archive.sweep_baseline_file, next_baseline(judged, NEED_THE_PAST, accept))


def acceptable_names(judged: JudgedSweep) -> set[str]:
    """The hosts and switches of tonight's cables, and of those that were expected."""
    links = [*judged.subnet.links, *(cable.link for cable in judged.expected)]
    return {name for link in links for name in names_in(link)}
