"""Time `rdmacheck sweep` beside `ibqueryerrors` on ibsim, and hold both stock tools' answers against the sweep's.

    RDMACHECK_IB_TOPOLOGIES=FOLDER python benchmarks/sweep_speed.py [--rounds 3]

The folder holds the public `ibnetdiscover` files that docs/performance.md names, each as NAME.txt.xz.
"""

import argparse
import lzma
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rdmacheck.audit.subnet.judge import audit_sweep
from rdmacheck.evidence.sweep import load_sweep
from rdmacheck.lab.api import Lab, LabSpec, up
from rdmacheck.results import Verdict, overall
from rdmacheck.support.ibnetdiscover import load_wiring
from tests.lab import subnets
from tests.lab.support import rdmacheck

STOCK = ["ibqueryerrors", "--skip-sl"]
FULL = [*subnets.COMMAND, "sweep", "-o", "full.json"]
REPEAT = [*subnets.COMMAND, "sweep", "--since", "full.json", "-o", "repeat.json"]


def medians(lab: Lab, folder: Path, commands: list[list[str]], rounds: int, relay: list[str] | None) -> list[float]:
    """Of whole commands, which take turns."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, times, strict=True):
            started = time.monotonic()
            done = subnets.beside_ibsim(lab, folder, command, relay)
            assert done.returncode == 0, done.stderr
            own.append(subnets.seen_by_relay(done)["seconds"] if relay else time.monotonic() - started)
    return list(map(statistics.median, times))


def with_latency(lab: Lab, folder: Path, rounds: int) -> bool:
    stock, full, repeat = medians(lab, folder, [STOCK, FULL, REPEAT], rounds, ["--delay", "0.001"])
    print(f"  1 ms a MAD: ibqueryerrors {stock:.2f} s, full sweep {full:.2f} s, repeat sweep {repeat:.2f} s")
    print(f"  full {stock / full:.2f} times as fast (target: over 1), repeat {stock / repeat:.2f} (target: 4)")
    return full < stock and repeat * 4 <= stock


def at_scale(lab: Lab, folder: Path, rounds: int) -> bool:
    stock, full = medians(lab, folder, [STOCK, FULL], rounds, None)
    print(f"  ibqueryerrors {stock:.2f} s, full sweep {full:.2f} s: {full / stock:.2f} times as long (target: 1.6)")
    subnets.beside_ibsim(lab, folder, REPEAT)
    started = time.monotonic()
    done = rdmacheck("audit", "repeat.json", "--baseline", "full.json", "--cabling", "topology", cwd=folder)
    seconds, ports = time.monotonic() - started, 2 * len(load_sweep(folder / "repeat.json").cables)
    print(f"  judging {ports:,} ports against a baseline and the cabling: {seconds:.2f} s (target: 10)")
    return done.returncode == 0 and full <= 1.6 * stock and seconds < 10


def agrees_with_stock_tools(lab: Lab, folder: Path) -> bool:
    healthy = subnets.sweep_of(lab)
    verdict = overall(audit_sweep(healthy, cabling=load_wiring(folder / "topology")).results)
    has_same_cables = subnets.cables_of(healthy) == subnets.cables_by_ibnetdiscover(lab)
    lab.subnet.fault("link-flap", f"0x{lab.subnet.wiring.origin}")
    has_same_errors = subnets.errors_of(subnets.sweep_of(lab)) == subnets.errors_by_ibqueryerrors(lab) != {}
    print(
        f"  {len(healthy.cables):,} cables: {verdict}; same cables: {has_same_cables}; same errors: {has_same_errors}"
    )
    return has_same_cables and has_same_errors and verdict in (Verdict.PASS, Verdict.WARN)


TIMINGS = {"topograph-example": with_latency, "ufm-selene.compute": at_scale, "ufm-selene.storage": None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=list(TIMINGS))
    options, source = parser.parse_args(), os.environ.get("RDMACHECK_IB_TOPOLOGIES")
    if not source:
        print("skipped: RDMACHECK_IB_TOPOLOGIES names no folder")
        return 0
    is_met = True
    for name in [options.only] if options.only else TIMINGS:
        print(name, flush=True)
        with tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as scratch:
            folder = Path(scratch)
            (folder / "topology").write_bytes(lzma.decompress(Path(source, f"{name}.txt.xz").read_bytes()))
            with up(LabSpec(folder / "lab", "ibsim", tied=True, cabling=str(folder / "topology"))) as lab:
                if timing := TIMINGS[name]:
                    is_met &= timing(lab, folder, options.rounds)
                is_met &= agrees_with_stock_tools(lab, folder)
    print("met" if is_met else "MISSED")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
