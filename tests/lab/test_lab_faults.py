import json
import subprocess

import pytest

from rdmacheck.errors import InputError
from rdmacheck.lab.emulator import drivers
from rdmacheck.lab.faults import FAULTS
from tests.lab.datagrams import GROUP4, GROUP6, assert_arrivals, assert_healthy, unicast
from tests.lab.support import rdmacheck
from tests.lab.validation import NOTHING, run_plan

GROUPS = [GROUP4, GROUP6]


@pytest.fixture(scope="module")
def unprovisioned(make_module_lab):
    return make_module_lab(3, provisioned=False)


@pytest.fixture
def bare(unprovisioned):
    """Port 4791 is free here. Every test also shows that healing restores the network."""
    yield unprovisioned
    unprovisioned.heal()
    assert_healthy(unprovisioned, "node1", "node2")


def interface(lab, node):
    return json.loads(lab.run(node, "ip -json address show data0").stdout)[0]


def addresses(lab, node):
    return sorted(entry["local"] for entry in interface(lab, node)["addr_info"])


def test_blocked_port_drops_roce_to_that_node_and_nothing_else(bare):
    bare.fault("blocked-port", "node2")
    assert_arrivals(bare, "node1", "node2", [], to=unicast(bare, "node2") + GROUPS)
    assert_arrivals(bare, "node1", "node2", range(10), port=4790)
    assert_arrivals(bare, "node2", "node1", range(10))
    assert_arrivals(bare, "node1", "node3", range(10), to=unicast(bare, "node3") + GROUPS)
    assert bare.run("node2", "nft list ruleset").stdout == ""


def test_loss_takes_exactly_one_unicast_packet_in_fifty(bare):
    bare.fault("loss", "node2")
    assert_arrivals(bare, "node1", "node2", range(60), to=GROUPS, count=60)
    assert_arrivals(bare, "node1", "node3", range(60), count=60)
    for address in unicast(bare, "node2"):
        assert_arrivals(bare, "node1", "node2", [n for n in range(100) if n not in (49, 99)], to=[address], count=100)


def test_repeating_a_fault_or_adding_another_does_not_disturb_the_count(bare):
    bare.fault("loss", "node2")
    assert_arrivals(bare, "node1", "node2", range(45), count=45)
    bare.fault("loss", "node2")
    bare.fault("multicast-drop", "node3")
    assert_arrivals(bare, "node3", "node2", [0, 1, 2, 3, 5, 6, 7, 8, 9])


@pytest.mark.parametrize(("fault", "copies"), [("multicast-drop", 0), ("multicast-duplicate", 2)])
def test_multicast_faults_touch_only_multicast_to_that_node(bare, fault, copies):
    bare.fault(fault, "node2")
    assert_arrivals(bare, "node1", "node2", sorted([*range(10)] * copies), to=GROUPS)
    assert_arrivals(bare, "node1", "node2", range(10))
    for other in "node1", "node2":
        assert_arrivals(bare, other, "node3", range(10), to=GROUPS)


def test_mtu_mismatch_passes_small_packets_only(bare):
    bare.fault("mtu-mismatch", "node2")
    assert interface(bare, "node2")["mtu"] == 1500
    assert_arrivals(bare, "node1", "node2", range(10), size=1400)
    assert_arrivals(bare, "node1", "node2", [], size=4096)


def test_link_down_is_real_and_healing_restores_the_addresses(bare):
    before = addresses(bare, "node2")
    bare.fault("link-down", "node2")
    assert "UP" not in interface(bare, "node2")["flags"]
    assert_arrivals(bare, "node1", "node2", [])
    bare.heal()
    assert addresses(bare, "node2") == before
    assert_healthy(bare, "node2", "node1")


def test_host_down_ends_open_connections_and_stops_both_networks(bare):
    command = [*bare.ssh_command("node2"), "echo open; sleep 300"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as session:
        assert session.stdout.readline() == b"open\n"
        bare.fault("host-down", "node2")
        assert session.wait(60) == 255
    assert bare.run("node2", "true", check=False, timeout=25).returncode == 255
    for address in "node2", bare.node("node2").data_address:
        connect = f"import socket; socket.create_connection(({address!r}, 22), 0.3)"
        assert "timed out" in bare.run("node1", ["python3", "-c", connect], check=False).stderr
    with pytest.raises(InputError, match="node2 is down; heal it first"):
        bare.fault("link-down", "node2")
    assert_healthy(bare, "node1", "node3")


def test_a_node_that_was_down_comes_back_with_its_device(lab):
    lab.fault("host-down", "node4")
    lab.heal()
    assert lab.run("node4", "cat /sys/class/infiniband/rxe0/ports/1/state").stdout == "4: ACTIVE\n"


def test_the_command_sets_shows_and_heals_faults(bare):
    where = ("--dir", bare.directory)
    assert rdmacheck("lab", "fault", "link-down", "--node", "node2", *where).returncode == 0
    bare.fault("host-down", "node2")
    status = json.loads(rdmacheck("lab", "status", "--format", "json", *where).stdout)
    assert status["faults"] == [{"name": "link-down", "node": "node2"}, {"name": "host-down", "node": "node2"}]
    assert [node["reachable"] for node in status["nodes"]] == [True, False, True]
    assert "link-down, host-down" in rdmacheck("lab", "status", *where).stdout
    assert "node2 has the fault host-down" in rdmacheck("lab", "ssh", *where, "node2").stderr
    assert rdmacheck("lab", "heal", *where).stdout == "Healed link-down on node2, host-down on node2.\n"
    assert bare.faults() == []


@pytest.mark.parametrize(
    ("fault", "node", "message"),
    [
        ("link-dwon", "node1", "did you mean link-down"),
        ("loss", "node9", "its nodes are node1 to node3"),
        ("counter-skew", "node1", "provision it first"),
    ],
)
def test_a_fault_that_cannot_be_set_is_refused(unprovisioned, fault, node, message):
    with pytest.raises(InputError, match=message):
        unprovisioned.fault(fault, node)
    assert unprovisioned.faults() == []


def test_an_erdma_fault_is_refused_by_an_rxe_device(lab):
    with pytest.raises(InputError, match="cannot inject bad-magic on node1"):
        lab.fault("bad-magic", "node1")
    assert lab.faults() == []


def test_an_emulator_fault_reaches_the_device_and_is_healed(lab):
    def verdict():
        return run_plan(lab, {**NOTHING, "workloads": [{}]}, hosts=["node1", "node2"]).verdict

    lab.fault("counter-skew", "node2")
    assert verdict() == "fail"
    lab.heal()
    assert verdict() in ("pass", "warn")


def test_the_lab_offers_all_the_emulators_faults():
    assert {name for name, fault in FAULTS.items() if fault.place == "emulator"} == set(drivers.FAULTS)
