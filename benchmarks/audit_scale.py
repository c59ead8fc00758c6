"""Time `rdmacheck audit` on saved snapshots of 500 and 5,000 hosts with 8 ports each, against a baseline.

    python benchmarks/audit_scale.py [--hosts 500]

Each port has every sysfs counter of an mlx5 card, and the same again from netlink. All traffic counters move, every
tenth port has old errors, and on every hundredth they grow.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rdmacheck.audit import save_snapshot
from rdmacheck.catalogue import Driver, Kind, drivers, standard
from rdmacheck.evidence.snapshot import Device, Host, StoredFolder, StoredPort, assemble

PORTS = 8
ROUNDS = 3


def folder_of(driver: Driver, seed: int, night: int) -> StoredFolder:
    chance = random.Random(seed)
    values = {}
    for name, counter in driver.counters.items():
        if counter.optional or name.endswith("_64") or name.startswith(("port_unicast", "port_multicast")):
            continue
        if counter.kind is not Kind.ERROR:
            values[name] = chance.randrange(2**30) + night * chance.randrange(2**30)
        elif name in ("symbol_error", "packet_seq_err") and seed % 10 == 0:
            values[name] = chance.randrange(1, 500) + night * 30_000 * (seed % 100 == 0)
        else:
            values[name] = 0
    return StoredFolder(values, {})


def device_of(seed: int, night: int) -> Device:
    own = folder_of(drivers()["mlx5"], seed, night)
    counters = {"counters": folder_of(standard(), seed, night), "hw_counters": own, "netlink": own}
    port = StoredPort(state="ACTIVE", rate=400, link_layer="InfiniBand", mtu=4092, counters=counters)
    return Device(driver="mlx5_core", node_guid=f"{seed + 1:016x}", firmware="28.41.1000", ports={"1": port})


def write_fleet(path: Path, size: int, night: int) -> None:
    taken = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=night)
    hosts = {
        f"gpu{number:04}": Host(
            {f"mlx5_{index}": device_of(number * PORTS + index, night) for index in range(PORTS)},
            time=taken,
            groups=["gpu", f"rack{number // 16}"],
        )
        for number in range(size)
    }
    save_snapshot(assemble(hosts), path)


def run_once(folder: Path, output_format: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "rdmacheck", "audit", "1.json", "--baseline", "0.json", "--format", output_format]
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1, "the growing errors must fail the audit"
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def measure(size: int) -> dict[str, tuple[float, float]]:
    """For each format, the seconds and peak megabytes of the median run."""
    figures = {}
    with tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as folder:
        # In other processes, because a child's peak memory starts from its parent's.
        with multiprocessing.Pool(2) as pool:
            pool.starmap(write_fleet, [(Path(folder, f"{night}.json"), size, night) for night in (0, 1)])
        for output_format in ("table", "json"):
            seconds, megabytes = sorted(run_once(Path(folder), output_format) for _ in range(ROUNDS))[ROUNDS // 2]
            print(f"{size:,} hosts, {output_format}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)
            figures[output_format] = seconds, megabytes
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", type=int, default=500)
    size = parser.parse_args().hosts
    small, large = measure(size), measure(size * 10)
    is_met = True
    for output_format, (seconds, megabytes) in small.items():
        slower, larger = large[output_format][0] / seconds, large[output_format][1] / megabytes
        print(f"{output_format}: ten times the hosts take {slower:.1f} times as long and {larger:.1f} times the memory")
        is_met &= seconds < 5 and megabytes < 500 and max(slower, larger) <= 12
    print(f"{'met' if is_met else 'MISSED'}: under 5 s and 500 MB, and ten times the hosts cost at most twelve times")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
