"""Open any saved run and judge it again: what every format of report starts from."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from rdmacheck.audit import Snapshot, audit, load_policy, load_snapshot
from rdmacheck.audit.folding import fold
from rdmacheck.checks.case import Cause, Observation
from rdmacheck.checks.judge import Judgement, judge
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import RunFolder, load_run
from rdmacheck.nightly.archive import REPORT_FILES, Archive, Manifest, Night
from rdmacheck.reports.summary import condense
from rdmacheck.results import Result, Verdict, overall, worst_first

PROBLEMS = (Verdict.FAIL, Verdict.UNKNOWN, Verdict.WARN)
_DOWN = ("host-down", "link-down")


@dataclass(frozen=True)
class Audit:
    results: list[Result]
    #: None where the audit could not be judged.
    snapshot: Snapshot | None = None
    baseline: Snapshot | None = None


@dataclass
class Report:
    path: Path
    #: None where a damaged run gives no time.
    started: datetime | None
    #: None for a night whose validation left nothing.
    run: Run | None
    validation: Judgement
    audit: Audit | None = None
    remarks: list[str] = field(default_factory=list)

    @cached_property
    def results(self) -> list[Result]:
        return worst_first([*self.validation.results, *(self.audit.results if self.audit else [])])

    @property
    def verdict(self) -> Verdict:
        return overall(self.results)

    @property
    def tally(self) -> str:
        counts = Counter(result.verdict for result in self.results)
        return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])

    @cached_property
    def condensed(self) -> list[Result]:
        """For people: like results share a row."""
        return worst_first([*condense(self.validation.results), *self.folded_audit])

    @cached_property
    def folded_audit(self) -> list[Result]:
        """Without what only repeats the validation's word that a host or a link is down."""
        down = {(r.host, r.device, r.port) for r in self.validation.results if r.cause in _DOWN}
        results = self.audit.results if self.audit else []
        return fold(
            [r for r in results if r.cause not in (*_DOWN, "link-flap") or (r.host, r.device, r.port) not in down]
        )

    def is_evidence(self, path: Path) -> bool:
        """Whether this is the saved run, or one of the files in its folder that are not reports."""
        own, path = self.path.resolve(), path.resolve()
        is_data = path.name != REPORT_FILES["json"] and (path.suffix in (".json", ".gz") or path.parent != own)
        return path == own or (own in path.parents and path.exists() and is_data)

    def observations(self, check: str) -> list[Observation]:
        return [each for each in self.validation.observations if each.result.check == check]

    @cached_property
    def host_verdicts(self) -> dict[str, Verdict]:
        """In the inventory's order. A host whose only failures are another's fault is not marked for them."""
        snapshot = self.audit and self.audit.snapshot
        names = [*(self.run.hosts if self.run else ()), *(snapshot.hosts if snapshot else ())]
        found: dict[str, list[Result]] = {name: [] for name in names}
        for result in self.results:
            if result.host is not None:
                found.setdefault(result.host, []).append(result)
            if result.verdict is Verdict.PASS and result.details.get("to") in found:
                found[result.details["to"]].append(result)
        return {name: overall(results) for name, results in found.items()}

    @cached_property
    def causes(self) -> dict[str, str]:
        """For each host that failed or is unknown, the cause of its first finding."""
        causes: dict[str, str] = {}
        for result in self.results:
            if result.host is not None and result.verdict in (Verdict.FAIL, Verdict.UNKNOWN):
                causes.setdefault(result.host, result.cause or Cause.UNDETERMINED.value)
        return causes

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know to take the verdict rightly."""
        surveyed = (port.emulated for host in self.run.hosts.values() for port in host.ports) if self.run else ()
        judged = (profile for result in self.results for profile in (result.emulated or "").split(", "))
        return [*emulation_notes([*surveyed, *judged]), *self.remarks]


def emulation_notes(profiles: Iterable[str | None]) -> list[str]:
    names = sorted({profile for profile in profiles if profile})
    notes = [f"Emulated devices took part ({', '.join(names)}). Their results say nothing of hardware or a kernel."]
    if "rxe-next" in names:
        notes.append("The emulated rxe-next shows behaviour that no rxe release has.")
    return notes if names else []


def open_report(path: Path) -> Report:
    """A run's file, an interrupted run's folder, a night's folder, or the newest in a folder of nights."""
    if archive := Archive.at(path):
        nights = [night for night in archive.nights() if night.exists]
        if not nights:
            raise InputError(f"{path}: no nightly run has been saved here yet")
        return open_night(nights[-1])
    if Night(path).exists:
        return open_night(Night(path))
    run = load_run(path)
    return Report(path, parse_time(run.started), run, judge(run))


def parse_time(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def open_night(night: Night) -> Report:
    """A part that is missing or damaged is unknown, and the other part is still judged."""
    manifest = night.manifest()
    run = None
    try:
        run = _night_run(night)
        validation = judge(run)
    except InputError as error:
        validation = Judgement([_unknown("run", f"The validation cannot be judged: {error}")], [])
    report = Report(night.path, parse_time(manifest.started.isoformat()), run, validation, _audit(night, manifest))
    if not manifest.has_baseline:
        report.remarks.append("There was no baseline yet, so the growth of counters is judged from the next run on.")
    return report


def _night_run(night: Night) -> Run:
    if os.path.exists(night.run_file):
        return load_run(night.run_file)
    if os.path.exists(RunFolder(night.evidence_folder).run_file):
        return load_run(night.evidence_folder)
    raise InputError("the run ended before it began. The playbook's output says why.")


def _audit(night: Night, manifest: Manifest) -> Audit:
    results, baseline = [], None
    if manifest.has_baseline:
        try:
            baseline = load_snapshot(night.baseline_file)
        except InputError as error:
            results.append(_unknown("baseline", f"The growth of counters is not judged: {error}"))
    try:
        if not os.path.exists(night.snapshot_file):
            raise InputError("the run ended before the hosts were read.")
        snapshot = load_snapshot(night.snapshot_file)
        policy = load_policy(*(night.policy_folder / Path(name).name for name in manifest.policies))
        return Audit(results + audit(snapshot, baseline, policy, manifest.started), snapshot, baseline)
    except InputError as error:
        return Audit([_unknown("audit", f"The audit cannot be judged: {error}")])


def _unknown(check: str, message: str) -> Result:
    return Result(check, Verdict.UNKNOWN, message, cause=Cause.UNDETERMINED.value)
