"""The protocol core against what real kernels did."""

import json
import re
from types import SimpleNamespace

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import Connection, ReceiveRequest
from rdmacheck.lab.emulator.core import opcodes
from rdmacheck.lab.emulator.core.packets import connected_source_port, datagram_source_port, decode
from rdmacheck.lab.emulator.netdev import LinkState
from rdmacheck.lab.emulator.rdma_netlink import Identity, RdmaNetlink
from tests.unit.emulator import recordings
from tests.unit.emulator.network import Network
from tests.unit.emulator.recordings import recorded, udp_part, workloads
from tests.unit.emulator.traffic import QKEY, Pair

SENT_WITH_A_WRONG_ICRC = re.compile("bad_icrc|connected_socket|default_pmtudisc")


def network_for(series):
    return Network(*[f"rxe-{series}"] * 3)


def queue_pair_numbered(node, number, transport):
    while (queue_pair := node.create_queue_pair(transport, 16, QKEY)).number < number:
        queue_pair.close()
    return queue_pair


@pytest.mark.parametrize(("series", "workload"), workloads(lambda name: not name.startswith("pysock")))
def test_counters_frames_and_completions_equal_the_kernels(series, workload):
    network = network_for(series)
    if rule := workload["params"].get("nft_rule"):
        pattern = re.search(r"mod (\d+) == (\d+)", rule)
        network.lose("n" + re.search(r"tap(\d)", rule)[1], *(map(int, pattern.groups()) if pattern else (1, 0)))
    recordings.replay(network, workload)


@pytest.mark.parametrize(("series", "workload"), workloads(lambda name: name.startswith("pysock")))
def test_frames_from_a_plain_socket_meet_the_fate_that_they_met_in_the_kernel(series, workload):
    network, params = network_for(series), workload["params"]
    node = network.nodes["n2"]
    queue_pair = queue_pair_numbered(node, min(params["qpn"], 100), params["kind"].lower())
    queue_pair.post_receive([ReceiveRequest(0, node.register(64), 0, 64)] * 8)
    if params["kind"] == "UD":
        queue_pair.activate()
    else:
        peer = node.address_of("::ffff:192.0.2.1" if params["v"] == 4 else "fd00::1")
        queue_pair.connect(Connection(peer, 0x99, 1024, receive_psn=0x100))
    frames = recorded(series, workload["name"])
    answers = [frame for frame in frames if udp_part(frame)[8] == opcodes.ACKNOWLEDGE]

    def play():
        for frame in frames:
            if frame not in answers:
                node.device.receive(frame)

    ours = recordings.assert_as_recorded(network, workload, play)
    # The ICRC differs where the IPv4 ID does.
    end = -4 if params["v"] == 4 else None
    assert [udp_part(frame)[:end] for _, frame in ours] == [udp_part(frame)[:end] for frame in answers]
    assert len(queue_pair.poll(0)) == sum(each["count"] for each in workload["result"]["recv_wc"])


def test_the_icrc_of_every_frame_that_a_kernel_sent_is_verified():
    checked = 0
    for path in recordings.pcaps():
        for datagram in recordings.read_pcap(path):
            assert (decode(datagram) is None) == bool(SENT_WITH_A_WRONG_ICRC.search(path.name)), path.name
            assert decode(datagram[:-5] + bytes([datagram[-5] ^ 1]) + datagram[-4:]) is None
            checked += 1
    assert checked > 100


@pytest.mark.parametrize(("name", "may_change"), [("rc_cmp_swap", {1, 8, 10, 11}), ("v6_ud_send_1", {1, 2, 3, 7})])
def test_the_icrc_covers_all_but_the_fields_that_routers_change(name, may_change):
    datagram = recorded("7.3", name)[0]
    udp = len(datagram) - len(udp_part(datagram))
    survivors = {
        offset
        for offset in range(1, len(datagram))
        if decode(datagram[:offset] + bytes([datagram[offset] ^ 0x40]) + datagram[offset + 1 :])
    }
    assert survivors == may_change | {udp + 6, udp + 7, udp + 12}


def test_source_ports_are_the_kernels():
    request, answer = map(decode, recorded("7.3", "loss_read_resp_once")[:2])
    assert connected_source_port(request.qpn, answer.qpn).to_bytes(2) == udp_part(request.datagram)[:2]
    for packet in map(decode, recorded("7.3", "pma_udqp_v4_set")):
        assert datagram_source_port(packet.qkey_and_source_qpn[1]).to_bytes(2) == udp_part(packet.datagram)[:2]


@pytest.mark.parametrize("attribute", ["classportinfo", "counters_ext", "unknown_attr", "set"])
def test_management_replies_equal_the_kernels(attribute):
    request, reply = recorded("7.3", f"pma_udqp_v4_{attribute}")
    network = network_for("7.3")
    device = network.nodes["n2"].device
    if attribute == "counters_ext":
        counts = {"sent_bytes": 4 * 0x4DB9, "rcvd_bytes": 4 * 0x13870 - 308, "sent_pkts": 0x160, "rcvd_pkts": 0x385}
        device.counters.values.update(counts)
    device.receive(request)
    ((_, ours),) = network.take_frames()
    assert udp_part(ours)[:17] == udp_part(reply)[:17]
    assert udp_part(ours)[20:-4] == udp_part(reply)[20:-4]


def test_an_ipv6_connection_sends_the_kernels_very_bytes():
    frames = recorded("7.3", "v6_rc_send_1025")
    first, last, ack = map(decode, frames[:3])
    network = network_for("7.3")
    source, target, _ = network
    queue_pair_numbered(source, ack.qpn - 1, "rc")
    queue_pair_numbered(target, first.qpn - 1, "rc")
    pair = Pair(source, target, size=1025, ip=6)
    pair.local.buffer[:] = first.payload + last.payload
    pair.expect(3)
    for _ in range(3):
        pair.do("send")
    assert [frame for _, frame in network.take_frames()] == frames


NETLINK = json.loads((recordings.DATA / "netlink-7.3.json").read_text())


@pytest.mark.parametrize("exchange", NETLINK["exchanges"], ids=lambda exchange: exchange["name"])
def test_netlink_replies_equal_the_kernels(exchange):
    (node,) = Network("rxe-7.3")
    node.device.counters.values.update(NETLINK["counters"])
    netdev = SimpleNamespace(index=NETLINK["netdev_index"], state=LinkState("data0", True, True, 9000, bytes(6)))
    identity = Identity(NETLINK["device_index"], "rxe0", bytes.fromhex(NETLINK["guid"].replace(":", "")))
    request = bytes.fromhex(exchange["request"])
    replies = RdmaNetlink(node.device, netdev, identity).answer(request, NETLINK["port"], exchange["privileged"])
    assert [reply.hex() for reply in replies] == exchange["replies"]
