"""A lab with one node of each card's profile, as the audit and the nodes' own code see it."""

import errno
import json

import pytest

from tests.lab.node_code import run_code
from tests.lab.validation import node_set
from tests.unit.audit.support import audit_command

CARDS = {"node1": "mlx5", "node2": "bnxt_re", "node3": "irdma"}
OPEN = """
from node.counters import sysfs
from node.verbs.devices import open_device
from node.verbs.interface import *
(name,) = sysfs.list_devices()
device = open_device(name)
gid = sysfs.choose_gid(sysfs.read_device(name)["ports"]["1"], 4)
address, memory = Address(gid["gid"], gid["index"]), device.register(64)
def refusal(call, *arguments):
    try:
        call(*arguments)
    except VerbsError as error:
        return error.errno
"""


@pytest.fixture(scope="module")
def cards(make_module_lab):
    return make_module_lab(nodes=3, profiles=CARDS)


def test_the_audit_recognises_each_card_knows_every_counter_and_passes(cards, tmp_path):
    status, document = audit_command(*node_set(cards), "--save", tmp_path / "snapshot.json")
    # An unknown driver or counter would be a warning.
    assert (status, document["verdict"]) == (0, "pass"), document["results"]
    assert {result["host"]: result["emulated"] for result in document["results"]} == CARDS
    hosts = json.loads((tmp_path / "snapshot.json").read_text())["hosts"]
    devices = {name: device for host in hosts.values() for name, device in host["devices"].items()}
    assert {name: device["catalogue"] for name, device in devices.items()} == {
        "mlx5_0": "mlx5",
        "bnxt_re0": "bnxt_re",
        "irdma0": "irdma",
    }


@pytest.mark.parametrize(
    ("node", "identity", "rate", "gid_types", "folders"),
    [
        ("node1", ["mlx5_core", "28.47.1026", "MT_0000000838"], 400, ["v1", "v2"] * 3, ["counters", "hw_counters"]),
        ("node2", ["bnxt_en", "214.0.194.0", None], 25, ["v1", "v2"] * 3, ["hw_counters"]),
        ("node3", ["ice", "1.72", None], 25, ["v2"] * 3, ["hw_counters"]),
    ],
)
def test_sysfs_reads_as_a_real_cards_does(cards, node, identity, rate, gid_types, folders):
    device, netdevs = run_code(cards, node, OPEN + "give(sysfs.read_device(name)); give(sysfs.list_netdevs(name))")
    port = device["ports"]["1"]
    assert [device[key] for key in ("driver", "firmware", "board_id")] == identity
    assert (device["pci"], device["parent"], netdevs) == ("0000:18:00.0", None, ["data0"])
    assert (port["rate"], port["lifespan"], list(port["counters"])) == (rate, 10, folders)
    assert [gid["type"][-2:] for gid in port["gids"]] == gid_types


@pytest.mark.parametrize(
    ("node", "info", "uc", "atomic"),
    [
        ("node1", [True, 8192], None, None),
        ("node2", [False, 0], errno.EINVAL, errno.EINVAL),
        ("node3", [False, 8192], errno.EOPNOTSUPP, errno.EINVAL),
    ],
)
def test_verbs_tell_what_a_card_lacks(cards, node, info, uc, atomic):
    code = """
queue_pair = device.create_queue_pair("rc", 1)
give(device.query_device())
give(refusal(device.create_queue_pair, "uc", 1))
give(refusal(device.create_queue_pair, "rc", 1, 0, 1))
give(refusal(queue_pair.connect, Connection(address._replace(service_level=16), queue_pair.number, 1024)))
queue_pair.connect(Connection(address._replace(service_level=3), queue_pair.number, 1024))
give(refusal(queue_pair.post_send, [SendRequest(0, "fetch_add", memory, 0, 8, memory.address + 8, memory.rkey)]))
give(device.query_port().active)
"""
    assert run_code(cards, node, OPEN + code) == [info, uc, errno.EINVAL, errno.EINVAL, atomic, True]


def test_flow_labels_reach_the_wire(cards):
    code = f"""
import socket
peer = address._replace(gid="::ffff:{cards.node("node3").data_address}")
tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
tap.settimeout(30)
def source_port():
    while True:
        packet = tap.recv(100)
        if packet[0] == 0x45 and packet[9] == 17 and packet[22:24] == (4791).to_bytes(2, "big"):
            return int.from_bytes(packet[20:22], "big")
tap.bind(("data0", 3))
connected, datagram = device.create_queue_pair("uc", 1), device.create_queue_pair("ud", 1)
connected.connect(Connection(peer._replace(flow_label=5), 999, 1024))
connected.post_send([SendRequest(0, "send", memory, 0, 8)])
give(source_port())
datagram.activate()
datagram.post_send([SendRequest(0, "send", memory, 0, 8, destination=Destination(peer._replace(flow_label=6), 999, 0))])
give(source_port())
"""
    assert run_code(cards, "node1", OPEN + code) == [49157, 49158]


def test_bnxt_re_publishes_late_counters_unasked(cards):
    code = """
def sent():
    return sysfs.read_port_counters(name, 1)["hw_counters"]["values"]["tx_pkts"]
queue_pair, before, deadline = device.create_queue_pair("ud", 1), sent(), time.monotonic() + 30
queue_pair.activate()
queue_pair.post_send([SendRequest(0, "send", memory, 0, 8, destination=Destination(address, 999, 0))])
while sent() == before and time.monotonic() < deadline:
    time.sleep(0.05)
give(sent() - before)
"""
    assert run_code(cards, "node2", OPEN + code) == [1]


def test_an_audit_names_crc_errors_and_a_narrow_pcie_link_on_mlx5(cards, tmp_path):
    """Last, since the errors stay counted."""
    nodes = ("-w", "node[1-2]", "--ssh-config", cards.ssh_config)
    audit_command(*nodes, "--save", tmp_path / "before.json")
    cards.fault("crc-errors", "node1")
    cards.fault("pcie-narrow", "node1")
    _, broken = audit_command(*nodes, "--baseline", tmp_path / "before.json", "--save", tmp_path / "broken.json")
    cards.heal()
    _, healed = audit_command(*nodes, "--baseline", tmp_path / "broken.json")
    failures = {(each["host"], each["cause"]): each for each in broken["results"] if each["verdict"] == "fail"}
    assert set(failures) == {("node1", "growing"), ("node1", "pcie-fell")}
    assert failures["node1", "growing"]["details"]["counter"] == "rx_crc_errors"
    assert {each["cause"] for each in healed["results"] if each["verdict"] not in ("pass", "skip")} == {"old-errors"}
