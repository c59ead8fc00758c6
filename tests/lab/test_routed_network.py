"""Rails, leaves and spines, and their faults, tried with plain UDP. No node has a device, so port 4791 is free."""

import json
from collections import Counter
from pathlib import Path

import pytest

from rdmacheck.errors import InputError
from rdmacheck.lab import routing
from tests.lab import processes
from tests.lab.datagrams import GROUP4, GROUP6, assert_arrivals, assert_healthy
from tests.lab.flows import SOURCE_PORTS, Flows, read_pcap
from tests.lab.support import rdmacheck

SHAPE = {"nodes": 4, "rails": 2, "leaves": 2, "spines": 3}
EVERY_FLOW = set(SOURCE_PORTS)
both_versions = pytest.mark.parametrize("version", [4, 6])


@pytest.fixture(scope="module")
def routed_lab(make_module_lab):
    return make_module_lab(**SHAPE, provisioned=False)


@pytest.fixture
def routed(routed_lab):
    yield routed_lab
    routed_lab.heal()


def avoiding(spine, flows):
    """The source ports whose path does not cross the spine. Some do."""
    ports = {port for port, crossed in flows.spines().items() if crossed != spine}
    assert set() < ports < EVERY_FLOW
    return ports


@both_versions
def test_source_ports_spread_over_every_spine_and_keep_their_paths(routed, version):
    flows, ports = Flows(routed, "node1", "node3", version), range(50000, 50300)
    spines = flows.spines(ports)
    assert min(Counter(spines.values())[f"spine{number}"] for number in (1, 2, 3)) > 50
    assert flows.spines(ports) == spines


@pytest.mark.parametrize(
    ("version", "pattern"),
    [(4, "10.77.3.254 10.10{0}.3.1 10.10{0}.4.2"), (6, "fd77:3::254 fd78:{0}:3::1 fd78:{0}:4::2")],
)
def test_a_trace_names_the_inbound_link_of_each_router(routed, version, pattern):
    paths = Flows(routed, "node2", "node4", version, rails=(1, 1)).trace().values()
    assert {" ".join(path) for path in paths} == {pattern.format(spine) for spine in (1, 2, 3)}


@pytest.mark.skipif(not Path("/proc/sys", routing.HASH_SEED).exists(), reason="this kernel cannot seed its hash")
def test_another_lab_of_the_same_shape_has_the_same_paths(routed, make_lab):
    other = make_lab(**SHAPE, provisioned=False)
    for version in 4, 6:
        assert Flows(other, "node1", "node3", version).trace() == Flows(routed, "node1", "node3", version).trace()


@both_versions
def test_a_port_reaches_another_rail_through_its_own_leaf(routed, version):
    flows = Flows(routed, "node1", "node2", version, rails=(1, 0))
    assert {hops[0] for hops in flows.trace().values()} <= {"10.77.3.254", "fd77:3::254"}
    assert flows.arriving(ports=[50000], size=8900) == {50000}


def test_multicast_stays_on_its_leaf(routed):
    assert_healthy(routed, "node1", "node2")
    assert_arrivals(routed, "node1", "node3", [], to=[GROUP4, GROUP6])
    assert_arrivals(routed, "node1", "node3", range(10))


def test_rails_alone_are_separate_bridges(make_lab):
    lab = make_lab(2, rails=8, provisioned=False)
    lab.fault("blocked-port", "node2", rail=6)
    assert Flows(lab, "node1", "node2", 4, rails=(7, 7)).arriving() == EVERY_FLOW
    assert Flows(lab, "node1", "node2", 6, rails=(6, 6)).arriving() == set()
    assert_healthy(lab, "node1", "node2")
    assert "via" not in lab.run("node1", "ip route show table all").stdout


@both_versions
@pytest.mark.parametrize("where", [{"link": "leaf2,spine2"}, {"switch": "spine2"}], ids=str)
def test_a_blocked_link_or_spine_stops_the_roce_flows_traced_through_it(routed, version, where):
    there, back = Flows(routed, "node1", "node3", version), Flows(routed, "node3", "node1", version)
    spared = [avoiding("spine2", flows) for flows in (there, back)]
    routed.fault("blocked-port", **where)
    assert [there.arriving(), back.arriving()] == spared
    assert there.arriving(to_port=4790) == EVERY_FLOW
    other_rail = Flows(routed, "node1", "node3", version, rails=(1, 1))
    assert (other_rail.arriving() == EVERY_FLOW) == ("link" in where)
    routed.heal()
    assert there.arriving() == EVERY_FLOW


