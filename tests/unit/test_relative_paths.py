"""Where roles look for the files that they are given. The plays run on this machine, against a copied tree."""

import json
import subprocess
import sys

import pytest

from rdmacheck.errors import InputError
from rdmacheck.plan import load_plan, parse_plan
from rdmacheck.support.search import find_input
from tests.lab.support import rdmacheck
from tests.unit.audit.support import card_files, write_tree

TOPOLOGY = "SwitchName=leaf1 Nodes=gpu[1-2]"
PLAY = """
- hosts: all
  gather_facts: false
  tasks:
    - import_role: {name: rdmacheck.fabric.audit}
      vars:
        rdmacheck_audit_baseline: last.json
        rdmacheck_audit_snapshot: last.json
        rdmacheck_audit_policy: [rules/ports.yml, rate.yml, firmware.yml, mtu.yml]
        rdmacheck_audit_results: results.json
        rdmacheck_audit_strict: false
    - import_role: {name: rdmacheck.fabric.validate}
      vars:
        rdmacheck_plan: plans/q.yml
        rdmacheck_validate_folder: from-file
        rdmacheck_validate_dry_run: true
        rdmacheck_validate_judge: false
    - rdmacheck.fabric.rdma_validation: {step: begin, plan: {paths: {topology_conf: topology.conf}}, folder: inline}
    - rdmacheck.fabric.rdma_nightly: {step: begin, dir: nights, policy: rules/ports.yml}
"""


def limit(counter):
    return f"limits: {{{counter}: {{max: 0}}}}"


@pytest.fixture
def site(tmp_path):
    """A playbook, an inventory and a current folder, each in a place of its own."""
    tree = write_tree(tmp_path / "sys", card_files())
    gpu1 = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "rdmacheck_audit_sysfs_root": str(tree),
        "rdmacheck_audit_policy": ["firmware.yml"],
    }
    files = {
        "inventory/hosts.yml": json.dumps({"all": {"hosts": {"gpu1": gpu1}}}),
        "inventory/firmware.yml": limit("port_xmit_data"),
        "play/site.yml": PLAY,
        "play/rules/ports.yml": limit("port_rcv_data"),
        "play/files/rate.yml": limit("port_xmit_packets"),
        "play/mtu.yml": "this one is hidden by the current folder's",
        "play/plans/q.yml": "paths: {topology_conf: beside.conf}",
        "play/plans/beside.conf": TOPOLOGY,
        "play/topology.conf": TOPOLOGY,
        "here/mtu.yml": limit("port_rcv_packets"),
    }
    return write_tree(tmp_path, files)


def over_their_limits(text):
    return {each["details"]["counter"] for each in json.loads(text)["results"] if each["cause"] == "over-limit"}


@pytest.mark.ansible_version
def test_a_play_finds_its_files_here_beside_the_playbook_and_beside_the_inventory(site):
    baseline = site / "play/last.json"
    rdmacheck("snapshot", "--sysfs-root", site / "sys", "-o", baseline)
    command = [sys.executable, "-m", "ansible.cli.playbook", "-i", "../inventory/hosts.yml", "../play/site.yml"]
    done = subprocess.run(
        command, cwd=site / "here", capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    limited = over_their_limits((site / "here/results.json").read_text())
    assert limited == {"port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets"}
    assert (list(json.loads(baseline.read_text())["hosts"]), (site / "here/last.json").exists()) == (["gpu1"], False)
    for folder, topology in (("from-file", "play/plans/beside.conf"), ("inline", "play/topology.conf")):
        assert str(site / topology) in (site / "here" / folder / "run.json").read_text()
    (copy,) = site.glob("here/nights/runs/*/policy/*")
    assert "port_rcv_data" in copy.read_text()


def test_the_command_finds_a_policy_beside_the_inventory_that_names_it(site):
    done = rdmacheck("audit", "-i", "../inventory/hosts.yml", "--format", "json", cwd=site / "here")
    assert over_their_limits(done.stdout) == {"port_xmit_data"}


def test_a_topology_in_the_current_folder_goes_before_one_beside_the_plan(site, monkeypatch):
    monkeypatch.chdir(write_tree(site / "here", {"beside.conf": TOPOLOGY}))
    assert load_plan(site / "play/plans/q.yml").paths.topology_conf == site / "here/beside.conf"


def test_a_missing_file_is_refused_with_the_places_that_were_tried(site, monkeypatch):
    monkeypatch.chdir(site / "here")
    tried = f"No such file or directory. It was looked for in {site}/here, {site}/play"
    with pytest.raises(InputError, match=tried):
        find_input("plans/absent.yml", [site / "play"])
    with pytest.raises(InputError, match=f"topology_conf: absent.conf: .*{tried}"):
        parse_plan({"paths": {"topology_conf": "absent.conf"}}, "plan", [site / "play"])
