"""Whether the verdicts can be trusted, on four emulated nodes with the default plan.

`healthy`: runs in a row, with every core kept busy, must never fail.
`faults`: each fault, on each node in turn, must give one finding with that cause and that host.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from rdmacheck.checks.judge import judge
from rdmacheck.cli.provision import run_provision
from rdmacheck.engine import Target
from rdmacheck.lab.api import Lab, LabSpec, up
from rdmacheck.results import Verdict
from rdmacheck.validation.play import gather

FAULTS = (
    "blocked-port",
    "loss",
    "mtu-mismatch",
    "link-down",
    "host-down",
    "multicast-drop",
    "multicast-duplicate",
    "counter-skew",
)
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


def healthy(target: Target, runs: int) -> int:
    verdicts: Counter[str] = Counter()
    with contextlib.ExitStack() as busy:
        for _ in os.sched_getaffinity(0):
            spinner = busy.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
            busy.callback(spinner.kill)
        for _ in range(runs):
            judgement = judge(gather(target))
            verdicts[judgement.verdict.value] += 1
            if judgement.verdict is not Verdict.PASS:
                print(judgement.results[0].message, flush=True)
    print(f"{runs} runs on a healthy, busy lab: {dict(verdicts)}", flush=True)
    return verdicts["fail"] + verdicts["unknown"]


def faults(target: Target, lab: Lab) -> int:
    cases = [(fault, node) for fault in FAULTS for node in lab.nodes]
    wrong = 0
    for fault, node in cases:
        lab.fault(fault, node)
        found = [result for result in judge(gather(target)).results if result.verdict in ("fail", "unknown")]
        lab.heal()
        if [(result.verdict, result.cause, result.host) for result in found] != [("fail", fault, node)]:
            wrong += 1
            print(f"{fault} on {node} gave: {[result.message for result in found]}", flush=True)
    print(f"{len(cases) - wrong} of {len(cases)} faults got the right cause and host, and no other finding")
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["healthy", "faults"])
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, up(LabSpec(Path(folder), nodes=4, tied=True)) as lab:
        target = Target((str(lab.inventory),))
        run_provision(target)
        wrong = healthy(target, options.runs) if options.only != "faults" else 0
        wrong += faults(target, lab) if options.only != "healthy" else 0
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
