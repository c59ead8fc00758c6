"""What a task shows of its results, and returns to its play."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.plugin_utils.task import show
from rdmacheck.engine.fleet import UnreachableError
from rdmacheck.errors import RdmacheckError
from rdmacheck.reports.lines import audit_lines, result_lines
from rdmacheck.reports.report import Report
from rdmacheck.results import Verdict, hosts_with, results_document
from rdmacheck.support.files import write_atomically
from rdmacheck.support.terminal import screen_width
from rdmacheck.support.text import printable

#: Asked as the plugin loads, because Ansible's workers are cut off from the terminal.
_WIDTH = screen_width()


def failure(error: RdmacheckError | OSError) -> dict[str, Any]:
    return {"unreachable" if isinstance(error, UnreachableError) else "failed": True, "msg": str(error)}


def judged(subject: str, report: Report, options: Mapping[str, Any], *footnotes: str) -> dict[str, Any]:
    """Show the table, and write the file that the option `results` names. The result is for the role `verdict`."""
    # Imported here because the command, which judges for itself, has no use for it in its plays.
    from rdmacheck.reports.formats.table import plain_lines

    if options.get("results"):
        write_atomically(Path(options["results"]), json.dumps(results_document(report.results)) + "\n")
    table = plain_lines(report, _WIDTH)
    lines = audit_lines if report.kind == "audit" else result_lines
    fails_play = options["strict"] and report.verdict.exit_status != 0
    return {
        "changed": False,
        "failed": fails_play,
        "fails_play": fails_play,
        "msg": " ".join([f"The {subject}'s verdict is {report.verdict}.", *footnotes]),
        "verdict": report.verdict.value,
        "findings": lines(report.folded),
        "failed_hosts": sorted(hosts_with(Verdict.FAIL, report.results)),
        "faults": _faults(report),
        "table": table,
        **show([*table, *map(printable, footnotes)]),
    }


def _faults(report: Report) -> dict[str, str]:
    """The hosts that a bad verdict may be charged to, each with a few words on why."""
    if all(result.verdict is Verdict.SKIP for result in report.results if result.check != "run"):
        return dict.fromkeys(report.host_verdicts, "Nothing was checked on this host. The table above says why.")
    faults: dict[str, str] = {}
    for result in report.results:
        if result.host and result.verdict.is_bad:
            finding = f"{result.verdict.upper()} {result.place}: {result.cause or result.check}"
            faults.setdefault(result.host, printable(f"{finding}. The table above says what to try."))
    return faults
