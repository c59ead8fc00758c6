"""KTAP, the format that kernel CI systems read."""

from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.results.facts import Between
from rdmacheck.support.text import printable


def stable_name(result: Result) -> str:
    """The same in every run of one plan, so that a CI system can follow a test over time."""
    between = result.fact(Between)
    hosts = (between.source, between.destination) if between else (result.host,)
    fabric = result.link or (result.switch,)
    parts = (result.check, *hosts, result.device, *fabric, *(fact.label() for fact in result.facts))
    # A `#` would start a directive, such as SKIP.
    return printable(" ".join(filter(None, parts))).replace("#", "_")


def write(report: Report) -> str:
    lines = ["KTAP version 1", f"1..{len(report.results)}"]
    for number, result in enumerate(report.results, 1):
        message = printable(result.message + result.emulation_note)
        cause = f" [{result.cause}]" if result.cause else ""
        directive = {Verdict.SKIP: f" # SKIP {message}", Verdict.UNKNOWN: " # ERROR could not be checked"}
        status = "not ok" if result.verdict.is_bad else "ok"
        lines.append(f"# {result.verdict}{cause}: {message}")
        lines.append(f"{status} {number} {stable_name(result)}{directive.get(result.verdict, '')}")
    if report.trend:
        lines += [f"# Note: {printable(note)}" for note in report.notes]
    return "\n".join(lines) + "\n"
