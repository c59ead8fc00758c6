"""The collection's documentation and examples, read by Ansible's own tools. No host is contacted."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from rdmacheck.plan import load_plan

ROOT = Path(__file__).parents[2]
ROLES = sorted(path.name for path in (ROOT / "roles").iterdir())


def ansible(*command):
    """Ansible's own warnings fail the test; those of Python about its libraries do not."""
    options = {"env": os.environ | {"PYTHONWARNINGS": "ignore"}, "stdin": subprocess.DEVNULL, "timeout": 120}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    # ansible-core 2.22 warns about an internal collection of its own.
    assert (done.returncode, [line for line in done.stderr.splitlines() if "_protomatter" not in line]) == (0, [])
    return done.stdout


@pytest.mark.ansible_version
def test_ansible_doc_documents_every_module():
    names = [f"rdmacheck.fabric.{path.stem}" for path in (ROOT / "plugins/modules").glob("*.py")]
    documents = json.loads(ansible("ansible-doc", "--json", *names))
    assert {name for name, found in documents.items() if found["doc"]["options"] and found["examples"]} == set(names)


@pytest.mark.ansible_version
def test_ansible_doc_documents_every_variable_of_every_role():
    documents = json.loads(ansible("ansible-doc", "--json", "-t", "role", *(f"rdmacheck.fabric.{r}" for r in ROLES)))
    for role in ROLES:
        defaults = yaml.safe_load((ROOT / f"roles/{role}/defaults/main.yml").read_text())
        assert set(defaults) <= set(documents[f"rdmacheck.fabric.{role}"]["entry_points"]["main"]["options"])


@pytest.mark.parametrize("example", sorted((ROOT / "inventories").iterdir()), ids=lambda path: path.name)
@pytest.mark.ansible_version
def test_an_example_inventory_parses(example):
    (hosts,) = example.glob("hosts.*")
    assert json.loads(ansible("ansible-inventory", "-i", hosts, "--list"))["_meta"]["hostvars"]


@pytest.mark.parametrize("path", sorted((ROOT / "examples/plans").iterdir()), ids=lambda path: path.name)
def test_an_example_plan_is_valid_and_asks_for_something(path):
    plan = load_plan(path)
    assert plan.workloads or plan.multicast
