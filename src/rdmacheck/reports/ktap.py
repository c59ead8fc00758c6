"""Results as KTAP, the format that kernel CI systems read."""

from collections.abc import Sequence

from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import printable


def stable_name(result: Result) -> str:
    """The same in every run of one plan, so that a CI system can follow a test over time."""
    details = result.details
    parts = [result.check, details.get("from"), details.get("to") or result.host, result.device, details.get("group")]
    if "workload" in details:
        parts.append("{transport}_{op}_{count}x{size}_mtu{mtu}_ipv{ip}".format(**details["workload"]))
    # A `#` would start a directive, such as SKIP.
    return printable(" ".join(part for part in parts if part)).replace("#", "_")


def render_ktap(results: Sequence[Result]) -> str:
    lines = ["KTAP version 1", f"1..{len(results)}"]
    for number, result in enumerate(results, 1):
        message = printable(result.message + result.emulation_note)
        cause = f" [{result.cause}]" if result.cause else ""
        directive = {Verdict.SKIP: f" # SKIP {message}", Verdict.UNKNOWN: " # ERROR could not be checked"}
        status = "not ok" if result.verdict in (Verdict.FAIL, Verdict.UNKNOWN) else "ok"
        lines.append(f"# {result.verdict}{printable(cause)}: {message}")
        lines.append(f"{status} {number} {stable_name(result)}{directive.get(result.verdict, '')}")
    return "\n".join(lines) + "\n"