@pytest.mark.parametrize(("version", "where"), [(4, {"link": ("spine1", "leaf1")}), (6, {"switch": "spine1"})], ids=str)
def test_a_lossy_link_or_spine_takes_one_in_fifty_of_its_own_flows(routed, version, where):
    flows = Flows(routed, "node1", "node3", version)
    spared = avoiding("spine1", flows)
    sound, lossy = min(spared), min(EVERY_FLOW - spared)
    routed.fault("loss", **where)
    assert flows.send([sound, lossy], count=100) == {sound: 100, lossy: 98}
    routed.heal()
    assert flows.send([lossy], count=100) == {lossy: 100}


def test_a_fault_in_a_leaf_also_hits_traffic_that_stays_on_it(routed):
    routed.fault("loss", switch="leaf1")
    assert Flows(routed, "node1", "node2", 4).send([50000], count=50) == {50000: 49}
    assert Flows(routed, "node1", "node3", 4).send([50000], count=50) == {50000: 49}
    assert Flows(routed, "node3", "node4", 4).send([50000], count=50) == {50000: 50}


@pytest.mark.parametrize(
    ("version", "headers", "where"), [(4, 28, {"link": "leaf1,spine3"}), (6, 48, {"switch": "spine3"})], ids=str
)
def test_a_small_mtu_between_switches_drops_only_long_packets(routed, version, headers, where):
    flows = Flows(routed, "node1", "node3", version)
    spared = avoiding("spine3", flows)
    routed.fault("mtu-mismatch", **where)
    assert flows.arriving(size=1500 - headers) == EVERY_FLOW
    assert flows.arriving(size=1501 - headers) == spared
    routed.heal()
    assert flows.arriving(size=4096) == EVERY_FLOW


def test_routes_avoid_what_is_down_and_return_to_the_same_paths(routed):
    directions = [Flows(routed, "node1", "node3", 4), Flows(routed, "node3", "node1", 6)]
    before = [flows.trace() for flows in directions]
    for where, left in ({"link": "leaf1,spine1"}, {"spine2", "spine3"}), ({"switch": "spine3"}, {"spine2"}):
        routed.fault("link-down", **where)
        for flows in directions:
            assert set(flows.spines().values()) == left
            assert flows.arriving() == EVERY_FLOW
    assert set(Flows(routed, "node1", "node3", 4, rails=(1, 1)).spines().values()) == {"spine1", "spine2"}
    routed.fault("link-down", link="leaf2,spine2")
    assert [flows.arriving() for flows in directions] == [set(), set()]
    routed.heal()
    assert [flows.trace() for flows in directions] == before


def test_a_leaf_that_is_down_takes_the_carrier_from_its_nodes(routed):
    def carriers(node):
        return routed.run(node, "cat /sys/class/net/data[01]/carrier").stdout.split()

    routed.fault("link-down", switch="leaf3")
    assert [carriers("node2"), carriers("node3")] == [["1", "0"], ["1", "1"]]
    assert Flows(routed, "node3", "node2", 4, rails=(1, 1)).arriving() == set()
    routed.heal()
    for version in 4, 6:
        assert Flows(routed, "node2", "node3", version, rails=(1, 1)).arriving() == EVERY_FLOW


@pytest.mark.parametrize("fault", ["blocked-port", "mtu-mismatch", "link-down"])
def test_a_fault_on_one_port_spares_the_other_rail_and_heals(routed, fault):
    routed.fault(fault, "node3", rail=1)
    assert Flows(routed, "node1", "node3", 4, rails=(1, 1)).arriving(size=2000) == set()
    assert Flows(routed, "node1", "node3", 4).arriving(size=2000) == EVERY_FLOW
    routed.heal()
    for version in 4, 6:
        assert Flows(routed, "node3", "node1", version, rails=(1, 0)).arriving(size=2000) == EVERY_FLOW


def test_host_down_cuts_every_rail(routed):
    routed.fault("host-down", "node3")
    for port in routed.node("node3").ports:
        connect = f"import socket; socket.create_connection(({port.end.address!r}, 22), 0.3)"
        assert "timed out" in routed.run("node1", ["python3", "-c", connect], check=False).stderr


def test_a_node_can_look_up_a_router_and_is_told_nothing_of_cabling_or_faults(routed):
    routed.fault("loss", link="leaf1,spine1")
    look = "ip -details address; nft list ruleset; cat /proc/self/mountinfo; ls -AR /run /tmp /var/opt"
    seen = routed.inventory.read_text() + routed.run("node1", look).stdout
    assert "data1" in seen
    assert [word for word in ("leaf", "spine", "loss", "faults.json") if word in seen] == []
    assert routed.run("node1", "getent hosts 10.77.1.254").stdout.split() == ["10.77.1.254", "leaf1"]


