"""`rdmacheck demo`: the whole job, on a lab that lasts as long as the command."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import click

from rdmacheck.cli.lab import lab_options
from rdmacheck.cli.lab_subnet import run_demo
from rdmacheck.cli.output import Output
from rdmacheck.cli.progress import PlayProgress, progress
from rdmacheck.cli.provision import run_provision
from rdmacheck.cli.validate import plan_option
from rdmacheck.cli.verdict import conclude, verdict_options
from rdmacheck.engine import Target
from rdmacheck.evidence.run import Run
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.lab.spec import IBSIM_BACKEND
from rdmacheck.plan import load_plan
from rdmacheck.reports.report import Report
from rdmacheck.results import HostPlace, Result, Verdict
from rdmacheck.validation.play import gather


@click.command()
@lab_options
@plan_option
@verdict_options
def demo(plan: Path | None, output: Output, save: Path | None, **wishes: Any) -> None:
    """Start a lab, provision it, validate it and take it down. With ibsim, sweep and audit its subnet."""
    if wishes["backend"] == IBSIM_BACKEND:
        if plan:
            raise click.UsageError("A simulated subnet carries no traffic, so --backend ibsim takes no --plan.")
        run_demo(wishes, output, save)
    planned = load_plan(plan) if plan else None
    directory = Path(tempfile.mkdtemp(prefix="rdmacheck-demo-"))
    run: Run | None = None
    complaints: dict[str, list[str]] = {}
    keep_logs = False
    try:
        with up(LabSpec(directory, tied=True, **wishes), progress) as lab:
            target = Target((str(lab.inventory),))
            problems = [result for result in run_provision(target) if result.verdict.exit_status]
            if not problems:
                run = gather(target, planned, on_event=PlayProgress())
            complaints = {node: lines for node, lines in lab.kernel_complaints().items() if lines}
            keep_logs = bool(complaints or problems)
            progress("Take the lab down")
    except KeyboardInterrupt:
        if run is None:
            raise
        run.finished = None
    finally:
        if keep_logs and any(directory.iterdir()):
            progress(f"The lab's logs are in {directory}")
        else:
            shutil.rmtree(directory, ignore_errors=True)
    if run is None:
        for node, lines in complaints.items():
            problems.append(Result("kernel", Verdict.FAIL, f"{node}: {' | '.join(lines)}", HostPlace(node)))
        output.conclude(Report({"provision": problems}))
    # The console also has what a guest said while it booted, and as it crashed.
    for node, lines in complaints.items():
        run.hosts[node].kernel_complaints = lines
    # The lab is gone, so the run is all that is left to look into.
    conclude(run, output, save, save_if_bad=directory.with_name(f"{directory.name}.json"))
