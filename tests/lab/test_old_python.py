"""Nodes need only Python 3.8. `make test-versions` names such an interpreter."""

import os

import pytest

from tests.lab.support import rdmacheck
from tests.lab.validation import findings, validate

PYTHON = os.environ.get("RDMACHECK_NODE_PYTHON")


@pytest.mark.skipif(PYTHON is None, reason="RDMACHECK_NODE_PYTHON names no interpreter")
def test_provision_validate_and_audit_run_on_it(make_lab):
    lab = make_lab(nodes=2, provisioned=False)
    interpreter = ["-e", f"ansible_python_interpreter={PYTHON}"]
    assert lab.run("node1", [PYTHON, "--version"]).stdout.startswith("Python 3.8.")
    provisioned = rdmacheck("provision", "-i", lab.inventory, *interpreter)
    assert provisioned.returncode == 0, provisioned.stdout + provisioned.stderr
    assert PYTHON in lab.run("node1", "cat /proc/[0-9]*/cmdline").stdout
    for command in ("validate", "audit"):
        status, document = validate(lab, *interpreter, command=command)
        assert (status, findings(document["results"])) == (0, [])
