"""Time the default plan on emulated nodes: N flat ones and twice as many, then a routed lab of each card's profile."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rdmacheck.checks.judge import judge
from rdmacheck.cli.provision import run_provision
from rdmacheck.engine import Target
from rdmacheck.evidence.store import save_run
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.results import Verdict, overall
from rdmacheck.validation.play import gather

MOST_GROWTH = 2.3
ROUTED = {"nodes": 16, "rails": 4, "leaves": 2, "spines": 4}
#: By profile. The others need only pass.
MOST_ROUTED_SECONDS = {"mlx5": 120, "bnxt_re": float("inf"), "irdma": float("inf")}


def measure(**shape: Any) -> float:
    with tempfile.TemporaryDirectory() as folder, up(LabSpec(Path(folder, "lab"), tied=True, **shape)) as lab:
        target, saved = Target((str(lab.inventory),)), Path(folder, "run.json")
        if overall(run_provision(target)) is not Verdict.PASS:
            sys.exit("provisioning failed")
        started = time.monotonic()
        run = gather(target)
        gathered = time.monotonic()
        judgement = judge(run)
        judged = time.monotonic()
        save_run(run, saved)
        jobs, saved_bytes = len(run.jobs), saved.stat().st_size
    label = ", ".join(f"{name} {value}" for name, value in shape.items())
    each = f"{(judged - gathered) / jobs * 1000:.2f} ms to judge and {saved_bytes / jobs:,.0f} bytes to save"
    print(f"{label}: {judged - started:.1f} s, {judgement.verdict}; {jobs:,} jobs, each {each}", flush=True)
    if judgement.verdict.exit_status:
        sys.exit(judgement.results[0].message)
    return judged - started


def grows_in_step(nodes: int) -> bool:
    smaller = measure(nodes=nodes)
    growth = measure(nodes=2 * nodes) / smaller
    print(f"twice the nodes take {growth:.2f} times as long (target: at most {MOST_GROWTH})")
    return growth <= MOST_GROWTH


def is_quick_when_routed() -> bool:
    late = [name for name, most in MOST_ROUTED_SECONDS.items() if measure(**ROUTED, profile=name) > most]
    for profile in late:
        print(f"MISSED: {profile} within {MOST_ROUTED_SECONDS[profile]} s")
    return not late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=32, help="of the smaller flat lab")
    nodes = parser.parse_args().nodes
    sys.exit(not all([grows_in_step(nodes), is_quick_when_routed()]))


if __name__ == "__main__":
    main()
