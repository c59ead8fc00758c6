"""Where the profiles differ, and the faults."""

import errno
import struct

import pytest

from rdmacheck.lab.emulator.core.packets import decode
from tests.unit.emulator.network import Network
from tests.unit.emulator.traffic import GROUPS, GSI_QKEY, Endpoint, Pair, moved, nonzero, statuses


def refusal(call, *arguments):
    with pytest.raises(OSError, match=r"\w") as caught:
        call(*arguments)
    return caught.value.errno


def attached(node, group):
    endpoint = Endpoint(node)
    endpoint.queue_pair.attach(group)
    return endpoint


@pytest.mark.parametrize(("profile", "survives"), [("rxe-7.3", True), ("rxe-6.12", False)])
def test_only_6_12_loses_its_queue_pairs_when_the_netdev_goes_down(profile, survives):
    source, target = Network(profile, profile)
    pair = Pair(target, source)
    target.device.set_link(up=False, carrier=False, mtu=1500)
    target.device.set_link(up=True, carrier=False, mtu=1500)
    target.device.set_link(up=True, carrier=True, mtu=1500)
    assert target.counters()["link_downed"] == 1
    assert (statuses(pair.do("write")) == ["success"]) is survives
    assert (Endpoint(source, GSI_QKEY).ask_agent(target, 0x01) is not None) is survives


def test_attaching_is_checked_as_in_the_kernel():
    (node,) = Network("rxe-7.3")
    group, queue_pair = GROUPS[4], node.create_queue_pair("ud", 1)
    assert refusal(node.create_queue_pair("rc", 1).attach, group) == errno.EINVAL
    assert refusal(queue_pair.attach, node.gid()) == errno.EINVAL
    assert refusal(queue_pair.detach, group) == errno.EINVAL
    for _ in range(56):
        attached(node, group).queue_pair.attach(group)
    assert refusal(queue_pair.attach, group) == errno.ENOMEM


@pytest.mark.parametrize("ip", [4, 6])
def test_rxe_next_gives_every_member_but_the_sender_one_copy(ip):
    network, group = Network("rxe-next", "rxe-next"), GROUPS[ip]
    here, there = network
    sender, neighbour, namesake = attached(here, group), attached(here, group), attached(there, group)
    assert namesake.queue_pair.number == sender.queue_pair.number
    sender.send(group, b"hello", qpn=77)
    assert [len(each.received()) for each in (sender, neighbour, namesake)] == [0, 1, 1]
    assert [decode(frame).qpn for _, frame in network.take_frames()] == [0xFFFFFF]
    assert set(nonzero(here.counters())) == {"sent_pkts", "sent_bytes", "rdma_sends", "rdma_recvs"}
    namesake.queue_pair.close()
    assert there.groups == []