def test_the_command_sets_shows_and_heals_faults_anywhere(routed):
    where = ("--dir", routed.directory)
    for fault in "loss --node node2 --rail 1", "blocked-port --switch spine2", "loss --link spine1,leaf4":
        assert rdmacheck("lab", "fault", *fault.split(), *where).returncode == 0
    status = json.loads(rdmacheck("lab", "status", "--format", "json", *where).stdout)
    assert status["faults"] == [
        {"name": "loss", "node": "node2", "rail": 1},
        {"name": "blocked-port", "node": None, "switch": "spine2"},
        {"name": "loss", "node": None, "link": ["leaf4", "spine1"]},
    ]
    assert [port["leaf"] for port in status["nodes"][2]["ports"]] == ["leaf2", "leaf4"]
    assert (len(status["switches"]), len(status["links"])) == (7, 12)
    rows = [" ".join(line.split()) for line in rdmacheck("lab", "status", *where).stdout.splitlines()]
    assert {
        "data1 10.77.3.2 fd77:3::2 loss",
        "leaf4 1 10.77.4.254 fd77:4::254 node3 to node4 -",
        "spine2 - - - blocked-port",
        "leaf4,spine1 10.101.4.2 fd78:1:4::2 10.101.4.1 fd78:1:4::1 loss",
    } <= set(rows)
    healed = rdmacheck("lab", "heal", *where).stdout
    assert healed == "Healed loss on node2/data1, blocked-port on spine2, loss on leaf4,spine1.\n"


@pytest.mark.parametrize(
    ("fault", "where", "message"),
    [
        ("host-down", {"node": "node1", "rail": 1}, "host-down takes the whole node"),
        ("device-missing", {"node": "node1", "rail": 1}, "node1/data1: it has no emulator; provision it first"),
        ("counter-skew", {"switch": "leaf1"}, "counter-skew is a fault of a node"),
    ],
)
def test_a_fault_that_cannot_be_set_is_refused(routed, fault, where, message):
    with pytest.raises(InputError, match=message):
        routed.fault(fault, **where)
    assert routed.faults() == []


def test_a_capture_of_a_link_holds_the_flows_traced_through_it(routed, tmp_path):
    flows = Flows(routed, "node1", "node3", 6)
    crossing = EVERY_FLOW - avoiding("spine2", flows)
    with routed.capture(tmp_path / "link.pcap", link="leaf1,spine2", seconds=120) as capture:
        flows.send(size=4096)
    seen = read_pcap(capture.path, "udp", "udp.srcport", "frame.len")
    assert seen == [(str(port), "4158") for port in sorted(crossing)]


def test_a_capture_of_a_port_ends_at_either_limit(routed, tmp_path):
    with routed.capture(tmp_path / "port.pcap", "node3", rail=1, count=20, seconds=120) as capture:
        Flows(routed, "node1", "node3", 4).send()
        Flows(routed, "node1", "node3", 4, rails=(1, 1)).send()
        assert capture.wait() == 20
    assert set(read_pcap(capture.path, "udp", "ip.dst")) == {("10.77.4.3",)}
    quiet = tmp_path / "new folder/quiet.pcap"
    done = rdmacheck("lab", "capture", "--dir", routed.directory, "--node", "node4", "--seconds", "0.1", "-o", quiet)
    assert done.returncode == 0, done.stderr
    assert read_pcap(quiet, "udp", "ip.dst") == []


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pcap", {}, "exactly one of --node and --link"),
        ("a.pcap", {"node": "node1", "count": 0}, "at least one frame"),
        ("a.pcap", {"node": "node1", "seconds": float("nan")}, "at most 86,400 seconds"),
        (".", {"node": "node1"}, "goes to an ordinary file"),
    ],
)
def test_a_capture_that_cannot_be_made_is_refused(routed, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        routed.capture(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_down_leaves_no_switch_and_no_capture(make_lab, tmp_path):
    lab = make_lab(2, leaves=2, spines=1, provisioned=False)
    runtime = processes.runtime_of(lab.directory)
    capture = lab.capture(tmp_path / "link.pcap", link="leaf1,spine1", seconds=600)
    listed = lab.run_in_fabric(["sh", "-c", "readlink /proc/[0-9]*/ns/net"], check=False)
    networks = set(listed.stdout.split())
    assert len(networks) == len(["fabric", "node1", "node2", "leaf1", "leaf2", "spine1"])
    with processes.pinned(networks):
        lab.down()
        assert [pid for network in networks for pid in processes.in_network(network)] == []
    assert not runtime.exists()
    assert capture.path.read_bytes()[:4] in (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4")
