"""Time a whole `rdmacheck audit` of lab nodes, by -w and by -i, beside clush reading the counter files.

    python benchmarks/audit_fleet.py [--nodes 128] [--rounds 3]

The yardsticks only read the counter files and hand them back. The audit also reads identity and netlink, judges,
and prints. Afterwards some nodes are made dead or hung, and the audit must name them and judge the rest.
"""

import argparse
import compileall
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import rdmacheck
from rdmacheck.audit.sources.hosts import READ_HOST, Collection
from rdmacheck.engine import Target, run_playbook
from rdmacheck.engine.bundle import PYTHON_FLAGS, build_script, read_answer
from rdmacheck.engine.fleet import NodeError
from rdmacheck.lab.api import Lab, LabSpec, up

FORKS = 32
BROKEN_NODES = 10
DEADLINE_SECONDS = 15

COUNTER_FILES = "/sys/class/infiniband/*/ports/*/*counters/*"
GREP = f"grep -H . {COUNTER_FILES}"
READER = f"import glob, json; print(json.dumps({{path: open(path).read() for path in glob.glob({COUNTER_FILES!r})}}))"
MODULE = f"""#!/usr/bin/python
import glob
from ansible.module_utils.basic import AnsibleModule
counters = {{path: open(path).read() for path in glob.glob("{COUNTER_FILES}")}}
AnsibleModule(argument_spec={{}}).exit_json(changed=False, counters=counters)
"""

Method = Callable[[Lab, Sequence[str]], None]


class Cost(NamedTuple):
    seconds: float
    #: Of the controller's processes, ssh among them. The lab and ssh's shared connections are not.
    cpu_seconds: float


