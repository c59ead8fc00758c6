"""The lanes of a link, the members of a bond beside its peers', and flaps on old kernels."""

import pytest

from rdmacheck.audit import audit, parse_policy
from rdmacheck.evidence.snapshot import Bond, Interface
from tests.unit.audit.support import card, card_files, findings, fleet, host, read_tree, read_twice, with_cause


def port_files(rate, link_layer="InfiniBand"):
    return card_files(ports__1__rate=rate, ports__1__link_layer=link_layer)


@pytest.mark.parametrize(
    ("rate", "link_layer", "expected"),
    [
        ("25 Gb/sec (1X EDR)", "InfiniBand", {("warn", "link-narrow")}),
        ("100 Gb/sec (1X NDR)", "InfiniBand", {("warn", "link-narrow")}),
        ("100 Gb/sec (2X HDR)", "InfiniBand", set()),
        ("200 Gb/sec (1X XDR)", "InfiniBand", set()),
        ("25 Gb/sec (1X EDR)", "Ethernet", set()),
    ],
)
def test_one_lane_warns_unless_it_is_by_design(tmp_path, rate, link_layer, expected):
    assert findings(audit(read_tree(tmp_path, port_files(rate, link_layer)))) == expected


@pytest.mark.parametrize(
    ("rate", "width", "expected"),
    [
        ("25 Gb/sec (1X EDR)", 1, set()),
        ("100 Gb/sec (2X HDR)", "4X", {("fail", "wrong-width")}),
        ("100 Gb/sec", 4, {("unknown", "no-width")}),
    ],
)
def test_a_policy_decides_the_width(tmp_path, rate, width, expected):
    policy = parse_policy({"expect": {"width": width}})
    assert findings(audit(read_tree(tmp_path, port_files(rate)), policy=policy)) == expected


def test_lanes_lost_since_the_baseline_are_named(tmp_path):
    results = audit(*read_twice(tmp_path, port_files("200 Gb/sec (4X HDR)"), port_files("100 Gb/sec (2X HDR)")))
    assert "from 4X to 2X" in with_cause(results, "rate-fell").message


def test_a_baseline_without_a_width_raises_nothing(tmp_path):
    now, before = read_twice(tmp_path, card_files(), card_files())
    before.hosts["localhost"].devices["mlx5_0"].ports["1"].width = None
    assert findings(audit(now, before)) == set()


def test_a_bond_with_fewer_members_than_its_peers_is_named():
    def bonded(members):
        device, names = card(link_layer="Ethernet"), [f"ens{number}" for number in range(members)]
        device.ports["1"].bond = Bond("bond0", names)
        device.ports["1"].interfaces = {name: Interface(up=True) for name in names}
        return host(device)

    assert with_cause(audit(fleet(a=bonded(4), b=bonded(4), c=bonded(3))), "odd-bond").host == "c"


def test_flaps_are_seen_on_a_kernel_that_counts_only_changes(tmp_path):
    def tree(changes):
        files = card_files(ports__1__link_layer="Ethernet", device__net__ens1__dev_port=0)
        return files | {"class/net/ens1/carrier_changes": changes}

    assert findings(audit(*read_twice(tmp_path / "a", tree(2), tree(2)))) == set()
    assert findings(audit(*read_twice(tmp_path / "b", tree(2), tree(8)))) == {("fail", "link-flap")}
