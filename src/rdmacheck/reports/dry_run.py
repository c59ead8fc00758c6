"""Say what a run would send."""

from typing import Any

import msgspec

from rdmacheck.checks.case import Case
from rdmacheck.checks.health import check_health
from rdmacheck.checks.scenario import scenario_of
from rdmacheck.evidence.run import Run
from rdmacheck.prediction import Flow
from rdmacheck.results import RESULTS_FORMAT
from rdmacheck.support.text import counted, named, printable


def left_out(run: Run) -> list[str]:
    problems = [each.result.message for each in check_health(Case(run))]
    omitted = (f"{each.check}: {named(each.ends)}{': ' if each.ends else ''}{each.reason}" for each in run.omissions)
    return [*problems, *omitted]


def describe_schedule(run: Run) -> list[str]:
    lines, total = [], Flow()
    for job in run.jobs:
        cost = scenario_of(job).cost(job)
        lines.append(f"{scenario_of(job).describe(job)}: {cost.bytes:,} bytes in {counted(cost.packets, 'packet')}")
        total += cost
    lines += [f"Note: {note}" for note in left_out(run)]
    lines.append(f"{counted(len(run.jobs), 'job')} would send {total.bytes:,} bytes in {total.packets:,} packets.")
    return [printable(line) for line in lines]


def schedule_document(run: Run) -> dict[str, Any]:
    jobs = []
    for job in run.jobs:
        cost = scenario_of(job).cost(job)
        jobs.append({**msgspec.to_builtins(job), "packets": cost.packets, "bytes": cost.bytes})
    return {"format": RESULTS_FORMAT, "dry_run": True, "jobs": jobs, "notes": left_out(run)}
