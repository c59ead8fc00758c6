"""Compare two reports, and say whether the second is worse."""

from dataclasses import dataclass
from typing import Any

from rdmacheck.comparison.behaviour import compare_hardware, compare_runs
from rdmacheck.comparison.counters import compare_counters
from rdmacheck.comparison.difference import Difference
from rdmacheck.comparison.hardware import hardware_of
from rdmacheck.reports.report import Report
from rdmacheck.results import RESULTS_FORMAT, Verdict
from rdmacheck.results.changes import Change, Status


@dataclass(frozen=True)
class Comparison:
    before: Report
    after: Report
    findings: list[Change]
    behaviour: list[Difference]
    counters: list[Difference]

    @property
    def verdict(self) -> Verdict:
        """Of what got worse alone: a failure that both have is not held against the second."""
        worse = [each.finding.verdict for each in self.findings if each.status is Status.NEW or each.has_worsened]
        if all(result.verdict is Verdict.SKIP for result in self.after.results):
            worse.append(Verdict.UNKNOWN)
        if any(each.status is Status.NOT_CHECKED and each.finding.verdict.is_bad for each in self.findings):
            worse.append(Verdict.UNKNOWN)
        return min(worse, key=lambda verdict: verdict.rank, default=Verdict.PASS)

    def to_json(self) -> dict[str, Any]:
        findings = [
            {"status": each.status.value, "was": each.earlier and each.earlier.verdict.value, **each.finding.to_json()}
            for each in self.findings
        ]
        return {
            "format": RESULTS_FORMAT,
            "verdict": self.verdict.value,
            "a": _side(self.before),
            "b": _side(self.after),
            "findings": findings,
            "behaviour": [each.to_json() for each in self.behaviour],
            "counters": [each.to_json() for each in self.counters],
        }


def compare(before: Report, after: Report) -> Comparison:
    hardware = hardware_of(before), hardware_of(after)
    behaviour = [*compare_hardware(*hardware), *compare_runs(before, after, hardware)]
    findings = after.changes_since(before.results)
    return Comparison(before, after, findings, behaviour, list(compare_counters(*hardware)))


def _side(report: Report) -> dict[str, Any]:
    started = report.started and report.started.isoformat(timespec="seconds")
    return {"path": str(report.path), "kind": report.kind, "started": started, "verdict": report.verdict.value}
