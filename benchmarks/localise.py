"""How well faults are located, on a routed lab of emulated mlx5 ports.

Each trial plants a seeded fault on a random port, link or switch, and every fifth plants two. It is located exactly
if the findings name those places and no other. The plan is the default one, with the cabling in a topology.conf.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from rdmacheck.checks.judge import judge
from rdmacheck.cli.provision import run_provision
from rdmacheck.engine import Target
from rdmacheck.evidence.store import save_run
from rdmacheck.lab.api import Lab, LabSpec, up
from rdmacheck.lab.topology import Link, Port, Switch, Topology
from rdmacheck.plan import Plan, parse_plan
from rdmacheck.results import HostPlace, LinkPlace, Place, Result, SwitchPlace
from rdmacheck.validation.play import gather

FAULTS = ("loss", "blocked-port", "mtu-mismatch", "link-down")
_TWO_AT_ONCE_EVERY = 5
_EXACT_SHARE = 0.95

Part = Port | Link | Switch


def choose_faults(topology: Topology, dice: random.Random, count: int) -> dict[Part, str]:
    kinds: list[list[Part]] = [[*topology.ports], [*topology.links], [*topology.switches]]
    faults: dict[Part, str] = {}
    while len(faults) < count:
        faults[dice.choice(dice.choice(kinds))] = dice.choice(FAULTS)
    return faults


def plant(lab: Lab, part: Part, fault: str) -> Place:
    """Returns the place that a finding should name."""
    if isinstance(part, Port):
        lab.fault(fault, part.node, rail=part.rail)
        return HostPlace(part.node, f"mlx5_{part.rail}", 1)
    if isinstance(part, Link):
        lab.fault(fault, link=(part.leaf, part.spine))
        return LinkPlace.between(part.leaf, part.spine)
    lab.fault(fault, switch=part.name)
    return SwitchPlace(part.name)


def place_of(finding: Result, topology: Topology) -> Place | None:
    """A leaf that answers no trace is called by its subnet."""
    for subnet in topology.subnets:
        if subnet.leaf and finding.switch in subnet.prefixes:
            return SwitchPlace(subnet.leaf)
    return finding.place


def score(planted: set[Place], findings: list[Result], topology: Topology) -> Counter[str]:
    bad_hosts = {place.host for place in planted if isinstance(place, HostPlace)}
    named_hosts = {finding.host for finding in findings if finding.host}
    return Counter(
        {
            "located exactly": int({place_of(finding, topology) for finding in findings} == planted),
            "passed": int(not findings),
            "healthy host named": int(not named_hosts <= bad_hosts),
        }
    )


def trial(lab: Lab, plan: Plan, faults: dict[Part, str], keep_as: Path | None) -> Counter[str]:
    started = time.monotonic()
    planted = {plant(lab, part, fault) for part, fault in faults.items()}
    run = gather(Target(nodes=tuple(lab.nodes), ssh_config=lab.ssh_config), plan)
    lab.heal()
    findings = [result for result in judge(run).results if result.verdict.is_bad]
    points = score(planted, findings, lab.topology)
    what = " and ".join(f"{fault} on {part.name}" for part, fault in faults.items())
    print(f"{what}: {', '.join(+points) or 'not exact'} ({time.monotonic() - started:.0f} s)", flush=True)
    if not points["located exactly"]:
        for finding in findings:
            print(f"    {finding.message}", flush=True)
        if keep_as:
            save_run(run, keep_as)
    return points


def topology_conf(topology: Topology) -> str:
    lines = []
    for switch in topology.switches:
        if switch.ports:
            lines.append(f"SwitchName={switch.name} Nodes={','.join(port.node for port in switch.ports)}\n")
        else:
            lines.append(f"SwitchName={switch.name} Switches={','.join(link.leaf for link in switch.links)}\n")
    return "".join(lines)


def plan_for(lab: Lab, options: argparse.Namespace, folder: Path) -> Plan:
    keys: dict[str, Any] = {"paths": True}
    if not options.no_topology_conf:
        (folder / "topology.conf").write_text(topology_conf(lab.topology))
        keys["paths"] = {"topology_conf": folder / "topology.conf"}
    if options.only_paths:
        keys |= {"workloads": [], "multicast": [], "pma": False}
    return parse_plan(keys)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"trials": 100, "seed": 0, "nodes": 16, "rails": 4, "leaves": 2, "spines": 4}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--only-paths", action="store_true", help="leave out the other checks, which take longer")
    parser.add_argument("--no-topology-conf", action="store_true", help="state nothing of the cabling")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the runs that were not exact here")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    shape = {name: getattr(options, name) for name in ("nodes", "rails", "leaves", "spines")}
    dice = random.Random(options.seed)
    points: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, up(LabSpec(Path(folder), profile="mlx5", tied=True, **shape)) as lab:
        run_provision(Target((str(lab.inventory),)))
        plan = plan_for(lab, options, Path(folder))
        for number in range(1, options.trials + 1):
            count = 2 if number % _TWO_AT_ONCE_EVERY == 0 else 1
            keep_as = options.keep and options.keep / f"trial-{number}.json.gz"
            points.update(trial(lab, plan, choose_faults(lab.topology, dice, count), keep_as))
    print(f"Of {options.trials} trials: {', '.join(f'{count} {outcome}' for outcome, count in points.items())}")
    is_mostly_exact = points["located exactly"] >= _EXACT_SHARE * options.trials
    sys.exit(not is_mostly_exact or points["passed"] + points["healthy host named"] > 0)


if __name__ == "__main__":
    main()
