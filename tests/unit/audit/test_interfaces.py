"""The Ethernet interfaces and bonds under a port, from sysfs trees to verdicts."""

import errno

import msgspec
import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters import ethtool
from rdmacheck.audit import audit, parse_policy
from rdmacheck.catalogue import Kind, drivers
from rdmacheck.evidence.snapshot import StoredPort
from rdmacheck.nightly.baseline import next_baseline
from tests.unit.audit.support import EINVAL, card_files, findings, growth, only_port, read_tree, read_twice, with_cause


def roce(netdev="eth0", layer="Ethernet", **more):
    gid = {"ports__1__gids__0": "fe80:0000:0000:0000:0000:0000:0000:0001", "ports__1__gid_attrs__ndevs__0": netdev}
    return card_files(ports__1__link_layer=layer, **gid, **more)


def interface(name="eth0", flaps=1, crc=0, state="up", ifindex=2):
    files = {"carrier_down_count": flaps, "statistics/rx_crc_errors": crc, "operstate": state, "ifindex": ifindex}
    return {f"class/net/{name}/{path}": content for path, content in files.items()}


def bond(members="eth0 eth1", aggregated=None, **second):
    files = {"class/net/bond0/bonding/slaves": members, "class/net/bond0/bonding/ad_num_ports": aggregated}
    return roce("bond0") | files | interface() | interface("eth1", **second)


def add_statistics(snapshot, monkeypatch, **statistics):
    """As a live host's are added. An interface that is not among `statistics` refuses."""

    def read_statistics(name):
        if name not in statistics:
            raise OSError(errno.EIO, "refused")
        return statistics[name]

    monkeypatch.setattr(ethtool, "read_statistics", read_statistics)
    record = msgspec.to_builtins(only_port(snapshot))
    ethtool.add_statistics(record, pause=True)
    snapshot.hosts["localhost"].devices["mlx5_0"].ports["1"] = msgspec.convert(record, StoredPort)


@pytest.mark.parametrize(
    ("now", "found"),
    [
        ({}, set()),
        ({"flaps": 2}, {("fail", "link-flap")}),
        ({"crc": 3}, {("warn", "growing")}),
        ({"flaps": 51, "crc": 50_000}, {("fail", "link-flap"), ("fail", "growing")}),
        ({"crc": EINVAL}, {("unknown", "unreadable")}),
        ({"flaps": 3, "ifindex": 9}, set()),
        ({"flaps": 50, "ifindex": 9}, {("fail", "link-flap")}),
    ],
)
def test_flaps_and_crc_errors_since_the_baseline(tmp_path, now, found):
    results = audit(*read_twice(tmp_path, roce() | interface(), roce() | interface(**now)))
    assert findings(results) == found
    assert any((result.check, result.verdict) == ("errors", "pass") for result in results) == (not found)


def test_without_a_baseline_only_more_than_a_start_leaves_is_named(tmp_path):
    assert findings(audit(read_tree(tmp_path, roce() | interface(flaps=3)))) == set()
    result = with_cause(audit(read_tree(tmp_path, interface(flaps=50, crc=7))), "old-errors")
    assert result.details["values"] == {"carrier_down_count": 50, "rx_crc_errors": 7}


def test_a_flap_that_both_counters_saw_is_one_finding(tmp_path):
    results = audit(*read_twice(tmp_path, roce() | interface(), roce(link_downed=1) | interface(flaps=2)))
    assert with_cause(results, "link-flap").details["counter"] == "link_downed"


def test_the_interface_beneath_a_vlan_is_followed_under_a_new_name(tmp_path):
    def vlan(name, crc):
        return roce("vlan7") | {f"class/net/vlan7/lower_{name}": ""} | interface(name, crc=crc)

    result = with_cause(audit(*read_twice(tmp_path, vlan("eth0", 0), vlan("ens1", 900))), "growing")
    assert result.message.startswith("localhost mlx5_0/1: on ens1, rx_crc_errors (frames with a wrong CRC) grew by 900")


def test_ipoib_is_not_judged(tmp_path):
    trees = (roce(layer="InfiniBand") | interface(flaps=flaps) for flaps in (1, 50))
    assert findings(audit(*read_twice(tmp_path, *trees))) == set()


def test_an_interface_is_no_stand_in_for_the_ports_own_counters(tmp_path):
    assert ("unknown", "no-counters") in findings(audit(read_tree(tmp_path, roce(standard={}, own={}) | interface())))


def test_an_interface_that_cannot_be_seen_is_said_to_go_unjudged(tmp_path):
    assert (
        "flaps and CRC errors are not judged" in with_cause(audit(read_tree(tmp_path, roce())), "unsupported").message
    )
    assert findings(audit(*read_twice(tmp_path, roce() | interface(), roce()))) == {("warn", "unreadable")}