def python(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def clush(lab: Lab, nodes: Sequence[str], command: str) -> str:
    options = (f"-f{FORKS}", "-S", "-o", f"-F {shlex.quote(str(lab.ssh_config))}", "-w", ",".join(nodes))
    done = python("-m", "ClusterShell.CLI.Clush", *options, command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def clush_grep(lab: Lab, nodes: Sequence[str]) -> None:
    assert {line.partition(":")[0] for line in clush(lab, nodes, GREP).splitlines()} == set(nodes)


def clush_reader(lab: Lab, nodes: Sequence[str]) -> None:
    assert clush(lab, nodes, f"python3 -c {shlex.quote(READER)}").count("sent_pkts") == len(nodes)


def clush_python(lab: Lab, nodes: Sequence[str]) -> None:
    clush(lab, nodes, f"python3 {PYTHON_FLAGS} -c pass")


def play(lab: Lab, nodes: Sequence[str], task: dict[str, object]) -> None:
    folder = lab.directory.parent
    (folder / "library").mkdir(exist_ok=True)
    (folder / "library/read_counters.py").write_text(MODULE)
    (folder / "play.yml").write_text(json.dumps([{"hosts": list(nodes), "gather_facts": False, "tasks": [task]}]))
    done = python("-m", "ansible.cli.playbook", "-i", lab.inventory, f"-f{FORKS}", folder / "play.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def raw_play(lab: Lab, nodes: Sequence[str]) -> None:
    play(lab, nodes, {"raw": GREP})


def ordinary_play(lab: Lab, nodes: Sequence[str]) -> None:
    play(lab, nodes, {"read_counters": {}})


def audit(*options: str | Path) -> dict[str, set[str]]:
    """The hosts that got each verdict."""
    done = python("-m", "rdmacheck", "audit", f"--forks={FORKS}", "--format=json", *options)
    assert done.stdout, done.stderr
    hosts: dict[str, set[str]] = {}
    for result in json.loads(done.stdout)["results"]:
        hosts.setdefault(result["verdict"], set()).add(result["host"])
    return hosts


def audit_node_set(lab: Lab, nodes: Sequence[str]) -> None:
    assert audit("-w", ",".join(nodes), "--ssh-config", lab.ssh_config) == {"pass": set(nodes)}


def audit_inventory(lab: Lab, nodes: Sequence[str]) -> None:
    limit = () if len(nodes) == len(lab.nodes) else ("--limit", ",".join(nodes))
    assert audit("-i", lab.inventory, *limit) == {"pass": set(nodes)}


YARDSTICKS = (clush_reader, clush_grep)
NAMES: dict[Method, str] = {
    clush_grep: "clush, grep of the counter files",
    clush_reader: "clush, the counter files as JSON from one line of Python",
    clush_python: "clush, a Python that does nothing (the floor of -w)",
    audit_node_set: "audit -w",
    audit_inventory: "audit -i",
    raw_play: "a play of one raw grep (the floor of -i)",
    ordinary_play: "a play of one ordinary module",
}


def cost_of(method: Method, lab: Lab, nodes: Sequence[str]) -> Cost:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, spent_before = time.monotonic(), spent()
    method(lab, nodes)
    return Cost(time.monotonic() - started, spent() - spent_before)


def medians(methods: Sequence[Method], lab: Lab, nodes: Sequence[str], rounds: int) -> dict[Method, Cost]:
    """The methods take turns, so that a change in the machine's load touches them all."""
    turns = [{method: cost_of(method, lab, nodes) for method in methods} for _ in range(rounds)]
    return {
        method: Cost(
            statistics.median(turn[method].seconds for turn in turns),
            statistics.median(turn[method].cpu_seconds for turn in turns),
        )
        for method in methods
    }


def cold_cost(method: Method, lab: Lab) -> Cost:
    with ThreadPoolExecutor(FORKS) as pool:
        for node in lab.nodes:
            pool.submit(subprocess.run, lab.ssh_command(node, "-O", "exit"), capture_output=True)
    return cost_of(method, lab, lab.nodes)


def show(title: str, costs: dict[Method, Cost]) -> None:
    print(title)
    for method, cost in costs.items():
        to_reader, to_grep = (cost.seconds / costs[yardstick].seconds for yardstick in YARDSTICKS)
        print(f"  {cost.seconds:6.2f} s  {to_reader:5.2f} x Python  {to_grep:5.2f} x grep  {NAMES[method]}", flush=True)


def show_controller_costs(lab: Lab, of_all: dict[Method, Cost], rounds: int) -> None:
    for method, of_one in medians([audit_node_set, audit_inventory], lab, lab.nodes[:1], rounds).items():
        each = (of_all[method].cpu_seconds - of_one.cpu_seconds) / (len(lab.nodes) - 1)
        start = of_one.cpu_seconds - each
        print(f"  controller, {NAMES[method]}: {start:.2f} s of CPU to start, and {each * 1000:.1f} ms for each host")


def show_node_costs(lab: Lab) -> None:
    for kind, is_bytecode in (("the controller's version of Python", True), ("another version", False)):
        script = build_script(READ_HOST.entry, Collection().arguments(), bytecode=is_bytecode, source=not is_bytecode)
        command = f"cat > /tmp/script; TIMEFORMAT=%R; time python3 {PYTHON_FLAGS} /tmp/script"
        runs = [lab.run(lab.nodes[0], command, input=script) for _ in range(9)]
        try:
            read_answer(runs[0].stdout, "")
        except NodeError:
            print(f"  node with {kind}: the lab has none")
            continue
        seconds = statistics.median(float(run.stderr) for run in runs)
        print(f"  node with {kind}: {seconds * 1000:.0f} ms, {len(script):,} bytes in, {len(runs[0].stdout):,} out")


def with_broken_nodes(lab: Lab, healthy_seconds: float) -> bool:
    broken = lab.nodes[:: max(2, len(lab.nodes) // BROKEN_NODES)][:BROKEN_NODES]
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
    hosts = audit("-i", lab.inventory, "--timeout", str(DEADLINE_SECONDS))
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
    if options.nodes < 2 or options.rounds < 1:
        parser.error("it takes at least two nodes and one round")
    # As an install does, and as the yardsticks' code is.
    compileall.compile_dir(Path(rdmacheck.__file__).parent, quiet=2)
    with (
        tempfile.TemporaryDirectory(prefix="rdmacheck-benchmark-") as folder,
        up(LabSpec(Path(folder, "lab"), nodes=options.nodes, tied=True)) as lab,
    ):
        print(f"Provisioning {options.nodes} nodes on {os.cpu_count()} cores", flush=True)
        outcome = run_playbook("provision", Target((str(lab.inventory),)))
        assert not outcome.failed | outcome.unreachable, outcome
        show("Cold, once:", {method: cold_cost(method, lab) for method in (*YARDSTICKS, audit_node_set)})
        warm = medians([*YARDSTICKS, clush_python, audit_node_set, audit_inventory], lab, lab.nodes, options.rounds)
        warm |= medians([raw_play, ordinary_play], lab, lab.nodes, 1)
        show(f"Warm, the median of {options.rounds} rounds (the plays once):", warm)
        print("Costs, warm:")
        show_controller_costs(lab, warm, options.rounds)
        show_node_costs(lab)
        seconds = {method: cost.seconds for method, cost in warm.items()}
        targets = {
            "-w within 1.4 times of clush with Python": seconds[audit_node_set] <= 1.4 * seconds[clush_reader],
            "-i within 2 times of clush with Python": seconds[audit_inventory] <= 2 * seconds[clush_reader],
            "-w within 1.4 times of clush with grep": seconds[audit_node_set] <= 1.4 * seconds[clush_grep],
            "-i within 2 times of clush with grep": seconds[audit_inventory] <= 2 * seconds[clush_grep],
            "-i at least 3 times as fast as the ordinary play": seconds[ordinary_play] >= 3 * seconds[audit_inventory],
            "broken nodes named and the rest judged": with_broken_nodes(lab, seconds[audit_inventory]),
        }
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
