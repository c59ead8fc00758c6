"""The manual's recipes for Slurm, as the manual has them."""

import re
from pathlib import Path

import pytest

from rdmacheck.lab.slurm import PROLOG
from tests.fleets.support import PREFIX, put_script
from tests.lab.support import wait_until

DOCS = Path(__file__).parents[2] / "docs"
STATE = "/var/opt/prolog"


def recipe(page, holding):
    blocks = re.findall(r"^```(?:sh|bash)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    (found,) = (block for block in blocks if holding in block)
    return found


def drained(admin):
    lines = admin.ask("sinfo", "--noheader", "--Node", "--states=drain", "--format=%N %E").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def test_the_drain_recipe_drains_the_failed_hosts_and_no_other(lab, admin):
    script = recipe("audit.md", "scontrol").replace("-i hosts.yml", "-w 'node[1-5,9]' --via slurm")
    admin.ask("rdmacheck", "snapshot", "-w", "node[1-5]", "--via", "slurm", "-o", "last.json.gz")
    admin.ask("sh", "-c", script)
    assert drained(admin) == {}
    for node in "node2", "node3", "node5":
        lab.fault("link-down", node)
    admin.ask("sh", "-c", script)
    assert drained(admin) == dict.fromkeys(["node2", "node3", "node5"], "RDMA audit")


@pytest.fixture
def prolog(lab, node1_has_rdmacheck):
    """On node1, with its two folders moved to where a lab's node can write."""
    script = recipe("prolog.md", "prolog").replace("/opt/rdmacheck", PREFIX).replace("/var/lib/rdmacheck-prolog", STATE)
    put_script(lab, "node1", PROLOG, script)
    yield
    put_script(lab, "node1", PROLOG, "#!/bin/sh\n")


@pytest.mark.usefixtures("prolog")
def test_the_prolog_drains_a_node_that_went_bad_and_its_job_is_requeued(lab, user, admin):
    on_node1 = ("-w", "node1", "--chdir=/")
    assert user.ask("srun", *on_node1, "hostname") == "node1"
    assert "node1" in lab.run("node1", f"cat {STATE}/baseline.json").stdout

    lab.fault("link-down", "node1")
    job = user.ask("sbatch", *on_node1, "--parsable", "--output=/dev/null", "--wrap=touch /tmp/ran")
    try:
        assert wait_until(lambda: drained(admin), "node1 to be drained") == {"node1": "Prolog error"}
        state = ("squeue", "--noheader", f"--jobs={job}", "--format=%T %r")
        wait_until(lambda: user.ask(*state) == "PENDING launch failed requeued held", "the job to be requeued")
    finally:
        user.ask("scancel", job)
    assert "link-down" in lab.run("node1", f"cat {STATE}/report.txt; ! test -e /tmp/ran").stdout

    lab.heal()
    lab.run("node1", f"rm {STATE}/*.json")
    admin.ask("scontrol", "update", "nodename=node1", "state=resume")
    assert user.ask("srun", *on_node1, "hostname") == "node1"
