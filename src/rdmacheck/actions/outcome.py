"""What a task returns to its play."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rdmacheck.engine.fleet import UnreachableError
from rdmacheck.errors import RdmacheckError
from rdmacheck.results import Result, Verdict, hosts_with, overall, results_document
from rdmacheck.support.files import write_atomically


def failure(error: RdmacheckError | OSError) -> dict[str, Any]:
    return {"unreachable" if isinstance(error, UnreachableError) else "failed": True, "msg": str(error)}


def judged(subject: str, results: list[Result], findings: list[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Also writes the file that the option `results` names."""
    if options.get("results"):
        write_atomically(Path(options["results"]), json.dumps(results_document(results)) + "\n")
    verdict = overall(results)
    return {
        "changed": False,
        "failed": options["strict"] and verdict.exit_status != 0,
        "msg": f"The {subject}'s verdict is {verdict}.",
        "verdict": verdict.value,
        "findings": findings,
        "failed_hosts": sorted(hosts_with(Verdict.FAIL, results)),
    }
