"""erdma and rxe-next as daemons: limiters, failing reads, netlink, real ECN marks and group joins."""

import errno

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink.rdma import NetlinkError, RdmaNetlink
from tests.lab.emulator_bed import Bed
from tests.unit.emulator.traffic import GROUPS, Endpoint, Pair, moved, statuses

ECN_CAPABLE, CONGESTION_EXPERIENCED = 2, 3


@pytest.fixture(scope="module")
def erdma():
    with Bed("erdma", None) as bed:
        bed.nodes["n2"].start("erdma", "--counter-names", "vendor")
        yield bed


@pytest.fixture(scope="module")
def proposed():
    with Bed("rxe-next", "rxe-next") as bed:
        yield bed


def test_erdma_has_eleven_counters_and_no_pma(erdma):
    upstream, vendor = erdma
    assert upstream.device.name == "erdma0"
    assert not (upstream.port / "counters").exists()
    assert [name.startswith("hw_") for name in (*upstream.counters(), *vendor.counters())] == [False] * 11 + [True] * 11
    with RdmaNetlink(vendor.netlink_socket, 60) as netlink:
        assert netlink.statistics("erdma0") == vendor.counters()


@pytest.mark.parametrize(
    ("side", "option", "limit", "drops"),
    [
        ("n1", "--tx-pps", 2, "tx_pps_limit_drop_cnt"),
        ("n1", "--tx-bps", 8000, "tx_bps_limit_drop_cnt"),
        ("n1", "--port", "disabled", "tx_disable_drop_cnt"),
        ("n2", "--rx-pps", 2, "hw_rx_pps_limit_drop_cnt"),
        ("n2", "--rx-bps", 8000, "hw_rx_bps_limit_drop_cnt"),
        ("n2", "--port", "disabled", "hw_rx_disable_drop_cnt"),
    ],
)
def test_offered_packets_are_received_or_counted_as_dropped(erdma, side, option, limit, drops):
    source, target = erdma
    before = {**source.counters(), **target.counters()}
    erdma.nodes[side].emulator("configure", option, limit)
    try:
        assert set(statuses(Pair(source, target, "ud", size=500).do("send", 300))) == {"success"}
    finally:
        erdma.nodes[side].emulator("configure", option, "enabled" if option == "--port" else 0)
    change = moved(before, {**source.counters(), **target.counters()})
    assert [name for name in change if "drop" in name] == [drops]
    assert change["tx_reqs_cnt"] == 300 == change.get("hw_rx_packets_cnt", 0) + change[drops]


@pytest.mark.parametrize("fault", ["bad-magic", "pool-exhausted", "command-timeout"])
def test_a_failed_query_fails_every_read_until_healed(erdma, fault):
    node = erdma.nodes["n1"]
    before, status = node.counters(), node.status()
    node.emulator("inject", fault)
    try:
        for name in before:
            with pytest.raises(OSError, match="Invalid argument"):
                (node.port / "hw_counters" / name).read_text()
        with RdmaNetlink(node.netlink_socket, 60) as netlink, pytest.raises(NetlinkError) as caught:
            netlink.statistics("erdma0")
        assert caught.value.errno == errno.EINVAL
        assert node.status() == status
    finally:
        node.emulator("heal")
    assert node.counters() == before


def test_rxe_has_no_limiter_to_configure(proposed):
    assert "no limiters" in proposed.nodes["n1"].emulator("configure", "--tx-pps", 1, check=False).stderr


@pytest.mark.parametrize("ip", [4, 6])
def test_attaching_is_enough_on_rxe_next(proposed, ip):
    here, there = proposed
    sender, *others = members = [Endpoint(here), Endpoint(here), Endpoint(there)]
    for member in members:
        member.queue_pair.attach(GROUPS[ip])
    with here.joined(GROUPS[ip]):
        sender.send(GROUPS[ip], b"once")
    assert [len(member.received()) for member in members] == [0, 1, 1]
    before = there.counters()
    for member in others:
        member.queue_pair.detach(GROUPS[ip])
    sender.send(GROUPS[ip], b"to nobody")
    assert moved(before, there.counters()) == {}


@pytest.mark.parametrize("ip", [4, 6])
def test_optional_counters_are_switched_over_netlink_and_count_real_marks(proposed, ip):
    source, target = proposed
    with RdmaNetlink(source.netlink_socket, 60) as sender, RdmaNetlink(target.netlink_socket, 60) as receiver:
        optional = {each.name: each.number for each in sender.counter_status("rxe0") if each.optional}

        def enabled(netlink):
            return {name: value for name, value in netlink.statistics("rxe0").items() if name in optional}

        assert enabled(sender) == enabled(receiver) == {}
        sender.set_optional_counters("rxe0", 1, [optional["cc_rx_cnp_pkts"]])
        receiver.set_optional_counters("rxe0", 1, optional.values())
        pair = Pair(source, target, "ud", size=64, ip=ip)
        for ecn, count in ((ECN_CAPABLE, 2), (CONGESTION_EXPERIENCED, 5)):
            address = pair.destination.address._replace(traffic_class=ecn)
            pair.do("send", count, destination=pair.destination._replace(address=address))
        assert enabled(receiver) == {"cc_rx_ce_pkts": 5, "cc_rx_cnp_pkts": 0, "cc_tx_cnp_pkts": 5}
        assert enabled(sender) == {"cc_rx_cnp_pkts": 5}
        assert not optional.keys() & target.counters().keys()
        for netlink in (sender, receiver):
            netlink.set_optional_counters("rxe0", 1, [])
