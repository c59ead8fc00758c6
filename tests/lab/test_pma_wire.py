"""The ud route between emulated nodes."""

import pytest

from tests.lab.node_code import run_code

ASK = """
from node.counters import sysfs
from node.netlink.rdma import RdmaNetlink
from node.pma.client import PmaClient
from node.verbs.interface import Address
source = sysfs.choose_gid(sysfs.read_device("rxe0")["ports"]["1"], {version})["index"]
with RdmaNetlink.for_device("rxe0") as netlink, PmaClient("rxe0", timeout={timeout}, retries=1) as client:
    before = netlink.statistics("rxe0")
    give([client.get(attribute, Address({gid!r}, source)) for attribute in {attributes!r}])
    give({{name: value - before[name] for name, value in netlink.statistics("rxe0").items()}})
"""
EXTENDED = "port_counters_extended"


def ask(lab, peer, *attributes, version=4, timeout=30, without=None):
    """From node1: the answers, and how its own counters moved."""
    gid = f"::ffff:{lab.node(peer).data_address}" if version == 4 else lab.node(peer).data_address6
    code = ASK.format(gid=gid, version=version, attributes=attributes, timeout=timeout)
    return run_code(lab, "node1", code, without=without)


@pytest.mark.parametrize(("version", "packet_bytes"), [(4, 308), (6, 328)])
def test_each_get_is_one_packet_each_way_and_the_answer_includes_the_request(lab, version, packet_bytes):
    (capabilities, first, second), moved = ask(lab, "node2", "class_port_info", EXTENDED, EXTENDED, version=version)

    assert capabilities["fields"]["capability_mask"] == 0x0200
    assert {(a["route"], a["status"], a["requests_sent"], *a["defects"]) for a in (capabilities, first, second)} == {
        ("ud", "ok", 1, "zeroed_mad_header")
    }
    growth = [second["fields"][name] - first["fields"][name] for name in first["fields"]]
    assert growth == [packet_bytes // 4, packet_bytes // 4, 1, 1, 0, 0, 0, 0]
    assert (moved["sent_bytes"], moved["rcvd_bytes"], moved["rdma_sends"]) == (3 * packet_bytes, 3 * packet_bytes, 3)


def test_a_blocked_peer_times_out_and_every_request_is_owned_up_to(lab):
    lab.fault("blocked-port", "node2")

    (answer,), moved = ask(lab, "node2", EXTENDED, timeout=0.3)

    assert (answer["status"], answer["fields"]) == ("timeout", {})
    assert answer["requests_sent"] == moved["sent_pkts"] == 2


def test_without_cap_net_raw_nothing_is_sent(lab):
    (answer,), moved = ask(lab, "node2", EXTENDED, without="net_raw")

    assert (answer["status"], answer["requests_sent"], moved["sent_pkts"]) == ("unavailable", 0, 0)
    assert "CAP_NET_RAW" in answer["reason"]


def test_other_drivers_refuse_or_answer_with_a_proper_header(make_lab):
    lab = make_lab(nodes=3, profiles={"node2": "rxe-6.12", "node3": "rxe-next"})

    (old,), _ = ask(lab, "node2", EXTENDED)
    (new,), _ = ask(lab, "node3", EXTENDED)

    assert (old["status"], old["requests_sent"], old["fields"]) == ("unsupported", 1, {})
    assert (new["status"], new["defects"], new["fields"]["port_rcv_data"]) == ("ok", [], 77)
