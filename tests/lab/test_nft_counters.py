"""Temporary nftables counters, on a node's real network stack, with nft as the judge of what is left."""

import pytest

from tests.lab.node_code import run_code

PRELUDE = """
import socket
from node.counters.nft_counters import NftCounters, NftError
def send(address, size, port=4791):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(bytes(size), (address, port))
"""
FIREWALL = """
table inet firewall {
    chain input { type filter hook input priority 100; udp dport 4791 udp length 21 drop; }
}
"""


@pytest.fixture(scope="module")
def lab(make_module_lab):
    lab = make_module_lab(provisioned=False)
    lab.run("node1", "nft -f -", input=FIREWALL)
    return lab


def ruleset(lab):
    return lab.run("node1", "nft list ruleset").stdout


def test_whole_datagrams_of_both_ip_versions_are_counted_on_one_netdev(lab):
    peer = lab.node("node2")
    code = f"""
with NftCounters("data0") as counters:
    give(counters.read())
    send("{peer.data_address}", 100)
    send("{peer.data_address6}", 1000)
    send("{peer.data_address}", 7, port=4792)
    send("{peer.management_address}", 7)
    give(counters.read())
"""
    before, after = run_code(lab, "node1", PRELUDE + code)

    assert set(before.values()) == {0}
    assert after == {"tx_packets": 2, "tx_bytes": 128 + 1048, "rx_packets": 0, "rx_bytes": 0}


def test_what_the_firewall_drops_is_not_received(lab):
    code = """
with NftCounters("lo") as counters, socket.socket(type=socket.SOCK_DGRAM) as receiver:
    receiver.bind(("127.0.0.1", 4791))
    send("127.0.0.1", 13)
    send("127.0.0.1", 100)
    give([len(receiver.recv(200)), counters.read()])
"""
    assert run_code(lab, "node1", PRELUDE + code) == [
        [100, {"tx_packets": 2, "tx_bytes": 41 + 128, "rx_packets": 1, "rx_bytes": 128}]
    ]


def test_multicast_that_also_loops_back_is_sent_once(lab):
    code = f"""
with NftCounters("data0") as counters, socket.socket(type=socket.SOCK_DGRAM) as member:
    member.bind(("", 4791))
    own = socket.inet_aton("{lab.node("node1").data_address}")
    member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("239.77.0.1") + own)
    member.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, own)
    member.sendto(bytes(100), ("239.77.0.1", 4791))
    member.recv(200)
    give(counters.read())
"""
    assert run_code(lab, "node1", PRELUDE + code) == [
        {"tx_packets": 1, "tx_bytes": 128, "rx_packets": 1, "rx_bytes": 128}
    ]


@pytest.mark.parametrize("ending", ["pass", "raise KeyboardInterrupt", "os.kill(os.getpid(), 9)"])
def test_the_ruleset_is_as_before_however_the_process_ends(lab, ending):
    before = ruleset(lab)
    code = f"""
with NftCounters("data0"), NftCounters("data0"):
    give(subprocess.check_output(["nft", "list", "tables"], text=True).count("rdmacheck_"))
    {ending}
"""
    assert run_code(lab, "node1", PRELUDE + code, check=False) == [2]
    assert ruleset(lab) == before


@pytest.mark.parametrize(
    ("netdev", "without", "cause"), [("data0", "net_admin", "CAP_NET_ADMIN"), ("eth7", None, "no such interface")]
)
def test_a_refusal_names_its_cause(lab, netdev, without, cause):
    code = f"try:\n    NftCounters('{netdev}').__enter__()\nexcept NftError as error:\n    give(error.strerror)"

    (message,) = run_code(lab, "node1", PRELUDE + code, without=without)

    assert message.startswith(f"cannot count with nftables on {netdev}: ")
    assert cause in message
