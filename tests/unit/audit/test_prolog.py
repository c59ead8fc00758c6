"""An audit of this host as a Slurm prolog: what it loads, and the manual's script."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.unit.audit.support import card_files, write_tree

PAGE = (Path(__file__).parents[3] / "docs/prolog.md").read_text()
SCRIPT, SHOWN = re.findall(r"^```(?:bash|text)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
LIST_MODULES = (
    "import atexit, json, sys; before = set(sys.modules);"
    " atexit.register(lambda: print(json.dumps(list(set(sys.modules) - before)), file=sys.stderr));"
    " from rdmacheck.cli.main import main; main()"
)
#: Our node code is under ansible_collections, and imports nothing of Ansible's.
LIGHT = {"rdmacheck", "ansible_collections", "click", "msgspec", "typing_extensions"}
FOR_A_POLICY = {"yaml", "pydantic", "pydantic_core", "annotated_types", "typing_inspection"}
NOT_FOR_AN_AUDIT = ("engine.ansible", "engine.clustershell", "engine.testinfra", "scenarios", "validation", "lab")


@pytest.mark.parametrize(
    ("options", "needed"),
    [(["--format", "json", "--save", "now.json"], set()), (["--policy", "policy.yml"], {"rich", *FOR_A_POLICY})],
    ids=["json", "table-and-policy"],
)
def test_a_local_audit_loads_no_ansible_and_no_other_library_that_it_does_not_need(tmp_path, options, needed):
    write_tree(tmp_path, {**card_files(), "policy.yml": "expect: {ports: 1}"})
    command = [sys.executable, "-c", LIST_MODULES, "audit", "--sysfs-root", ".", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    modules = json.loads(done.stderr.splitlines()[-1])
    packages = {name.partition(".")[0] for name in modules if not name.startswith(("_", "cython"))}
    assert packages - sys.stdlib_module_names <= LIGHT | needed
    assert [name for name in modules if name.removeprefix("rdmacheck.").startswith(NOT_FOR_AN_AUDIT)] == []


class Node:
    """The script with its paths moved here, beside a command that reads our tree and a logger that writes a file."""

    def __init__(self, root):
        self.root, self.state, self.log = root, root / "state", root / "log"
        self.audit = f'{sys.executable} -m rdmacheck "$@" --sysfs-root {root}/sys'
        self.install("rdmacheck", f"exec {self.audit}")
        self.install("logger", f"cat >> {self.log}")
        self.script = SCRIPT.replace("/opt/rdmacheck", str(root)).replace("/var/lib/rdmacheck-prolog", str(self.state))

    def install(self, name, line):
        write_tree(self.root, {f"bin/{name}": f"#!/bin/sh\n{line}"})
        (self.root / "bin" / name).chmod(0o755)

    def set(self, **counters):
        write_tree(self.root / "sys", card_files(**counters))

    def start_job(self):
        return subprocess.run(["/bin/bash", "-c", self.script], env={}, timeout=120).returncode

    def kept_errors(self, name):
        (host,) = json.loads((self.state / name).read_text())["hosts"].values()
        return host["devices"]["mlx5_0"]["ports"]["1"]["counters"]["counters"]["values"]["symbol_error"]


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.set()
    return node


def test_a_flap_drains_the_node_until_its_readings_are_deleted(node):
    assert (node.start_job(), node.log.exists()) == (0, False)
    node.set(link_downed=1)
    assert node.start_job() == 1
    any_time = r"in \d+ s"
    logged = " ".join(node.log.read_text().split())
    assert re.sub(any_time, "", logged) == re.sub(any_time, "", " ".join(SHOWN.split()))
    assert node.start_job() == 1
    for path in node.state.glob("*.json"):
        path.unlink()
    assert node.start_job() == 0


def test_a_stuck_counter_drains_the_node_at_its_first_job(node):
    node.set(symbol_error=65535)
    assert (node.start_job(), (node.state / "baseline.json").exists()) == (1, False)


def test_the_baseline_moves_on_to_a_reading_that_is_an_hour_old(node):
    def job_an_hour_later(errors):
        os.utime(node.state / "next.json", (time.time() - 3700,) * 2)
        node.set(symbol_error=errors)
        assert node.start_job() == 0
        return node.kept_errors("baseline.json"), node.kept_errors("next.json")

    assert (node.start_job(), node.start_job()) == (0, 0)
    assert [job_an_hour_later(errors) for errors in (1, 2)] == [(0, 1), (1, 2)]
    node.set(symbol_error=3)
    assert (node.start_job(), node.kept_errors("baseline.json")) == (0, 1)


def test_first_jobs_that_start_together_take_turns(node):
    node.install("rdmacheck", f"mkdir running || exit 9; {node.audit}; status=$?; rmdir running; exit $status")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: node.start_job(), range(3))) == [0, 0, 0]
    assert (node.log.exists(), node.kept_errors("baseline.json")) == (False, 0)


@pytest.mark.parametrize(
    ("trouble", "logged"),
    [
        (lambda node: node.install("rdmacheck", f"{sys.executable} -c 'import rdmacheck.absent'"), "ModuleNotFound"),
        (lambda node: write_tree(node.state, {"baseline.json": '{"format": 1, "ho'}), "truncated"),
        (lambda node: node.set(symbol_error="garbage"), "UNKNOWN"),
    ],
    ids=["broken-install", "damaged-baseline", "unknown"],
)
def test_trouble_that_is_no_failed_audit_is_logged_and_drains_nothing(node, trouble, logged):
    trouble(node)
    assert (node.start_job(), logged in node.log.read_text()) == (0, True)
