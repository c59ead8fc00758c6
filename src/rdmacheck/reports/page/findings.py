"""The top of a report: what is wrong, where, why, and since when."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from rdmacheck.reports.job_table import job_table
from rdmacheck.reports.report import Report
from rdmacheck.reports.trend import Trend, summarise
from rdmacheck.results import Result, Verdict
from rdmacheck.results.facts import Symptom, Symptoms, symptoms_of
from rdmacheck.results.standing import Standing
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted

MOST_FINDINGS = 100
_MOST_CAUSES = 3
_LONGEST_HOST_LIST = 60


@dataclass(frozen=True)
class Finding:
    result: Result
    source: str
    #: In a night, `new` or `continuing`. In other runs with a history, `new` or for how many it has stood.
    age: str | None

    @property
    def place(self) -> str:
        return str(self.result.place or "")

    @property
    def symptoms(self) -> list[Symptom]:
        return symptoms_of(self.result)

    @property
    def symptom_count(self) -> int:
        return self.result.require(Symptoms).symptom_count


def overview(report: Report) -> dict[str, Any]:
    """The values that the Markdown and the HTML templates share."""
    trend = report.trend or Trend([summarise(report)])
    return {
        "report": report,
        "trend": trend,
        "headline": headline(report),
        "findings": findings_of(report, trend),
        "most_findings": MOST_FINDINGS,
        "job_table": report.job and job_table(report.job.figures, MOST_FINDINGS),
        "the_rest": [result for result in report.folded if not result.verdict.is_problem],
    }


def findings_of(report: Report, trend: Trend) -> list[Finding]:
    """Worst first. Equal findings of the audit are folded over hosts."""
    findings = []
    for source, results in report.parts.items():
        rows = report.folded_audit if source == "audit" else report.folded if report.job else results
        for result in rows:
            if result.verdict.is_problem:
                findings.append(Finding(result, source, _age(result, trend)))
    return sorted(findings, key=lambda finding: finding.result.verdict.rank)


def _age(result: Result, trend: Trend) -> str | None:
    if standing := result.fact(Standing):
        return standing.status
    if result.host is None or result.verdict is Verdict.WARN or len(trend.runs) < 2:
        return None
    streak = trend.streak(result.host)
    return "new" if streak == 1 else f"{streak} runs in a row"


def headline(report: Report) -> str:
    by_cause: dict[str, list[str]] = defaultdict(list)
    for host, cause in report.causes.items():
        by_cause[cause].append(host)
    parts = [f"{cause} on {_hosts(hosts)}" for cause, hosts in by_cause.items()]
    for result in report.results:
        if result.verdict.is_bad and (result.switch or result.link):
            parts.append(f"{result.cause} on {result.place}")
    if report.job or report.kind == "sweep":
        parts += dict.fromkeys(
            str(each.cause) for each in report.results if each.verdict is Verdict.FAIL and not each.place
        )
    if len(parts) > _MOST_CAUSES:
        parts[_MOST_CAUSES:] = [counted(len(parts) - _MOST_CAUSES, "more cause")]
    if report.run and report.run.finished is None:
        parts.append("the run was interrupted")
    if parts:
        return "; ".join(parts)
    hosts = counted(len(report.host_verdicts), "host")
    if report.sweep and report.kind == "sweep":
        hosts = counted(len(report.sweep.subnet.links), "cable")
    return {
        Verdict.FAIL: "checks failed, and no single host explains it",
        Verdict.WARN: f"nothing failed on {hosts}, but there are warnings",
        Verdict.PASS: f"nothing wrong on {hosts}",
    }.get(report.verdict, "not everything could be checked")


def _hosts(names: list[str]) -> str:
    folded = hostlist.fold(names)
    return folded if len(folded) <= _LONGEST_HOST_LIST or len(names) == 1 else counted(len(names), "host")
