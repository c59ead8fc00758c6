"""`rdmacheck demo`: the whole job, on a lab that lasts as long as the command."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from rdmacheck.cli.lab import lab_options
from rdmacheck.cli.output import PlayProgress, progress
from rdmacheck.cli.provision import run_provision
from rdmacheck.cli.validate import plan_option
from rdmacheck.cli.verdict import conclude, print_results, verdict_options
from rdmacheck.engine import Target
from rdmacheck.evidence.run import Run
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.plan import Plan
from rdmacheck.results import Result, Verdict, overall
from rdmacheck.validation.play import gather


@click.command()
@lab_options
@plan_option
@verdict_options
def demo(plan: Plan | None, output_format: str, verbose: bool, save: Path | None, **wishes: Any) -> None:
    """Start a lab, provision it, validate it and take it down."""
    directory = Path(tempfile.mkdtemp(prefix="rdmacheck-demo-"))
    run: Run | None = None
    keep_logs = False
    try:
        with up(LabSpec(directory, tied=True, **wishes), progress) as lab:
            target = Target((str(lab.inventory),))
            problems = [result for result in run_provision(target) if result.verdict.exit_status]
            if not problems:
                run = gather(target, plan, on_event=PlayProgress())
            complaints = {node: lines for node, lines in lab.kernel_complaints().items() if lines}
            keep_logs = bool(complaints or problems)
            progress("Take the lab down")
    finally:
        if keep_logs and any(directory.iterdir()):
            progress(f"The lab's logs are in {directory}")
        else:
            shutil.rmtree(directory, ignore_errors=True)
    if run is None:
        problems += [Result("kernel", Verdict.FAIL, f"{n}: {' | '.join(said)}", n) for n, said in complaints.items()]
        print_results(problems, output_format, verbose=True)
        sys.exit(overall(problems).exit_status)
    # The console also has what a guest said while it booted, and as it crashed.
    for node, lines in complaints.items():
        run.hosts[node].kernel_complaints = lines
    conclude(run, output_format, verbose, save)
