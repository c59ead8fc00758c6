"""Helpers for labs with a simulated InfiniBand subnet."""

import json
import re
import sys
from pathlib import Path

from rdmacheck.catalogue.perfquery_names import sysfs_name
from rdmacheck.engine import Target
from rdmacheck.sweep.taking import take_sweep

COMMAND = [sys.executable, "-m", "rdmacheck"]


def sweep_of(lab, earlier=None, **options):
    return take_sweep(Target(nodes=("node1",), ssh_config=lab.ssh_config), options, earlier)


def beside_ibsim(lab, folder, command, relay=None, **variables):
    """Run a program of this machine in ibsim's network. With `relay`, a list of its options, through the relay."""
    preload = next(Path("/usr").glob("lib/*/umad2sim/libumad2sim.so"))
    origin = f"SIM_HOST=H-{lab.subnet.wiring.origin}"
    through = [sys.executable, Path(__file__).with_name("mad_relay.py"), *(relay or ()), "--preload", preload, "--"]
    start = [f"LD_PRELOAD={preload}"] if relay is None else through
    environment = ["env", f"--chdir={folder}", origin, *(f"{name}={value}" for name, value in variables.items())]
    enter = ["sh", "-c", 'exec nsenter "--net=/proc/$(pgrep -xo ibsim)/ns/net" "$@"', "sh"]
    return lab.run_in_fabric([*enter, *environment, *start, *command], check=False)


def seen_by_relay(done):
    return json.loads(done.stderr.splitlines()[-1])


def cables_of(sweep):
    return {frozenset(end.socket for end in cable.ends) for cable in sweep.cables}


def cables_by_ibnetdiscover(lab):
    cables, node = set(), None
    for line in lab.run("node1", "ibnetdiscover").stdout.splitlines():
        if found := re.match(r'(?:Switch|Ca)\s+\d+ ".-(\w+)"', line):
            node = found[1]
        elif found := re.match(r'\[(\d+)\].*?".-(\w+)"\[(\d+)\]', line):
            cables.add(frozenset({(node, int(found[1])), (found[2], int(found[3]))}))
    return cables


def errors_of(sweep):
    ends = (end for cable in sweep.cables for end in cable.ends)
    return {(int(end.guid or end.node, 16), end.port): end.errors for end in ends if end.errors}


def errors_by_ibqueryerrors(lab):
    output = lab.run("node1", "ibqueryerrors --skip-sl", check=False).stdout
    return {
        (int(guid, 16), int(port)): {
            sysfs_name(name): int(value) for name, value in re.findall(r"(\w+) == (\d+)", rest)
        }
        for guid, port, rest in re.findall(r"GUID (0x\w+) port (\d+): (.*)", output)
    }
