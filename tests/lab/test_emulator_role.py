"""The emulator role through the provision and teardown playbooks. tests/kernel covers it as a systemd service."""

import json
import re

import pytest

from rdmacheck.lab.api import EMULATOR
from tests.lab.support import ansible_playbook, play, provision


def devices(lab, node):
    return lab.run(node, "ls /sys/class/infiniband").stdout.split()


def status(lab, node):
    return json.loads(lab.run(node, ["python3", EMULATOR, "status"]).stdout)


def changes(lab, playbook, *arguments, **options):
    """The number of changed tasks on each node, by plain ansible-playbook."""
    done = ansible_playbook(lab, f"rdmacheck.fabric.{playbook}", *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return [int(count) for count in re.findall(r"changed=(\d+)", done.stdout)]


@pytest.mark.ansible_version
def test_check_mode_provision_and_teardown(make_lab):
    lab = make_lab(1, provisioned=False)
    # Without pipelining the ordinary module runs in place of the one small script.
    by_module = ("-e", "ansible_pipelining=false")
    assert changes(lab, "provision", "--check") == changes(lab, "provision", "--check", *by_module) == [1]
    assert lab.run("node1", "ls /var/opt").stdout == ""
    assert changes(lab, "provision", *by_module) == [1]
    assert changes(lab, "teardown", "--check") == [1]
    assert devices(lab, "node1") == ["rxe0"]
    assert changes(lab, "teardown") == [1]
    assert devices(lab, "node1") == []
    assert lab.run("node1", "ls /var/opt; ss -Hlun").stdout == ""


def test_a_second_provision_changes_nothing_even_with_one_fork(lab):
    before = status(lab, "node3")["pid"]
    assert changes(lab, "provision", "--forks", "1", "--limit", "node3,node4") == [0, 0]
    assert status(lab, "node3")["pid"] == before


def test_each_host_gets_its_own_profile_and_only_a_change_restarts_it(make_lab):
    lab = make_lab(profiles={"node2": "erdma"}, provisioned=False)
    assert provision(lab).changed == {"node1", "node2"}
    assert [devices(lab, node) for node in lab.nodes] == [["rxe0"], ["erdma0"]]
    assert provision(lab, rdmacheck_erdma_counter_names="vendor", rdmacheck_erdma_rx_pps=100).changed == {"node2"}
    assert "hw_tx_bytes_cnt" in lab.run("node2", "ls /sys/class/infiniband/erdma0/ports/1/hw_counters").stdout.split()
    assert status(lab, "node2")["settings"]["rx_pps"] == 100


def test_provision_replaces_other_code_and_revives_a_killed_emulator(make_lab):
    lab = make_lab(3)
    before = {node: status(lab, node) for node in lab.nodes}
    lab.run("node1", f"echo >> {EMULATOR}")
    lab.run("node2", ["kill", "-KILL", before["node2"]["pid"]])
    lab.run("node3", f"echo damaged > {EMULATOR}")
    assert provision(lab).changed == set(lab.nodes)
    for node in lab.nodes:
        after = status(lab, node)
        assert after["pid"] != before[node]["pid"]
        assert after["sha256"] == before[node]["sha256"]


@pytest.mark.ansible_version
def test_the_default_routes_interface_is_used_and_refusals_change_nothing(make_lab, tmp_path):
    lab = make_lab(7, provisioned=False)
    lab.run("node1", "ip route add default dev mgmt0")
    holder = "import os, socket, time; s = socket.socket(type=2); s.bind(('', 4791)); os.fork() or time.sleep(600)"
    lab.run("node4", f'python3 -c "{holder}" >/dev/null 2>&1')
    lab.run("node5", "mkdir /sys/class/infiniband/rxe0")
    variables = {
        "node1": {"rdmacheck_interface": "", "rdmacheck_device": "soft1"},
        "node2": {"rdmacheck_interface": ""},
        "node3": {"rdmacheck_interface": "eth9"},
        "node6": {"rdmacheck_device": "a b; c"},
        "node7": {"rdmacheck_profile": "rxe-7.4"},
    }
    (lab.directory / "host_vars").mkdir()
    for node, values in variables.items():
        (lab.directory / "host_vars" / f"{node}.json").write_text(json.dumps(values))
    failed = play(lab, "provision").failed
    assert status(lab, "node1")["settings"]["netdev"] == "mgmt0"
    assert devices(lab, "node1") == ["soft1"]
    expected = {
        "node2": "no default route; name the interface in rdmacheck_interface",
        "node3": "there is no interface eth9; this host has data0, lo, mgmt0",
        "node4": ") already holds UDP port 4791; stop it first",
        "node5": "a real device is already called rxe0",
        "node6": "'a b; c' cannot name the device",
        "node7": "must be one of: rxe-7.3",
    }
    assert failed.keys() == expected.keys()
    for node, message in expected.items():
        assert message in failed[node]
        assert lab.run(node, "ls /var/opt").stdout == ""


@pytest.mark.ansible_version
def test_a_host_with_no_profile_is_left_alone_and_named(lab):
    done = ansible_playbook(lab, "rdmacheck.fabric.teardown", "-e", "rdmacheck_profile=", "--limit", "node1")
    assert done.returncode == 0
    assert "node1 has no rdmacheck_profile, so nothing on it was changed" in done.stdout
    assert devices(lab, "node1") == ["rxe0"]
