"""Audits over real ssh, through the command, plain ansible-playbook and testinfra."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import testinfra
import yaml

from rdmacheck.audit import audit, load_snapshot
from rdmacheck.lab.api import EMULATOR
from rdmacheck.testing.audit import assert_healthy, take_snapshot
from tests.lab.node_code import run_code
from tests.lab.processes import mentioning
from tests.lab.support import ansible_playbook, rdmacheck, wait_until
from tests.lab.validation import node_set
from tests.unit.audit.support import audit_command, findings

REPOSITORY = Path(__file__).parents[2]
STATE = "/sys/class/infiniband/rxe0/ports/1/state"


@pytest.fixture(scope="module")
def mixed(make_module_lab):
    """A lab of its own, because an audit remembers what other tests did to the counters."""
    return make_module_lab(nodes=4, profiles={"node3": "rxe-next", "node4": "erdma"})


@pytest.fixture
def lab(mixed):
    yield mixed
    mixed.heal()


def verdicts(document):
    """The worst for each host."""
    return {
        result["host"]: result["verdict"] for result in reversed(document["results"]) if result["verdict"] != "skip"
    }


def overlay(tmp_path, **inventory):
    (tmp_path / "overlay.yml").write_text(yaml.safe_dump(inventory))
    return tmp_path / "overlay.yml"


@pytest.mark.ansible_version
def test_an_audit_reads_everything_and_leaves_no_trace(lab, tmp_path):
    changed = "find /tmp /run /var/opt /var/tmp /dev/shm ~ -xdev -maxdepth 2 -newer /tmp/mark"
    lab.run("node1", "touch /tmp/mark")
    status, document = audit_command("-i", lab.inventory, "--pause-counters", "--save", tmp_path / "s.json")
    assert (status, verdicts(document)) == (0, dict.fromkeys(lab.nodes, "pass"))
    assert {result["emulated"] for result in document["results"]} == {"rxe-7.3", "rxe-next", "erdma"}
    node = load_snapshot(tmp_path / "s.json").hosts["node1"]
    port = node.devices["rxe0"].ports["1"]
    assert set(port.counters) == {"counters", "hw_counters", "netlink", "netdev"}
    errors = {f"rx_{kind}_errors" for kind in ("crc", "fifo", "missed", "over")}
    assert set(port.interfaces["data0"].counters["interface"].values) == {"carrier_down_count", *errors}
    assert (port.interfaces["data0"].up, port.interfaces["data0"].failed_sources) == (True, {})
    assert (port.netdev, port.mtu, len(port.gids), bool(node.boot_id)) == ("data0", 9000, 3, True)
    assert lab.run("node1", "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts").stdout == "0\n"
    private = ("/tmp", "/run", "/var/opt", "/var/tmp", "/dev/shm")
    left = lab.run("node1", changed, check=False).stdout.split()
    assert [path for path in left if path.startswith(private) or ".ansible" in path] == []


def test_interface_statistics_are_the_kernels(lab):
    code = "from node.counters import ethtool; give(ethtool.read_statistics('data0')['peer_ifindex'])"
    assert run_code(lab, "node1", code) == [int(lab.run("node1", "cat /sys/class/net/data0/iflink").stdout)]


@pytest.mark.ansible_version
def test_dead_and_hung_hosts_are_named_and_the_rest_are_judged(lab, tmp_path):
    python = f"/tmp/hung-{os.getpid()}"
    lab.run("node2", rf"printf '#!/bin/sh\nexec sleep 100\n' > {python} && chmod +x {python}")
    lab.fault("host-down", "node1")
    hung = overlay(tmp_path, all={"hosts": {"node2": {"ansible_python_interpreter": python}}})
    status, document = audit_command("-i", lab.inventory, "-i", hung, "--timeout", "20")
    assert (status, verdicts(document)) == (
        3,
        {"node1": "unknown", "node2": "unknown", "node3": "pass", "node4": "pass"},
    )
    assert document["results"][1]["message"] == "node2: the host could not be read: no answer within 20 s"
    wait_until(lambda: not any(line.startswith("ssh") for line in mentioning(python).values()), "the stuck ssh to end")


def test_an_erdma_whose_reads_fail_is_unknown(lab):
    lab.run("node4", ["python3", EMULATOR, "inject", "bad-magic"])
    try:
        counter = "/sys/class/infiniband/erdma0/ports/1/hw_counters/tx_bytes_cnt"
        wait_until(lambda: lab.run("node4", ["cat", counter], check=False).returncode, "reads to fail")
        snapshot = take_snapshot([testinfra.get_host("ssh://node4", ssh_config=str(lab.ssh_config))])
    finally:
        lab.run("node4", ["python3", EMULATOR, "heal"])
    assert ("unknown", "unreadable") in findings(audit(snapshot))
    assert snapshot.hosts["node4"].devices["erdma0"].ports["1"].tx_bytes is None


@pytest.mark.ansible_version
def test_the_playbook_applies_group_vars_fails_and_can_be_judged_again(lab, tmp_path):
    policy = {"expect": {"ports": 2}, "waivers": [{"hosts": "node2", "reason": "ordered", "expires": "2999-01-01"}]}
    groups = overlay(tmp_path, dual={"hosts": {"node1": None, "node2": None}, "vars": {"rdmacheck_policy": policy}})
    files = f"rdmacheck_audit_snapshot={tmp_path}/s.json.gz rdmacheck_audit_results={tmp_path}/r.json"
    done = ansible_playbook(lab, "rdmacheck.fabric.audit", "-i", groups, "--forks", "1", "--check", "-e", files)
    assert done.returncode == 2, done.stdout + done.stderr
    assert "FAIL expect node1: 1 active port, and the policy expects 2" in " ".join(done.stdout.split())
    saved = json.loads((tmp_path / "r.json").read_text())
    assert [verdicts(saved)[node] for node in ("node1", "node2", "node3")] == ["fail", "warn", "pass"]
    assert audit_command(tmp_path / "s.json.gz") == (1, saved)


@pytest.mark.ansible_version
def test_the_playbook_fails_when_every_host_is_dead_unless_told_not_to(lab):
    lab.fault("host-down", "node1")
    for strict, status in (("true", 2), ("false", 0)):
        done = ansible_playbook(lab, "rdmacheck.fabric.audit", "-l", "node1", "-e", f"rdmacheck_audit_strict={strict}")
        assert (done.returncode, "UNKNOWN  host  node1" in done.stdout) == (status, True), done.stdout


def test_a_flap_that_healed_is_found_and_its_host_is_drained(lab, tmp_path):
    assert rdmacheck("snapshot", *node_set(lab), "-o", tmp_path / "old.json").returncode == 0
    for change, state in ((lambda: lab.fault("link-down", "node2"), "DOWN"), (lab.heal, "ACTIVE")):
        change()
        wait_until(lambda state=state: state in lab.run("node2", ["cat", STATE]).stdout, f"the port to be {state}")
    done = rdmacheck("audit", "-i", lab.inventory, "--baseline", tmp_path / "old.json", "--format", "drain")
    assert (done.returncode, done.stdout) == (1, "node2\n")
    node2 = testinfra.get_host("paramiko://node2", ssh_config=str(lab.ssh_config))
    with pytest.raises(AssertionError, match=r"FAIL errors node2 rxe0/1: link_downed .* grew by 1"):
        assert_healthy([node2], baseline=tmp_path / "old.json")


@pytest.mark.parametrize("backend", ["ssh", "paramiko", "ansible"])
def test_testinfra_assertions(lab, backend):
    options = {"ansible_inventory": str(lab.inventory)} if backend == "ansible" else {"ssh_config": str(lab.ssh_config)}
    hosts = testinfra.get_hosts([f"{backend}://node1", f"{backend}://node3"], **options)
    assert {result.host for result in assert_healthy(hosts, policy={"expect": {"mtu": 9000}})} == {"node1", "node3"}
    with pytest.raises(AssertionError, match=r"node1 rxe0/1: the MTU is 9000, and the policy expects 1500"):
        assert_healthy(hosts, policy={"expect": {"mtu": 1500}})


@pytest.mark.ansible_version
def test_without_the_python_package_the_module_works_and_the_judge_says_what_to_install(lab):
    hide = "import sys; sys.modules['rdmacheck'] = sys.modules['rdmacheck.actions.audit'] = None;"
    command = [sys.executable, "-c", hide + "from ansible.cli.playbook import main; main()", "rdmacheck.fabric.audit"]
    command += ["-i", lab.inventory, "-l", "node1", "-v"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)
    assert "sent_pkts" in done.stdout
    assert (done.returncode, "-m pip install" in done.stdout) == (2, True)


@pytest.mark.ansible_version
def test_the_example_fleets_policies_apply_to_their_groups(tmp_path):
    """Its hosts are never contacted: each is read here, from an empty folder."""
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    variables = json.dumps({**local, "rdmacheck_audit_sysfs_root": str(tmp_path)})
    _, document = audit_command("-i", REPOSITORY / "inventories/fleet", "-l", "gpu001*,store1*,efa1*", "-e", variables)
    assert [result["message"].split(": ")[:2] for result in document["results"] if result["verdict"] == "fail"] == [
        ["gpu001.example.org", "0 active ports on link_layer:InfiniBand, and the policy expects 8"],
        ["gpu001.example.org", "0 active ports on link_layer:Ethernet, and the policy expects 1"],
        ["store1.example.org", "0 active ports on driver:bnxt_re, and the policy expects 2"],
        ["efa1.example.org", "0 active ports on driver:efa, and the policy expects 4"],
    ]


@pytest.mark.ansible_version
def test_the_inventorys_policy_and_baseline_bind_the_command_and_testinfra_too(make_lab, tmp_path):
    lab = make_lab(nodes=1)
    baseline, policy = tmp_path / "good.json", tmp_path / "policy.yml"
    assert audit_command("-i", lab.inventory, "--save", baseline)[0] == 0
    policy.write_text("expect: {ports: 1}")
    inventory = yaml.safe_load(lab.inventory.read_text())
    inventory["all"].setdefault("vars", {}).update(
        rdmacheck_audit_baseline=str(baseline), rdmacheck_audit_policy=[str(policy)]
    )
    path = overlay(tmp_path, **inventory)
    lab.fault("link-down", "node1")
    status, document = audit_command("-i", path)
    assert status == 1
    assert {"link-down", "missing-ports"} <= {result["cause"] for result in document["results"]}
    with pytest.raises(AssertionError, match=r"(?s)(?=.*was active)(?=.*the policy expects 1)"):
        assert_healthy([testinfra.get_host("ansible://node1", ansible_inventory=str(path))])
