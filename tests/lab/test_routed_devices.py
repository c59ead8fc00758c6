"""An emulated device on each rail of a routed lab: provisioning, RoCE through the routers, and background traffic."""

import json

import pytest

from rdmacheck.errors import InputError
from rdmacheck.lab.emulator.core.pacing import PACING_PORT
from tests.lab import processes
from tests.lab.flows import read_pcap
from tests.lab.support import play, provision, rdmacheck, wait_until
from tests.lab.validation import counters, node_set, run_plan, wait_for_growth

DEVICES = "/sys/class/infiniband"


@pytest.fixture(scope="module")
def routed_lab(make_module_lab):
    return make_module_lab(2, rails=2, leaves=2, spines=2)


@pytest.fixture
def routed(routed_lab):
    yield routed_lab
    routed_lab.heal()
    routed_lab.stop_background()


def interfaces(lab, node):
    """By device."""
    listed = lab.run(node, f"cd {DEVICES}; for d in $(ls); do echo $d $(cat $d/ports/1/gid_attrs/ndevs/0); done")
    return dict(line.split() for line in listed.stdout.splitlines())


def readable_counters(lab, node):
    """The devices whose statistics can be read."""
    read = "cat $d/ports/1/hw_counters/* >/dev/null"
    return lab.run(node, f"cd {DEVICES}; for d in *; do if {read}; then echo $d; fi; done").stdout.split()


def daemons(lab, node):
    return lab.run(node, ["pgrep", "-f", "[e]mulator.pyz"], check=False).stdout.split()


def traffic(lab, device, *workload):
    ends = ("--from", "node1", "--to", "node2", "-e", f"rdmacheck_devices={device}")
    return json.loads(rdmacheck("traffic", *node_set(lab), *ends, *workload, "--format", "json").stdout)


def test_each_rail_has_a_device_of_its_own_from_provision_to_teardown(make_lab):
    lab = make_lab(1, rails=3, profile="erdma", provisioned=False)
    provision(lab)
    assert interfaces(lab, "node1") == {"erdma0": "data0", "erdma1": "data1", "erdma2": "data2"}
    first, second, third = daemons(lab, "node1")
    lab.fault("bad-magic", "node1", rail=2)
    assert readable_counters(lab, "node1") == ["erdma0", "erdma1"]
    lab.heal()
    assert readable_counters(lab, "node1") == ["erdma0", "erdma1", "erdma2"]
    lab.run("node1", ["kill", "-KILL", second])
    assert provision(lab, rdmacheck_interfaces=["data0", "data1"]).changed == {"node1"}
    assert interfaces(lab, "node1") == {"erdma0": "data0", "erdma1": "data1"}
    assert {first, second, third} & set(daemons(lab, "node1")) == {first}
    assert play(lab, "teardown").changed == {"node1"}
    assert lab.run("node1", f"ls -A /var/opt {DEVICES} | grep -v :; ss -Hlun").stdout.split() == []


def test_interfaces_that_cannot_be_served_are_refused_before_any_change(make_lab):
    refusals = {
        "node1": ({"rdmacheck_interface": "data0"}, "rdmacheck_interface or rdmacheck_interfaces, not both"),
        "node2": ({"rdmacheck_device": "soft0"}, "rdmacheck_device names one device"),
        "node3": ({"rdmacheck_interfaces": ["data0", "data0"]}, "each named once"),
        "node4": ({"rdmacheck_interfaces": ["data0", "data5"]}, "there is no interface data5"),
        "node5": ({}, "as a systemd service the emulator serves one device"),
    }
    lab = make_lab(5, rails=2, provisioned=False)
    lab.run("node5", "mkdir -p /run/systemd/system")
    (lab.directory / "host_vars").mkdir()
    for node, (variables, _) in refusals.items():
        (lab.directory / "host_vars" / f"{node}.json").write_text(json.dumps(variables))
    failed = play(lab, "provision").failed
    for node, (_, message) in refusals.items():
        assert message in failed[node]
        assert lab.run(node, "ls /var/opt").stdout == ""
    with pytest.raises(InputError, match=r"needs a provisioned lab.*node1: data0 has no RDMA device"):
        lab.start_background()


def test_a_healthy_routed_lab_validates_on_every_rail(routed):
    results = run_plan(routed, {"multicast": []}).assert_passed().results
    assert {each.device for each in results if (each.check, each.verdict) == ("accounting", "pass")} == {"rxe0", "rxe1"}