def test_a_baseline_without_interfaces_raises_nothing(tmp_path):
    now, before = read_twice(tmp_path, bond(), bond())
    only_port(before).interfaces = only_port(before).bond = None
    assert findings(audit(now, before)) == set()


def test_a_policy_can_limit_and_waive_an_interfaces_counters(tmp_path):
    snapshots = read_twice(tmp_path, roce() | interface(), roce() | interface(flaps=3))
    waiver = {"counter": "carrier_down_count", "reason": "new cable", "expires": "2999-01-01"}
    for policy, found in [
        ({"limits": {"carrier_down_count": {"per_hour": 5}}}, ("warn", "growing")),
        ({"limits": {"carrier_down_count": {"max": 2}}}, ("fail", "over-limit")),
        ({"waivers": [waiver]}, ("warn", "link-flap")),
    ]:
        assert findings(audit(*snapshots, parse_policy(policy))) == {found}


@pytest.mark.parametrize(
    ("counter", "found"),
    [
        ("rx_pcs_symbol_err_phy", {("fail", "growing")}),
        ("rx_fec_uncorrectable_blocks", {("fail", "growing")}),
        ("frames_rx_bad_fcs", {("fail", "growing")}),
        ("rx_prio3_discards", {("warn", "growing")}),
        ("rx_corrected_bits_phy", set()),
        ("rx_prio3_pause", set()),
    ],
)
def test_the_drivers_statistics(tmp_path, monkeypatch, counter, found):
    now, before = read_twice(tmp_path, roce() | interface(), roce() | interface())
    add_statistics(before, monkeypatch, eth0={counter: 0})
    add_statistics(now, monkeypatch, eth0={counter: 10**6})
    assert findings(audit(now, before)) == found


def test_statistics_that_are_refused_are_named(tmp_path, monkeypatch):
    snapshot = read_tree(tmp_path, roce() | interface())
    add_statistics(snapshot, monkeypatch)
    assert "on eth0, its driver's statistics cannot be read (EIO)" in with_cause(audit(snapshot), "unreadable").message


def test_the_catalogue_describes_every_statistic_that_nodes_keep():
    assert {drivers()["mlx5"].describe("ethtool", name).kind for name in ethtool.ERROR_NAMES} == {Kind.ERROR}


@pytest.mark.parametrize(
    ("now", "alone", "since_baseline"),
    [
        ({"aggregated": 2}, set(), set()),
        ({"state": "down"}, {("warn", "bond-degraded")}, {("fail", "link-down")}),
        ({"members": "eth0"}, {("warn", "bond-degraded")}, {("fail", "vanished")}),
        ({"aggregated": 1}, {("warn", "bond-degraded")}, {("warn", "bond-degraded")}),
        ({"state": None}, {("warn", "no-state")}, {("warn", "no-state")}),
        ({"flaps": 2}, set(), {("fail", "link-flap")}),
    ],
)
def test_a_bonds_members(tmp_path, now, alone, since_baseline):
    snapshot, baseline = read_twice(tmp_path, bond(), bond(**now))
    assert findings(audit(snapshot)) == alone
    results = audit(snapshot, baseline)
    assert findings(results) == since_baseline
    assert all("eth1" in result.message for result in results if result.verdict == "fail")


def test_a_bonds_pause_counters_are_its_members(tmp_path, monkeypatch):
    now, before = read_twice(tmp_path, bond(), bond())
    add_statistics(before, monkeypatch, eth0={"rx_prio3_pause": 0}, eth1={"rx_prio3_pause": 0})
    add_statistics(now, monkeypatch, eth0={"rx_prio3_pause": 0}, eth1={"rx_prio3_pause": 70})
    results = audit(now, before)
    assert (findings(results), growth(results)["counters"]) == (set(), {"eth1/netdev/rx_prio3_pause": 70})
    policy = parse_policy({"limits": {"rx_prio3_pause": {"per_hour": 60}}})
    assert with_cause(audit(now, before, policy), "growing").details["interface"] == "eth1"


@pytest.mark.parametrize("fault", [{"state": "down"}, {"members": "eth0"}, {"flaps": 2}, {"crc": 900}])
def test_a_failure_does_not_lapse_with_the_night(tmp_path, fault):
    now, before = read_twice(tmp_path, bond(), bond(**fault))
    assert next_baseline(before, now, now, audit(now, before)).hosts == before.hosts


def test_a_validations_discards_are_excused_and_its_crc_errors_are_not(tmp_path, monkeypatch):
    after, before = read_twice(tmp_path, roce() | interface(), roce() | interface(crc=900))
    add_statistics(before, monkeypatch, eth0={"rx_discards_phy": 0})
    add_statistics(after, monkeypatch, eth0={"rx_discards_phy": 40})
    baseline = next_baseline(None, before, after, [])
    assert growth(audit(after, baseline))["counters"] == {"eth0/interface/rx_crc_errors": 900}
