"""Time `rdmacheck audit` on one host's sysfs, and on snapshots of 1,000 and 10,000 hosts against a baseline.

    python benchmarks/audit_scale.py [--hosts 1000]

Each host has 8 ports with every sysfs counter of an mlx5 card. The snapshots have the same again from netlink. In them
all traffic counters move, every tenth port has old errors, and on every hundredth they grow.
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
from typing import NamedTuple

from rdmacheck.audit import save_snapshot
from rdmacheck.catalogue import Driver, Kind, drivers, standard
from rdmacheck.evidence.snapshot import Device, Host, StoredFolder, StoredPort, assemble

PORTS = 8
ROUNDS = 3
LOCAL_ROUNDS = 9
MOST_LOCAL_SECONDS = 0.5
MOST_TIMES_SLOWER = 11
MOST_MEGABYTES = 1000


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


def write_tree(root: Path) -> None:
    """One sound host's sysfs."""
    for index in range(PORTS):
        device = root / f"class/infiniband/mlx5_{index}"
        files: dict[str, object] = {"state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
        for folder, driver in (("counters", standard()), ("hw_counters", drivers()["mlx5"])):
            (device / "ports/1" / folder).mkdir(parents=True)
            files |= {f"{folder}/{name}": value for name, value in folder_of(driver, index + 1, 0).values.items()}
        for name, content in files.items():
            (device / "ports/1" / name).write_text(f"{content}\n")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.megabytes:.0f} MB"


def run_once(folder: Path, arguments: str, expected_status: int) -> Cost:
    command = [sys.executable, "-m", "rdmacheck", "audit", *arguments.split()]
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == expected_status, f"the wrong verdict from audit {arguments}"
    return Cost(time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)


def median_run(folder: Path, arguments: str, expected_status: int, rounds: int) -> Cost:
    return sorted(run_once(folder, arguments, expected_status) for _ in range(rounds))[rounds // 2]


def is_local_audit_quick(folder: Path) -> bool:
    write_tree(folder / "sys")
    run_once(folder, "--sysfs-root sys --save baseline.json", 0)
    seconds = []
    for options in ("", "--exclude vf --timeout 10 --baseline baseline.json --save now.json"):
        cost = median_run(folder, f"--sysfs-root sys {options}", 0, LOCAL_ROUNDS)
        print(f"this host, {'as in a prolog' if options else 'plain'}: {cost}", flush=True)
        seconds.append(cost.seconds)
    return max(seconds) <= MOST_LOCAL_SECONDS


def measure_fleet(folder: Path, size: int, rounds: int) -> dict[str, Cost]:
    # In other processes, because a child's peak memory starts from its parent's.
    with multiprocessing.Pool(2) as pool:
        pool.starmap(write_fleet, [(folder / f"{night}.json", size, night) for night in (0, 1)])
    costs = {}
    for output_format in ("table", "json"):
        cost = median_run(folder, f"1.json --baseline 0.json --format {output_format}", 1, rounds)
        each = f"{cost.seconds / size * 1000:.2f} ms and {cost.megabytes / size * 1000:.0f} kB a host"
        print(f"{size:,} hosts, {output_format}: {cost}; {each}", flush=True)
        costs[output_format] = cost
    return costs


def does_judging_scale(folder: Path, size: int) -> bool:
    # The large fleet's run is long enough to even out the noise by itself.
    small, large = measure_fleet(folder, size, ROUNDS), measure_fleet(folder, size * 10, 1)
    is_met = True
    for output_format, cost in large.items():
        slower = cost.seconds / small[output_format].seconds
        more_cpu = cost.cpu_seconds / small[output_format].cpu_seconds
        print(f"{output_format}: ten times the hosts take {slower:.1f} times as long ({more_cpu:.1f} times the CPU)")
        is_met &= slower <= MOST_TIMES_SLOWER and cost.megabytes < MOST_MEGABYTES
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", type=int, default=1000)
    size = parser.parse_args().hosts
    with tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as folder:
        is_quick, scales = is_local_audit_quick(Path(folder)), does_judging_scale(Path(folder), size)
    targets = {
        f"a local audit takes at most {MOST_LOCAL_SECONDS} s": is_quick,
        f"ten times the hosts take at most {MOST_TIMES_SLOWER} times as long, and under {MOST_MEGABYTES} MB": scales,
    }
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