def test_a_device_is_paced_through_the_routers_of_its_own_rail(routed, tmp_path):
    # Unacknowledged, and several times the receiver's buffer.
    workload = ("--transport", "uc", "--op", "write_imm", "--size", "32MiB", "--count", "1", "--ip", "6")
    routed.fault("blocked-port", switch="leaf1")
    with routed.capture(tmp_path / "other.pcap", "node1", rail=0, seconds=300) as other_rail:
        assert traffic(routed, "rxe1", *workload)["verdict"] == "pass"
    assert read_pcap(other_rail.path, "udp", "udp.dstport") == []


def test_pacing_gets_through_switches_that_block_roce(routed, tmp_path):
    for spine in "spine1", "spine2":
        routed.fault("blocked-port", switch=spine)
    before = counters(routed, "sent_pkts")
    with routed.capture(tmp_path / "port.pcap", "node2", seconds=300) as capture:
        routed.start_background(seconds=120)
        wait_until(lambda: all(map(int.__gt__, counters(routed, "sent_pkts"), before)), "every port to send")
        routed.stop_background()
    assert set(read_pcap(capture.path, "udp && ip.src == 10.77.1.1", "udp.dstport")) == {(str(PACING_PORT),)}


def test_a_missing_device_leaves_its_interface_and_comes_back_as_provisioned(routed):
    routed.fault("device-missing", "node2", rail=1)
    assert interfaces(routed, "node2") == {"rxe0": "data0"}
    assert routed.run("node2", "cat /sys/class/net/data1/operstate").stdout == "up\n"
    routed.fault("device-missing", "node2")
    assert interfaces(routed, "node2") == {}
    routed.heal()
    assert interfaces(routed, "node2") == {"rxe0": "data0", "rxe1": "data1"}
    assert not provision(routed).changed


def test_background_traffic_moves_every_port_within_its_rate_and_stops_cleanly(routed, tmp_path):
    where = ("--dir", routed.directory)
    errors = [counters(routed, name) for name in ("completer_retry_err", "retry_exceeded_err")]
    with routed.capture(tmp_path / "port.pcap", "node1", rail=1, seconds=300) as capture:
        assert rdmacheck("lab", "background", "start", "--rate", "100000", "--seconds", "120", *where).returncode == 0
        wait_for_growth(routed, "rcvd_bytes", 100_000)
        assert json.loads(rdmacheck("lab", "status", "--format", "json", *where).stdout)["background_rate"] == 100_000
        assert rdmacheck("lab", "background", "stop", *where).returncode == 0
    assert routed.background_rate() is None
    assert [routed.run(node, "pgrep -f '[b]ackground'", check=False).stdout for node in routed.nodes] == ["", ""]
    assert [counters(routed, name) for name in ("completer_retry_err", "retry_exceeded_err")] == errors
    first_packets = "ip.src == 10.77.3.1 && infiniband.reth"
    writes = read_pcap(capture.path, first_packets, "frame.time_relative", "infiniband.reth.dmalen")
    assert {size for _, size in writes} == {"20000"}
    # A busy machine can hold back the first, but cannot make more of them.
    assert len(writes) * 20_000 <= 100_000 * (float(writes[-1][0]) - float(writes[0][0])) + 2 * 20_000


def test_background_traffic_returns_after_a_fault_and_ends_with_the_lab(make_lab):
    lab = make_lab(2)
    lab.start_background(seconds=300)
    lab.fault("device-missing", "node2")
    lab.heal()
    wait_for_growth(lab, "rcvd_bytes", 100_000)
    networks = [lab.run(node, "readlink /proc/self/ns/net").stdout.strip() for node in lab.nodes]
    with processes.pinned(networks):
        lab.down()
        assert [processes.in_network(network) for network in networks] == [[], []]


def test_background_traffic_ends_at_its_time_limit(routed):
    routed.start_background(seconds=1)
    wait_until(lambda: routed.run("node1", "pgrep -f '[b]ackground'", check=False).returncode, "the traffic to end")
    wait_until(lambda: routed.background_rate() is None, "the lab to know")


@pytest.mark.parametrize(
    ("limits", "message"), [({"rate": 10**9}, "1,000 to 20,000,000 bytes a second"), ({"seconds": 0}, "lasts 1 to")]
)
def test_background_traffic_is_bounded(routed, limits, message):
    with pytest.raises(InputError, match=message):
        routed.start_background(**limits)
