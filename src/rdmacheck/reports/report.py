"""What every format is written from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rdmacheck.catalogue import profiles_with_kernel_drivers, unreleased_profiles
from rdmacheck.results import Cause, Result, Verdict, overall, worst_first
from rdmacheck.results.changes import Change, Status, match_findings
from rdmacheck.results.facts import Between, HostsSwept, OfSweep, Probed, lost_packets
from rdmacheck.results.folding import fold
from rdmacheck.results.standing import Standing
from rdmacheck.support.text import in_brackets

if TYPE_CHECKING:
    from rdmacheck.account.judge import JudgedJob
    from rdmacheck.audit import Policy
    from rdmacheck.audit.subnet.judge import JudgedSweep
    from rdmacheck.checks.case import Observation
    from rdmacheck.evidence.job import JobRecord
    from rdmacheck.evidence.run import Run
    from rdmacheck.evidence.snapshot import Snapshot
    from rdmacheck.evidence.sweep import Sweep
    from rdmacheck.reports.slowest import Ranking
    from rdmacheck.reports.trend import Trend
    from rdmacheck.support.ibnetdiscover import Wiring

Source = Literal["validation", "audit", "account", "provision", "sweep"]
_DOWN = (Cause.HOST_DOWN, Cause.LINK_DOWN)


@dataclass
class Report:
    #: The results of each job that was done. A night has two.
    parts: dict[Source, list[Result]]
    #: None where the evidence gives no time.
    started: datetime | None = None
    #: The evidence, where there is any.
    run: Run | None = None
    observations: list[Observation] = field(default_factory=list)
    snapshot: Snapshot | None = None
    baseline: Snapshot | None = None
    #: Only a saved run has these: where it lies, and its history.
    path: Path | None = None
    trend: Trend | None = None
    remarks: list[str] = field(default_factory=list)
    #: In a table, give every result a row of its own, with its arithmetic.
    verbose: bool = False
    #: The user's job, where one was accounted for.
    job: JudgedJob | None = None
    #: A night's findings against those of the night before. None where there is nothing to hold them against.
    changes: list[Change] | None = None
    #: What a night's snapshot was held to.
    policy: Policy | None = None
    #: An InfiniBand subnet, where one was swept.
    sweep: JudgedSweep | None = None

    @classmethod
    def of_run(cls, run: Run, path: Path | None = None) -> Report:
        # Imported here because an audit, which has to start quickly, has no use for it.
        from rdmacheck.checks.judge import judge

        judgement = judge(run)
        return cls({"validation": judgement.results}, parse_time(run.started), run, judgement.observations, path=path)

    @classmethod
    def of_job(cls, record: JobRecord, path: Path | None = None) -> Report:
        from rdmacheck.account.judge import judge_job

        job = judge_job(record)
        return cls({"account": job.results}, record.before.time, snapshot=record.after, path=path, job=job)

    @classmethod
    def of_sweep(
        cls,
        sweep: Sweep,
        baseline: Sweep | None = None,
        policy: Policy | None = None,
        cabling: Wiring | None = None,
        names: Mapping[str, str] | None = None,
    ) -> Report:
        from rdmacheck.audit.subnet.judge import audit_sweep

        judged = audit_sweep(sweep, baseline, policy, cabling=cabling, names=names)
        return cls({"sweep": judged.results}, sweep.time, sweep=judged)

    def changes_since(self, earlier: Iterable[Result]) -> list[Change]:
        from rdmacheck.audit.coverage import Coverage
        from rdmacheck.audit.subnet.coverage import SweepCoverage

        of_hosts = Coverage(self.snapshot, self.policy) if self.snapshot and "audit" in self.parts else None
        of_subnet = SweepCoverage(self.sweep) if self.sweep else None

        def was_audited(finding: Result) -> bool:
            if finding.fact(OfSweep):
                return of_subnet is not None and of_subnet.includes(finding)
            return of_hosts is None or of_hosts.includes(finding)

        return match_findings(earlier, self.results, was_audited)

    def with_changes(self, changes: list[Change]) -> Report:
        """A copy in which each finding has its `Standing`."""
        marked = {id(change.finding): Standing(change.status.value).mark(change.finding) for change in changes}
        parts = {source: [marked.get(id(each), each) for each in results] for source, results in self.parts.items()}
        return replace(self, parts=parts, changes=changes)

    @cached_property
    def former_findings(self) -> list[tuple[Status, Result]]:
        """For people: those of earlier nights that are fixed or could not be checked, with like ones folded."""
        former = []
        for status in (Status.NOT_CHECKED, Status.FIXED):
            rows = fold(_each_outage_once(change.finding for change in self.changes or () if change.status is status))
            former += [(status, row) for row in rows]
        return former

    @property
    def change_tally(self) -> str:
        counts = Counter(change.status for change in self.changes or ())
        return ", ".join(f"{counts[status]:,} {status.replace('-', ' ')}" for status in Status if counts[status])

    @property
    def kind(self) -> str:
        return "nightly" if len(self.parts) > 1 else next(iter(self.parts))

    @cached_property
    def results(self) -> list[Result]:
        return worst_first(result for results in self.parts.values() for result in results)

    @property
    def verdict(self) -> Verdict:
        return overall(self.results)

    @property
    def tally(self) -> str:
        counts = Counter(result.verdict for result in self.results)
        tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
        return tally if set(counts) - {Verdict.SKIP} else f"nothing was checked{in_brackets(tally)}"

    @cached_property
    def folded_audit(self) -> list[Result]:
        """Without what only repeats the validation's word that a host or a link is down."""
        down = {result.place for result in self.parts.get("validation", ()) if result.cause in _DOWN}
        audit = self.parts.get("audit", ())
        return fold(each for each in audit if each.cause not in (*_DOWN, Cause.LINK_FLAP) or each.place not in down)

    @cached_property
    def folded(self) -> list[Result]:
        """For people: like results share a row."""
        rows: list[Result] = []
        misleading = set(map(id, self.outweighed))
        for source, results in self.parts.items():
            telling = (result for result in results if id(result) not in misleading)
            rows += self.folded_audit if source == "audit" else fold(telling)
        return worst_first(rows)

    @cached_property
    def outweighed(self) -> list[Result]:
        """The passes of a pair or a port that failed the same check at other times, as a lossy one does."""
        bad_pairs = {
            (each.result.check, frozenset(each.ends))
            for each in self.observations
            if each.result.verdict is Verdict.FAIL or lost_packets(each.result)
        }
        bad_ports = {(result.check, result.place) for result in self.results if result.verdict is Verdict.FAIL}

        def is_outweighed(passed: Observation) -> bool:
            check = passed.result.check
            if not passed.result.fact(Between):
                return False
            is_at_bad_port = any((check, end.place) in bad_ports for end in passed.ends)
            return is_at_bad_port or (check, frozenset(passed.ends)) in bad_pairs

        passes = (each for each in self.observations if each.result.verdict is Verdict.PASS and not each.is_retest)
        return [each.result for each in passes if is_outweighed(each)]

    @cached_property
    def host_verdicts(self) -> dict[str, Verdict]:
        """In the inventory's order. A host whose only failures are another's fault is not marked for them."""
        audited = self.snapshot.hosts if self.snapshot else {}
        names = [*(self.run.hosts if self.run else ()), *(name for name, host in audited.items() if not host.role)]
        found: dict[str, list[Result]] = {name: [] for name in names} | self.results_by_host
        return {name: overall(results) for name, results in found.items()}

    @cached_property
    def results_by_host(self) -> dict[str, list[Result]]:
        """Without skips. A pass between two hosts counts for both."""
        found: dict[str, list[Result]] = {}
        for result in self.results:
            if result.host is not None and result.verdict is not Verdict.SKIP:
                found.setdefault(result.host, []).append(result)
            if result.verdict is Verdict.PASS and (between := result.fact(Between)):
                found.setdefault(between.destination, []).append(result)
            if covered := result.fact(Probed) or result.fact(HostsSwept):
                for host in covered.hosts:
                    found.setdefault(host, []).append(result)
        return found

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """For each host that failed or is unknown, the cause of its first finding."""
        causes: dict[str, Cause] = {}
        for result in self.results:
            if result.host is not None and result.verdict.is_bad:
                causes.setdefault(result.host, result.cause or Cause.UNDETERMINED)
        return causes

    @cached_property
    def slowest(self) -> Ranking | None:
        if not self.observations:
            return None
        from rdmacheck.reports.slowest import rank

        return rank(self.observations)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know to take the verdict rightly."""
        profiles = {profile for result in self.results for profile in result.profiles}
        if self.run:
            profiles.update(port.emulated for host in self.run.hosts.values() for port in host.ports if port.emulated)
        soak = [self.run.soak.summary] if self.run and self.run.soak else []
        return [*_emulation_notes(sorted(profiles)), *soak, *self.remarks]


def _each_outage_once(findings: Iterable[Result]) -> list[Result]:
    """The audit and the validation both see a host or a link that is down."""
    distinct: dict[object, Result] = {}
    for each in findings:
        distinct.setdefault((each.place, each.cause) if each.place and each.cause in _DOWN else id(each), each)
    return list(distinct.values())


def _emulation_notes(profiles: list[str]) -> list[str]:
    if not profiles:
        return []
    untested = "hardware" if profiles_with_kernel_drivers().intersection(profiles) else "hardware or a kernel"
    notes = [f"Emulated devices took part ({', '.join(profiles)}). Their results say nothing of {untested}."]
    for profile in profiles:
        if driver := unreleased_profiles().get(profile):
            notes.append(f"The emulated {profile} shows behaviour that no {driver} release has.")
    return notes


def parse_time(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
