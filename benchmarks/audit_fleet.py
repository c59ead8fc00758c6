"""Time a whole `rdmacheck audit` of lab nodes beside bare parallel ssh and a tuned play of one ordinary module.

    python benchmarks/audit_fleet.py [--nodes 128] [--rounds 3]

Both yardsticks only read the counter files and hand them back. The audit also reads identity and netlink, judges,
and prints. Afterwards ten nodes are made dead or hung, and the audit must name them and judge the rest.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rdmacheck
from rdmacheck.engine import Target, run_playbook
from rdmacheck.lab.api import Lab, LabSpec, up

FORKS = 32
BROKEN_NODES = 10
DEADLINE_SECONDS = 15

READER = """
import glob, json
def read():
    return {path: open(path).read() for path in glob.glob("/sys/class/infiniband/*/ports/*/*counters/*")}
"""
MODULE = f"""#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
{READER}
AnsibleModule(argument_spec={{}}).exit_json(changed=False, counters=read())
"""
PLAY = "- {hosts: all, gather_facts: false, tasks: [{read_counters: {}}]}\n"


def on_every_node(lab: Lab, work: Callable[[str], object]) -> None:
    with ThreadPoolExecutor(FORKS) as pool:
        list(pool.map(work, lab.nodes))


def bare_ssh(lab: Lab) -> None:
    def read(node: str) -> None:
        assert json.loads(lab.run(node, "/usr/bin/python3 -", input=READER + "print(json.dumps(read()))").stdout)

    on_every_node(lab, read)


def ordinary_play(lab: Lab) -> None:
    folder = lab.directory.parent
    (folder / "library").mkdir(exist_ok=True)
    (folder / "library/read_counters.py").write_text(MODULE)
    (folder / "play.yml").write_text(PLAY)
    command = [sys.executable, "-m", "ansible.cli.playbook", "-i", lab.inventory, f"-f{FORKS}", folder / "play.yml"]
    environment = {**os.environ, "ANSIBLE_PIPELINING": "true"}
    subprocess.run(command, env=environment, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def audit(lab: Lab, *options: str) -> dict[str, set[str]]:
    """The hosts that got each verdict."""
    command = [sys.executable, "-m", "rdmacheck", "audit", "-i", str(lab.inventory), "--format", "json", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    hosts: dict[str, set[str]] = {}
    for result in json.loads(done.stdout)["results"]:
        hosts.setdefault(result["verdict"], set()).add(result["host"])
    return hosts


def healthy_audit(lab: Lab) -> None:
    assert audit(lab) == {"pass": set(lab.nodes)}


def close_connections(lab: Lab) -> None:
    on_every_node(lab, lambda node: subprocess.run(lab.ssh_command(node, "-O", "exit"), capture_output=True))


def compare(lab: Lab, rounds: int, *, cold: bool) -> tuple[float, float, float]:
    """Median seconds of each method. They take turns, so that a change in the machine's load touches all three."""
    times: dict[Callable[[Lab], None], list[float]] = {bare_ssh: [], healthy_audit: [], ordinary_play: []}
    for _ in range(rounds):
        for method, samples in times.items():
            if cold:
                close_connections(lab)
            started = time.monotonic()
            method(lab)
            samples.append(time.monotonic() - started)
    ssh, ours, play = map(statistics.median, times.values())
    print(f"{'cold' if cold else 'warm'}: bare ssh {ssh:.2f} s, audit {ours:.2f} s, ordinary play {play:.2f} s")
    print(f"      the audit is {play / ours:.2f} times as fast as the play, and takes {ours / ssh:.2f} times bare ssh")
    return ssh, ours, play


def with_broken_nodes(lab: Lab, healthy_seconds: float) -> bool:
    broken = lab.nodes[:: max(1, len(lab.nodes) // BROKEN_NODES)][:BROKEN_NODES]
    dead, hung = broken[::2], broken[1::2]
    for node in dead:
        lab.fault("host-down", node)
    for node in hung:
        # Its sshd accepts the session, and the command never ends.
        lab.run(node, r"printf '#!/bin/sh\nexec sleep 600\n' > /tmp/hung && chmod +x /tmp/hung")
        host_vars = lab.directory / "host_vars" / f"{node}.yml"
        host_vars.parent.mkdir(exist_ok=True)
        host_vars.write_text("ansible_python_interpreter: /tmp/hung\n")
    started = time.monotonic()
    hosts = audit(lab, "--timeout", str(DEADLINE_SECONDS))
    seconds = time.monotonic() - started
    print(
        f"{len(dead)} dead and {len(hung)} hung: {len(hosts.get('pass', ()))} judged and"
        f" {len(hosts.get('unknown', ()))} named as unknown, in {seconds:.1f} s:"
        f" {seconds - healthy_seconds:.1f} s more than when healthy, with a deadline of {DEADLINE_SECONDS} s"
    )
    return hosts == {"unknown": set(broken), "pass": set(lab.nodes) - set(broken)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3, help="with warm connections; there is one cold round")
    options = parser.parse_args()
    # As an install does, and as the yardsticks' code is.
    compileall.compile_dir(Path(rdmacheck.__file__).parent, quiet=2)
    with (
        tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as folder,
        up(LabSpec(Path(folder, "lab"), nodes=options.nodes, tied=True)) as lab,
    ):
        print(f"Provisioning {options.nodes} nodes on {os.cpu_count()} cores", flush=True)
        outcome = run_playbook("provision", Target((str(lab.inventory),)))
        assert not outcome.failed | outcome.unreachable, outcome
        compare(lab, 1, cold=True)
        ssh, ours, play = compare(lab, options.rounds, cold=False)
        targets = {
            "at least 3 times as fast as the play": play / ours >= 3,
            "within 2.5 times of bare ssh": ours / ssh <= 2.5,
            "broken nodes named and the rest judged": with_broken_nodes(lab, ours),
        }
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
