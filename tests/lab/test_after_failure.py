"""Retests and peers on a lab, over a node set. The manual's page does the same over an inventory."""

import json

from tests.lab.support import rdmacheck
from tests.lab.validation import findings, plan_file

SMALL = {"workloads": [{"size": 64, "count": 128}], "multicast": [], "pma": False, "ack_timeout": 16}


def validate(lab, nodes, *arguments):
    done = rdmacheck("validate", "-w", nodes, "--ssh-config", lab.ssh_config, "--format", "json", *arguments)
    assert done.stdout, done.stderr
    return findings(json.loads(done.stdout)["results"]), done.returncode


def test_a_lossy_host_fails_against_peers_and_in_a_soaked_retest_until_it_is_healed(lab, tmp_path):
    saved, lossy = tmp_path / "run.json", ([("fail", "loss", "node3")], 1)
    lab.fault("loss", "node3")
    assert (
        validate(lab, "node3", "--peers", "node[1-4]", "--plan", plan_file(tmp_path, **SMALL), "--save", saved) == lossy
    )
    assert len(json.loads(saved.read_text())["hosts"]) == 3
    assert validate(lab, "node[1-4]", "--retest", saved, "--duration", "0.1s") == lossy
    lab.heal()
    assert validate(lab, "node[1-4]", "--retest", saved) == ([], 0)
