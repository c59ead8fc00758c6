"""The profiles of PCI cards: what they count, how they acknowledge, and what they refuse."""

import errno

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import Address, Connection
from rdmacheck.lab.emulator.drivers.card import pci_address
from tests.unit.emulator.network import Network
from tests.unit.emulator.test_profiles import attached, refusal
from tests.unit.emulator.traffic import GROUPS, Endpoint, Pair, moved, nonzero, statuses

CARDS = ("mlx5", "bnxt_re", "irdma")


def test_mlx5_counts_writes_as_a_connectx_5_was_measured_to():
    """A 64 KiB write is 16 packets and 66,480 bytes, an ACK is 62, and one comes for about 11 packets."""
    source, target = Network("mlx5", "mlx5", mtu=9000)
    pair = Pair(source, target, size=65536, mtu=4096)
    assert set(statuses(pair.do("write", 100))) == {"success"}
    sent, received = source.counters(), target.counters()
    assert sent["counters/port_xmit_data"] == received["counters/port_rcv_data"] == 100 * 66480 // 4
    assert sent["counters/port_xmit_packets"] == received["counters/unicast_rcv_packets"] == 1600
    acks = received["counters/port_xmit_packets"]
    assert sent["counters/port_rcv_data"] == received["counters/port_xmit_data"] == acks * 62 // 4
    assert 9 < 1600 / acks < 12
    assert (nonzero(sent), nonzero(received)) == ({}, {"rx_write_requests": 100})


@pytest.mark.parametrize(
    ("op", "expected"), [("read", {"rx_read_requests": 3}), ("fetch_add", {"rx_atomic_requests": 3}), ("send", {})]
)
def test_mlx5_counts_messages_at_the_responder(op, expected):
    source, target = Network("mlx5", "mlx5")
    pair = Pair(source, target)
    pair.expect(3)
    pair.do(op, 3)
    assert (nonzero(source.counters()), nonzero(target.counters())) == ({}, expected)


def test_mlx5_message_counters_have_32_bits():
    source, target = Network("mlx5", "mlx5")
    target.device.counters.values["writes_served"] = 2**32 - 1
    Pair(source, target).do("write", 3)
    assert target.counters()["rx_write_requests"] == 2


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (
            "mlx5",
            {"counters/multicast_rcv_packets": 1, "counters/port_rcv_packets": 1, "counters/port_rcv_data": 166 // 4},
        ),
        (
            "irdma",
            {"ip4InMcastPkts": 1, "ip4InPkts": 1, "ip4InMcastOctets": 152, "ip4InOctets": 152}
            | {"RxUDP": 1, "iwInRdmaSends": 1},
        ),
    ],
)
def test_multicast_is_counted_apart_and_in_the_total(profile, expected):
    source, target = Network(profile, profile)
    member, before = attached(target, GROUPS[4]), target.counters()
    with target.joined(GROUPS[4]):
        Endpoint(source).send(GROUPS[4], bytes(100))
        assert len(member.received()) == 1
    assert moved(before, target.counters()) == expected


@pytest.mark.parametrize(("ip", "header"), [(4, 44), (6, 64)])
def test_irdma_counts_datagrams_under_their_ip_version(ip, header):
    source, target = Network("irdma", "irdma")
    Pair(source, target, size=2048, ip=ip).do("write")
    assert nonzero(source.counters()) == {
        f"ip{ip}OutPkts": 2,
        f"ip{ip}OutOctets": 2048 + 2 * header + 16,
        f"ip{ip}InPkts": 1,
        f"ip{ip}InOctets": header + 4,
        "TxUDP": 2,
        "RxUDP": 1,
        "iwOutRdmaWrites": 1,
    }
    assert target.counters()["iwInRdmaWrites"] == 1


def test_bnxt_re_shows_unicast_traffic_at_the_next_whole_second():
    network = Network("bnxt_re", "bnxt_re")
    source, target = network
    network.run(5.25)
    Pair(source, target, "ud", size=100).do("send")
    Endpoint(source).send(GROUPS[4], b"not counted")
    network.run(0.5)
    assert (source.counters()["tx_pkts"], source.device.driver.next_refresh()) == (0, 6)
    network.run(0.25)
    assert (source.counters()["tx_pkts"], source.device.driver.next_refresh()) == (1, None)
    assert source.counters()["tx_bytes"] == target.counters()["rx_bytes"] == 100 + 52 + 18


