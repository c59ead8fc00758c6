"""The top of a report: what is wrong, where, why, and since when."""

from collections import defaultdict
from dataclasses import dataclass

from rdmacheck.reports.report import PROBLEMS, Report
from rdmacheck.reports.trend import Trend
from rdmacheck.results import Result, Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted

MOST_FINDINGS = 100
_MOST_CAUSES = 3
_LONGEST_HOST_LIST = 60


@dataclass(frozen=True)
class Finding:
    result: Result
    source: str
    #: `new`, or for how many runs it has stood. None with no history.
    age: str | None

    @property
    def place(self) -> str:
        result = self.result
        port = "" if result.port is None else f"/{result.port}"
        return " ".join(filter(None, (result.host, result.device and result.device + port)))

    @property
    def symptoms(self) -> list[dict[str, str]]:
        symptoms: list[dict[str, str]] = self.result.details.get("symptoms", [])
        return symptoms if len(symptoms) > 1 else []


def findings_of(report: Report, trend: Trend) -> list[Finding]:
    """Worst first. Equal findings of the audit are folded over hosts."""
    sources = (("validation", report.validation.results), ("audit", report.folded_audit))
    findings = [
        Finding(result, source, _age(result, trend))
        for source, results in sources
        for result in results
        if result.verdict in PROBLEMS
    ]
    return sorted(findings, key=lambda finding: finding.result.verdict.rank)


def _age(result: Result, trend: Trend) -> str | None:
    if result.host is None or result.verdict is Verdict.WARN or len(trend.runs) < 2:
        return None
    streak = trend.streak(result.host)
    return "new" if streak == 1 else f"{streak} runs in a row"


def headline(report: Report) -> str:
    by_cause: dict[str, list[str]] = defaultdict(list)
    for host, cause in report.causes.items():
        by_cause[cause].append(host)
    parts = [f"{cause} on {_hosts(hosts)}" for cause, hosts in by_cause.items()]
    if len(parts) > _MOST_CAUSES:
        parts[_MOST_CAUSES:] = [counted(len(parts) - _MOST_CAUSES, "more cause")]
    if report.run and report.run.finished is None:
        parts.append("the run was interrupted")
    if parts:
        return "; ".join(parts)
    hosts = counted(len(report.host_verdicts), "host")
    return {
        Verdict.FAIL: "checks failed, and no single host explains it",
        Verdict.WARN: f"nothing failed on {hosts}, but there are warnings",
        Verdict.PASS: f"nothing wrong on {hosts}",
    }.get(report.verdict, "not everything could be checked")


def _hosts(names: list[str]) -> str:
    folded = hostlist.fold(names)
    return folded if len(folded) <= _LONGEST_HOST_LIST or len(names) == 1 else counted(len(names), "host")
