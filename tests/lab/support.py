"""Helpers for tests that use a lab, on any back end."""

import json
import subprocess
import sys
import time

from rdmacheck import engine
from rdmacheck.lab.api import LabSpec, up


def rdmacheck(*arguments, timeout=300, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-c", "from rdmacheck.cli.main import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, stdin=subprocess.DEVNULL, **options)


def assert_every_check_passed(done):
    """Of a `demo` or `validate` that was run with `--format json`."""
    assert done.stdout, done.stderr
    results = json.loads(done.stdout)["results"]
    assert done.returncode == 0, [result["message"] for result in results if result["verdict"] != "pass"]
    assert {result["check"] for result in results if result["verdict"] == "pass"} >= {"accounting", "multicast", "pma"}


def ansible_playbook(lab, playbook, *arguments, timeout=600, **options):
    """Run plain ansible-playbook on the lab's inventory."""
    command = [sys.executable, "-m", "ansible.cli.playbook", "-i", lab.inventory, playbook, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, stdin=subprocess.DEVNULL, **options)


def play(lab, name, limit=None, **variables):
    """Run one of the collection's playbooks, and return the outcome whatever it is."""
    return engine.run_playbook(name, engine.Target((str(lab.inventory),), limit), variables)


def provision(lab, limit=None, **variables):
    outcome = play(lab, "provision", limit, **variables)
    assert not outcome.failed, outcome.failed
    assert not outcome.unreachable, outcome.unreachable
    return outcome


def start_lab(directory, *, provisioned=True, **spec):
    """A lab that cannot outlive the test run. `spec` holds fields of LabSpec."""
    lab = up(LabSpec(directory, tied=True, **spec))
    try:
        if provisioned:
            provision(lab)
    except BaseException:
        lab.down()
        raise
    return lab


def wait_until(condition, what, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what}"
        time.sleep(0.05)
    return value