def test_bnxt_re_gauges_fall_and_their_watermarks_stay():
    (node,) = Network("bnxt_re")
    Pair(node, node).close()
    node.create_queue_pair("ud", 1)
    gauges = {"active_qps": 2, "active_ud_qps": 1, "watermark_qps": 3, "watermark_rc_qps": 2, "watermark_ud_qps": 1}
    assert nonzero(node.counters()) == gauges


@pytest.mark.parametrize("profile", CARDS)
def test_acks_are_fewer_than_rxes_for_short_messages_and_more_for_long_ones(profile):
    def acks(responder, size, count):
        network = Network("rxe-7.3", responder)
        pair = Pair(*network, size=size)
        assert statuses(pair.do("write", count)) == ["success"] * count
        assert pair.arrived()
        return [sender for sender, _ in network.take_frames()].count("n2")

    assert acks(profile, 64, 200) < acks("rxe-7.3", 64, 200) / 4
    assert acks(profile, 1 << 20, 1) > acks("rxe-7.3", 1 << 20, 1) * 2
    assert acks(profile, 64, 1) == 1


@pytest.mark.parametrize("profile", CARDS)
@pytest.mark.parametrize("op", ["send", "write", "read"])
@pytest.mark.parametrize("loser", ["n1", "n2"])
def test_merged_acks_survive_loss_in_either_direction(profile, op, loser):
    network = Network(profile, profile)
    network.lose(loser, 37, 5)
    pair = Pair(*network, size=20_000)
    pair.expect(40)
    assert statuses(pair.do(op, 40)) == ["success"] * 40
    assert pair.arrived()


def lose_once(network, sender, position):
    network.lose(sender, 10**6, position)


def a_gap(network):
    lose_once(network, "n1", 1)
    Pair(*network).do("write")


def a_lost_ack(network):
    lose_once(network, "n2", 0)
    Pair(*network, size=1).do("write")


def a_lost_response(network):
    lose_once(network, "n2", 0)
    Pair(*network, size=1).do("read", 2)


def no_receive(network):
    Pair(*network, size=1, rnr_retry=1).do("send", 1)


def a_wrong_key(network):
    Pair(*network, size=1).do("write", 2, rkey=99)


def a_short_receive(network):
    pair = Pair(*network, size=64)
    pair.expect(2, length=8)
    pair.do("send")


def silence(network):
    network.lose("n1", 1, 0)
    Pair(*network, size=1, retry_count=1).do("write")


def errors(node):
    routine = ("active_", "watermark_", "tx_", "rx_", "ip4", "iw", "TxUDP", "RxUDP")
    return {name: value for name, value in nonzero(node.counters()).items() if not name.startswith(routine)}


@pytest.mark.parametrize(
    ("profile", "mishap", "at_requester", "at_responder"),
    [
        ("mlx5", a_gap, {"packet_seq_err": 1, "roce_adp_retrans": 1}, {"out_of_sequence": 2}),
        ("mlx5", a_lost_ack, {"local_ack_timeout_err": 1, "roce_adp_retrans": 1}, {"duplicate_request": 1}),
        ("mlx5", a_lost_response, {"implied_nak_seq_err": 1, "roce_adp_retrans": 1}, {"duplicate_request": 2}),
        ("mlx5", no_receive, {"rnr_nak_retry_err": 2, "req_cqe_error": 1}, {"out_of_buffer": 2}),
        (
            "mlx5",
            a_wrong_key,
            {"req_remote_access_errors": 1, "req_cqe_error": 2, "req_cqe_flush_error": 1},
            {"resp_remote_access_errors": 1},
        ),
        (
            "mlx5",
            a_short_receive,
            {"req_remote_invalid_request": 1, "req_cqe_error": 1},
            {"resp_local_length_error": 1, "resp_cqe_error": 2, "resp_cqe_flush_error": 1},
        ),
        ("bnxt_re", a_gap, {"seq_err_naks_rcvd": 1}, {"oos_drop_count": 2}),
        ("bnxt_re", a_lost_ack, {"to_retransmits": 1}, {"dup_req": 1}),
        ("bnxt_re", a_lost_response, {"missing_resp": 1}, {"dup_req": 2}),
        ("bnxt_re", no_receive, {"rnr_naks_rcvd": 2}, {}),
        ("bnxt_re", a_wrong_key, {"remote_access_err": 1}, {"res_rx_invalid_rkey": 1}),
        ("bnxt_re", a_short_receive, {"remote_invalid_req_err": 1}, {"res_exceeds_wqe": 1}),
        ("bnxt_re", silence, {"to_retransmits": 2, "max_retry_exceeded": 1}, {}),
        ("irdma", a_gap, {"tcpRetransSegs": 3}, {}),
        ("irdma", a_wrong_key, {}, {}),
    ],
)
def test_a_mishap_shows_under_the_drivers_own_names(profile, mishap, at_requester, at_responder):
    network = Network(profile, profile)
    mishap(network)
    assert [errors(node) for node in network] == [at_requester, at_responder]
    for node in network:
        assert tuple(node.device.driver.hardware_counters()) == node.device.driver.counter_names


