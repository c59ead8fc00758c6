"""Helpers for tests that validate a lab."""

import contextlib
import json
import subprocess
import sys

import testinfra

from rdmacheck.engine import Target
from rdmacheck.engine.reach import open_fleet
from rdmacheck.plan import parse_plan
from rdmacheck.testing.cluster import Cluster
from rdmacheck.testing.outcome import Outcome
from rdmacheck.validation.direct import gather_from
from tests.lab.support import rdmacheck, wait_until

NOTHING = {"workloads": [], "multicast": [], "pma": False}
#: Keeps a pair busy until it is stopped.
ENDLESS = {"size": 1024, "count": 10**7}


def cluster(lab):
    """The lab over testinfra."""
    return Cluster(testinfra.get_hosts([f"ssh://{node}" for node in lab.nodes], ssh_config=str(lab.ssh_config)))


def run_plan(lab, plan=None, *, hosts=None):
    """The outcome of a validation by the cheapest way to the agents and checks: this process, and one ssh a host."""
    target = Target(nodes=tuple(hosts or lab.nodes), ssh_config=lab.ssh_config)
    with open_fleet(target, keep_open=True) as fleet:
        return Outcome(gather_from(fleet, parse_plan(plan or {})))


def node_set(lab):
    """The command's options for the whole lab with no Ansible, which costs seconds a run."""
    return ["-w", ",".join(lab.nodes), "--ssh-config", lab.ssh_config]


def findings(results):
    """(verdict, cause, host) of each result that is fail or unknown, from Results or from JSON."""
    rows = (result if isinstance(result, dict) else result.to_json() for result in results)
    return [(row["verdict"], row["cause"], row["host"]) for row in rows if row["verdict"] in ("fail", "unknown")]


def plan_file(directory, **plan):
    path = directory / "plan.json"
    path.write_text(json.dumps(plan))
    return path


def validate(lab, *arguments, command="validate"):
    """The exit status and the JSON document, through Ansible."""
    return _json_of(command, "-i", lab.inventory, *arguments)


def validate_nodes(lab, *arguments, command="validate"):
    """The same over a node set."""
    return _json_of(command, *node_set(lab), *arguments)


def _json_of(*arguments):
    done = rdmacheck(*arguments, "--format", "json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def has_agent(lab, node):
    return "@rdmacheck-agent" in lab.run(node, ["cat", "/proc/net/unix"]).stdout


def packets_sent(lab, node):
    return int(lab.run(node, "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts").stdout)


def counters(lab, name):
    """Of every device: node1's in order, then node2's, and so on."""
    read = f"cat /sys/class/infiniband/*/ports/1/hw_counters/{name}"
    return [int(value) for node in lab.nodes for value in lab.run(node, read).stdout.split()]


def wait_for_growth(lab, name, amount):
    goals = [value + amount for value in counters(lab, name)]
    assert len(goals) == len(lab.topology.ports)
    wait_until(lambda: all(map(int.__ge__, counters(lab, name), goals)), f"{name} to grow on every port")


@contextlib.contextmanager
def validating(lab, plan, sender, *arguments, packets=2000, **options):
    """A running `rdmacheck validate`, once `sender` is in the middle of its traffic."""
    before = packets_sent(lab, sender)
    command = [sys.executable, "-m", "rdmacheck", "validate", "-i", lab.inventory, "--plan", plan, "--format", "json"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # A run that is killed is saved in its working folder.
    with subprocess.Popen([*command, *arguments], text=True, **{"cwd": plan.parent, **pipes, **options}) as process:
        try:
            wait_until(lambda: packets_sent(lab, sender) > before + packets, "traffic", 120)
            yield process
        finally:
            process.kill()