def test_rxe_next_answers_with_a_header_and_refuses_what_it_cannot_do():
    source, target = Network("rxe-7.3", "rxe-next")
    client = Endpoint(source, GSI_QKEY)
    reply = client.ask_agent(target, 0x1D)
    assert struct.unpack_from(">4BH2xQH46x", reply) == (1, 4, 1, 0x81, 0, 0x1234, 0x1D)
    assert struct.unpack_from(">xB6x4Q", reply, 64) == (1, 0, 308 // 4, 0, 1)
    assert client.ask_agent(target, 0x12, method=2)[3:6] == b"\x81\x00\x0c"
    assert client.ask_agent(target, 0x12, method=0x81) is None


def mark_congested(sender, datagram):
    return [datagram[:1] + b"\x03" + datagram[2:] if sender == "n1" else datagram]


@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_optional_counters_count_marks_and_notifications_only_while_enabled(transport):
    network = Network("rxe-next", "rxe-next")
    network.meddle = mark_congested
    sender, receiver = (node.device.counters for node in network)
    pair = Pair(*network, transport, size=64)
    pair.expect(10)
    pair.do("send")
    for counters in (sender, receiver):
        counters.enable_only(set(counters.optional_names))
    pair.do("send", 3)
    assert nonzero(sender.optional) == {"cc_rx_cnp_pkts": 3}
    assert nonzero(receiver.optional) == {"cc_rx_ce_pkts": 3, "cc_tx_cnp_pkts": 3}
    assert receiver.values["sent_pkts"] == sender.values["rcvd_pkts"] == (4 if transport == "rc" else 0)
    receiver.enable_only({"cc_rx_ce_pkts"})
    receiver.enable_only({"cc_rx_ce_pkts", "cc_tx_cnp_pkts"})
    assert receiver.optional == {"cc_rx_ce_pkts": 3, "cc_tx_cnp_pkts": 0}


def test_released_rxe_ignores_marks():
    network = Network("rxe-7.3", "rxe-7.3")
    network.meddle = mark_congested
    Pair(*network, "ud", size=64).do("send")
    assert len(network.take_frames()) == 1


def test_erdma_counts_whole_datagrams_under_either_set_of_names():
    source, target = Network("erdma", "erdma", counter_names="vendor")
    Pair(source, target, size=2048).do("write", 2)
    sent, acknowledged = 2 * (2048 + 2 * 44 + 16), 2 * 48
    assert list(source.counters().values()) == [2, 4, sent, 0, 0, 0, 2, acknowledged, 0, 0, 0]
    assert list(target.counters())[2:5] == ["hw_tx_bytes_cnt", "hw_disable_drop_cnt", "hw_bps_limit_drop_cnt"]
    assert list(target.counters())[8] == "hw_rx_disable_drop_cnt"


@pytest.mark.parametrize("direction", ["tx", "rx"])
@pytest.mark.parametrize(
    ("limits", "cause", "passed"),
    [((True, 100, 0), "pps_limit", 10), ((True, 0, 2_000_000), "bps_limit", 25), ((False, 0, 0), "disable", 0)],
)
def test_erdma_counts_each_offered_packet_as_passed_or_as_dropped(direction, limits, cause, passed):
    network = Network("erdma", "erdma")
    source, target = network
    (source.device.transmit_gate if direction == "tx" else target.device.receive_gate).configure(*limits)
    pair = Pair(source, target, "ud", size=1000 - 52)
    for _ in range(2):
        assert set(statuses(pair.do("send", 100))) == {"success"}
        network.run(1)
    counts = {**nonzero(source.counters()), **nonzero(target.counters())}
    assert {name: value for name, value in counts.items() if "drop" in name} == {
        f"{direction}_{cause}_drop_cnt": 200 - 2 * passed
    }
    assert counts.get("rx_bytes_cnt", 0) == 1000 * counts.get("rx_packets_cnt", 0) == 2000 * passed
    assert counts.get("tx_packets_cnt", 0) == (2 * passed if direction == "tx" else 200)


@pytest.mark.parametrize(
    ("fault", "errors"),
    [
        ("bad-magic", [errno.EINVAL] * 20),
        ("pool-exhausted", [errno.ENOMEM] * 20),
        ("command-timeout", [errno.ETIME] + [errno.ENODEV] * 19),
    ],
)
def test_erdma_queries_fail_as_the_drivers_do_until_healed(fault, errors):
    source, target = Network("erdma", "erdma")
    source.device.inject(fault)
    Pair(source, target, size=1).do("write")
    assert [refusal(source.counters) for _ in errors] == errors
    source.device.heal()
    assert source.counters()["tx_packets_cnt"] == 1


def test_erdma_has_no_uc_no_multicast_and_no_agent():
    source, target = Network("rxe-7.3", "erdma")
    assert refusal(target.create_queue_pair, "uc", 1) == errno.EOPNOTSUPP
    assert refusal(attached, target, GROUPS[4]) == errno.EOPNOTSUPP
    assert Endpoint(source, GSI_QKEY).ask_agent(target, 0x1D)[3:6] == b"\x81\x00\x0c"


BYTES = {"sent_bytes", "rcvd_bytes", "counters/port_xmit_data", "counters/port_rcv_data"}
PACKETS = {"sent_pkts", "rcvd_pkts", "counters/port_xmit_packets", "counters/port_rcv_packets"}


@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        ("counter-skew", BYTES),
        ("packet-skew", PACKETS),
        ("pma-skew", {name for name in BYTES | PACKETS if "/" in name}),
        ("corrupt-payload", set()),
    ],
)
def test_a_fault_spoils_only_what_it_names_and_only_until_healed(fault, wrong):
    source, target = Network("rxe-7.3", "rxe-7.3")

    def transfer():
        before, pair = target.counters(), Pair(source, target)
        assert statuses(pair.do("write")) == ["success"]
        return moved(before, target.counters()), pair.arrived()

    healthy, _ = transfer()
    target.device.inject(fault)
    faulty, intact = transfer()
    assert {name for name in {*healthy, *faulty} if healthy.get(name) != faulty.get(name)} == wrong
    assert intact is (fault != "corrupt-payload")
    target.device.heal()
    assert transfer() == (healthy, True)


def test_a_leak_reaches_queue_pairs_that_never_attached_or_have_left():
    source, target = Network("rxe-7.3", "rxe-7.3")
    sender, outsider, leaver = Endpoint(source), Endpoint(target), attached(target, GROUPS[4])
    leaver.queue_pair.detach(GROUPS[4])
    with target.joined(GROUPS[4]):
        sender.send(GROUPS[4], b"private")
        assert (len(outsider.received()), len(leaver.received())) == (0, 0)
        target.device.inject("multicast-leak")
        sender.send(GROUPS[4], b"leaked")
        assert (len(outsider.received()), len(leaver.received())) == (1, 1)


@pytest.mark.parametrize(("profile", "fault"), [("rxe-6.12", "counter-skew"), ("rxe-7.3", "bad-magic")])
def test_a_fault_that_would_show_nowhere_is_refused(profile, fault):
    with pytest.raises(OSError, match=f"{profile} cannot rehearse {fault}"):
        Network(profile).nodes["n1"].device.inject(fault)
