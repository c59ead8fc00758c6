"""Whether the verdicts can be trusted, on four emulated nodes with the default plan.

`healthy`: runs in a row on a routed lab of mlx5 ports, with background traffic and every core kept busy, must never
be a fail or unknown.
`faults`: each fault, on each node in turn, must give one finding with that cause and that host.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rdmacheck.checks.judge import judge
from rdmacheck.cli.provision import run_provision
from rdmacheck.engine import Target
from rdmacheck.evidence.store import save_run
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
_ROUTED = {"rails": 2, "leaves": 2, "spines": 2}
#: Bytes a second from each port. A repeat can stand out from the lower two.
_BACKGROUND_RATES = (2_000_000, 10_000, 1_000_000, 250_000)
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


@contextlib.contextmanager
def provisioned(**shape: Any) -> Iterator[tuple[Lab, Target]]:
    with tempfile.TemporaryDirectory() as folder, up(LabSpec(Path(folder), nodes=4, tied=True, **shape)) as lab:
        target = Target((str(lab.inventory),))
        run_provision(target)
        yield lab, target


def healthy(lab: Lab, target: Target, runs: int, spinners: int, keep: Path | None) -> int:
    verdicts: Counter[str] = Counter()
    with contextlib.ExitStack() as busy:
        for _ in range(spinners):
            spinner = busy.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
            busy.callback(spinner.kill)
        for number, rate in zip(range(1, runs + 1), itertools.cycle(_BACKGROUND_RATES)):
            lab.start_background(rate)
            run = gather(target)
            judgement = judge(run)
            verdicts[judgement.verdict.value] += 1
            print(f"run {number}, beside {rate:,} bytes a second: {judgement.verdict}", flush=True)
            if judgement.verdict is not Verdict.PASS:
                print(f"    {judgement.results[0].message}", flush=True)
                if keep:
                    save_run(run, keep / f"run-{number}.json.gz")
    print(f"{runs} runs on a healthy, busy lab: {dict(verdicts)}", flush=True)
    return verdicts["fail"] + verdicts["unknown"]


def faults(lab: Lab, target: Target) -> int:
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
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument(
        "--spinners",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="busy processes to start; 0 where other work keeps the cores busy (default: one a core)",
    )
    parser.add_argument("--profile", default="mlx5", help="of the healthy lab")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the healthy runs that did not pass here")
    options = parser.parse_args()
    wrong = 0
    if options.only != "faults":
        with provisioned(profile=options.profile, **_ROUTED) as (lab, target):
            wrong += healthy(lab, target, options.runs, options.spinners, options.keep)
    if options.only != "healthy":
        with provisioned() as (lab, target):
            wrong += faults(lab, target)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