@pytest.mark.parametrize(("profile", "no_uc"), [("bnxt_re", errno.EINVAL), ("irdma", errno.EOPNOTSUPP)])
def test_missing_features_are_refused_with_the_drivers_errors(profile, no_uc):
    node, able = Network(profile, "mlx5")
    assert refusal(node.create_queue_pair, "uc", 1) == no_uc
    pair = Pair(node, able)
    assert refusal(pair.do, "fetch_add") == refusal(pair.do, "cmp_swap") == errno.EINVAL
    assert statuses(pair.do("write")) == ["success"]
    assert statuses(Pair(able, node).do("fetch_add")) == ["rem_inv_req_err"]


def test_bnxt_re_has_no_multicast():
    (node,) = Network("bnxt_re")
    assert refusal(attached, node, GROUPS[4]) == errno.EOPNOTSUPP


def test_a_roce_v1_gid_cannot_send():
    source, target = Network("mlx5", "mlx5")
    assert [source.device.gids[index][1] for index in (2, 3)] == ["IB/RoCE v1", "RoCE v2"]
    connection = Connection(Address(target.gid(), source_gid_index=2), 17, 1024)
    assert refusal(source.create_queue_pair("rc", 1).connect, connection) == errno.EINVAL


@pytest.mark.parametrize(
    ("profile", "packets", "size", "unit"),
    [
        ("mlx5", "counters/port_rcv_packets", "counters/port_rcv_data", 4),
        ("bnxt_re", "rx_pkts", "rx_bytes", 1),
        ("irdma", "ip4InPkts", "ip4InOctets", 1),
    ],
)
def test_each_fault_spoils_only_what_it_names(profile, packets, size, unit):
    def received(fault=None):
        network = Network(profile, profile)
        source, target = network
        if fault:
            target.device.inject(fault)
        pair = Pair(source, target)
        pair.do("write")
        network.run(1)
        return target.counters()[packets], target.counters()[size] * unit, pair.arrived()

    _, honest, _ = received()
    assert received("counter-skew") == (4, honest + 4 * 14, True)
    assert received("packet-skew") == (8, honest, True)
    assert received("corrupt-payload") == (4, honest, False)


def test_each_rail_has_a_pci_address_of_its_own():
    addresses = [pci_address(netdev) for netdev in ("data0", "data1", "data10", "data232")]
    assert addresses == ["0000:18:00.0", "0000:19:00.0", "0000:22:00.0", "0001:00:00.0"]


def test_a_bad_cable_on_mlx5_loses_the_frames_that_it_counts():
    source, target = Network("mlx5", "mlx5", mtu=9000)
    target.device.inject("crc-errors")
    noise = target.device.counters.values["damaged_frames"]
    assert set(statuses(Pair(source, target, size=65536, mtu=4096).do("write", 20))) == {"success"}
    lost = source.counters()["counters/port_xmit_packets"] - target.counters()["counters/port_rcv_packets"]
    assert target.device.counters.values["damaged_frames"] - noise == lost > 0
