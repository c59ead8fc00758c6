"""How planning a default validation and handing it out grow with the fleet: N hosts, and a tenth as many.

The real session runs on a stand-in fleet, each size in a process of its own that is set up as the command's is.
No host is reached and nothing is sent.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rdmacheck.cli.main import collect_garbage_seldom
from rdmacheck.plan import Plan
from rdmacheck.validation.session import Session
from tests.unit.validation.stand_in import Load, StandInFleet, load_of

MOST_GROWTH = 12
MOST_MEMORY_BYTES = 4e9
#: A shared machine's speed drifts by half within minutes. The large run evens that out, and one small run cannot.
SMALL_ROUNDS_EACH_SIDE = 2
#: By fabric: the hosts on a leaf, each leaf being a subnet. With none, each rail is one subnet.
FABRICS = {"flat": None, "routed": 32}


@dataclass(frozen=True)
class Costs:
    #: CPU seconds, by step.
    steps: dict[str, float]
    wall_seconds: float
    memory_bytes: int
    request_bytes: int
    largest_request_bytes: int
    load: Load

    @property
    def seconds(self) -> float:
        return sum(self.steps.values())


def measure(hosts: int, rails: int, leaf_size: int | None) -> Costs:
    collect_garbage_seldom()
    fleet, steps, waits = StandInFleet(hosts, rails, leaf_size), {}, []
    with tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as folder:
        session = Session(Path(folder))

        def timed(step, *arguments):
            before, started = time.process_time(), time.monotonic()
            answer = step(*arguments)
            steps[step.__name__] = time.process_time() - before
            waits.append(time.monotonic() - started)
            return answer

        timed(session.begin, Plan(), fleet.hosts, "benchmark")
        timed(session.start, fleet)
        load = load_of(timed(session.schedule))
        timed(session.submit, fleet)
    sizes = [share.bytes for share in fleet.shares.values()]
    if len(sizes) != hosts:
        sys.exit(f"only {len(sizes):,} of {hosts:,} hosts got a share")
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Costs(steps, sum(waits), memory, sum(sizes), max(sizes), load)


def report(fabric: str, hosts: int, rails: int) -> Costs:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        costs = process.submit(measure, hosts, rails, FABRICS[fabric]).result()
    steps, load = ", ".join(f"{step} {seconds:.1f}" for step, seconds in costs.steps.items()), costs.load
    print(
        f"{fabric}, {hosts:,} hosts x {rails} rails: {costs.seconds:.1f} s of CPU ({steps}), "
        f"{costs.wall_seconds:.1f} s by the clock, {costs.memory_bytes / 1e6:,.0f} MB of memory\n"
        f"  requests: {costs.request_bytes / 1e6:,.0f} MB uncompressed, {costs.request_bytes / hosts / 1e3:.0f} kB a "
        f"host, {costs.largest_request_bytes / 1e3:.0f} kB at most\n"
        f"  {load.jobs:,} jobs, {load.on_busiest_port} on the busiest port, {load.longest_chain} in the longest chain "
        f"that wait for each other; {load.groups:,} multicast groups",
        flush=True,
    )
    return costs


def meets_targets(fabric: str, hosts: int, rails: int) -> bool:
    before = [report(fabric, hosts // 10, rails) for _ in range(SMALL_ROUNDS_EACH_SIDE)]
    large = report(fabric, hosts, rails)
    after = [report(fabric, hosts // 10, rails) for _ in range(SMALL_ROUNDS_EACH_SIDE)]
    small = before[0]
    growth = {
        "time": large.seconds / statistics.mean(costs.seconds for costs in before + after),
        "memory": large.memory_bytes / small.memory_bytes,
        "bytes": large.request_bytes / small.request_bytes,
    }
    figures = ", ".join(f"{name} {factor:.1f}" for name, factor in growth.items())
    print(f"{fabric}: ten times the hosts take {figures} times as much (target: at most {MOST_GROWTH}, under 4 GB)")
    return max(growth.values()) <= MOST_GROWTH and large.memory_bytes < MOST_MEMORY_BYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--rails", type=int, default=8)
    parser.add_argument("--fabric", choices=FABRICS, action="append", help="default: flat")
    options = parser.parse_args()
    outcomes = [meets_targets(fabric, options.hosts, options.rails) for fabric in options.fabric or ["flat"]]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
