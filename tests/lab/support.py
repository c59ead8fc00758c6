"""Helpers for tests that use a lab, on any back end."""

import base64
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import yaml

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.emulator_install import ARGUMENT_SPEC
from rdmacheck import engine
from rdmacheck.engine.bundle import PYTHON_FLAGS, build_script, read_answer
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.lab.zipapp import build_emulator

#: ansible-playbook, collecting garbage less often, which saves a fifth of its time.
ANSIBLE_PLAYBOOK = [
    sys.executable,
    "-c",
    "import atexit, gc; gc.set_threshold(200_000); atexit.register(gc.freeze);"
    " from ansible.cli.playbook import main; main()",
]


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
    command = [*ANSIBLE_PLAYBOOK, "-i", lab.inventory, playbook, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, stdin=subprocess.DEVNULL, **options)


def play(lab, name, limit=None, **variables):
    """Run one of the collection's playbooks, and return the outcome whatever it is."""
    return engine.run_playbook(name, engine.Target((str(lab.inventory),), limit), variables)


def provision(lab, limit=None, **variables):
    outcome = play(lab, "provision", limit, **variables)
    assert not outcome.failed, outcome.failed
    assert not outcome.unreachable, outcome.unreachable
    return outcome


def install_emulators(lab):
    """Make the call on each node that the emulator role makes, and save the seconds that Ansible takes to get there."""
    inventory = yaml.safe_load(lab.inventory.read_text())["all"]
    defaults = {name: option.get("default") for name, option in ARGUMENT_SPEC.items()}
    zipapp = base64.b64encode(build_emulator()).decode()

    def install(node):
        variables = inventory["vars"] | inventory["hosts"][node]
        options = {name: variables.get(f"rdmacheck_{name}") for name in ("profile", "interface", "interfaces")}
        arguments = {**defaults, **options, "zipapp": zipapp}
        script = build_script("provision.emulator_install:converge", arguments, bytecode=True)
        done = lab.run(node, f"python3 {PYTHON_FLAGS} -", input=script)
        read_answer(done.stdout, done.stderr)

    with ThreadPoolExecutor() as pool:
        list(pool.map(install, lab.nodes))


def start_lab(directory, *, provisioned=True, **spec):
    """A lab that cannot outlive the test run. `spec` holds fields of LabSpec."""
    lab = up(LabSpec(directory, tied=True, **spec))
    try:
        if provisioned and lab.spec.backend == "namespace":
            install_emulators(lab)
        elif provisioned:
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
