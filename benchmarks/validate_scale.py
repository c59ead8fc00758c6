"""How the default plan's time grows with the cluster: N emulated nodes, then twice as many, in one run."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from rdmacheck.checks.judge import judge
from rdmacheck.cli.provision import run_provision
from rdmacheck.engine import Target
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.results import Verdict, overall
from rdmacheck.validation.play import gather

MOST_GROWTH = 2.3


def measure(nodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder, up(LabSpec(Path(folder), nodes=nodes, tied=True)) as lab:
        target = Target((str(lab.inventory),))
        if overall(run_provision(target)) is not Verdict.PASS:
            sys.exit("provisioning failed")
        started = time.monotonic()
        judgement = judge(gather(target))
        seconds = time.monotonic() - started
    print(f"{nodes} nodes: {seconds:.1f} s, {len(judgement.results)} results, {judgement.verdict}", flush=True)
    if judgement.verdict.exit_status:
        sys.exit(judgement.results[0].message)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=32)
    nodes = parser.parse_args().nodes
    smaller = measure(nodes)
    growth = measure(2 * nodes) / smaller
    print(f"twice the nodes take {growth:.2f} times as long (target: at most {MOST_GROWTH})")
    sys.exit(growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
