"""A card's PCIe link and errors, from sysfs trees to verdicts."""

import pytest

from rdmacheck.audit import audit, parse_policy
from rdmacheck.nightly.baseline import next_baseline
from tests.unit.audit.support import EINVAL, card_files, findings, fleet, read_tree, read_twice, with_cause


def pcie_card(width=16, speed=32.0, rate=400, corrected=0, fatal=0, **more):
    files = {
        "ports__1__rate": f"{rate} Gb/sec",
        "device__current_link_width": width,
        "device__current_link_speed": f"{speed} GT/s PCIe",
        "device__max_link_width": 16,
        "device__max_link_speed": "32.0 GT/s PCIe",
        "device__aer_dev_correctable": f"RxErr 1\nBadTLP 2\nTOTAL_ERR_COR {corrected}",
        "device__aer_dev_fatal": f"Undefined 0\nTOTAL_ERR_FATAL {fatal}",
    }
    return card_files(**files | more)


@pytest.mark.parametrize(
    ("link", "found"),
    [
        ({}, set()),
        ({"width": 8}, {("warn", "pcie-narrow")}),
        ({"speed": 16.0}, {("warn", "pcie-narrow")}),
        ({"width": 8, "rate": 200}, set()),
        ({"width": 8, "device__max_link_width": 8}, set()),
        ({"width": 8, "device__physfn": ""}, set()),
        ({"width": 0, "speed": "Unknown"}, set()),
    ],
)
def test_a_lone_card_warns_only_if_its_link_could_do_more_and_holds_its_port_back(tmp_path, link, found):
    assert findings(audit(read_tree(tmp_path, pcie_card(**link)))) == found


def test_a_narrow_slot_is_by_design(tmp_path):
    slot = {"class/infiniband/mlx5_0/max_link_width": 8, "class/infiniband/mlx5_0/max_link_speed": "32.0 GT/s PCIe"}
    assert findings(audit(read_tree(tmp_path, pcie_card(width=8) | slot))) == set()


@pytest.mark.parametrize(("widths", "odd"), [((16, 16, 8), {"h2"}), ((8, 8, 8), set()), ((8, 8, 16), set())])
def test_peers_tell_a_fault_from_a_design(tmp_path, widths, odd):
    trees = [read_tree(tmp_path, pcie_card(width)) for width in widths]
    results = audit(fleet(**{f"h{number}": tree.hosts["localhost"] for number, tree in enumerate(trees)}))
    assert {(r.host, r.cause) for r in results if r.verdict != "pass"} == {(name, "odd-pcie") for name in odd}


@pytest.mark.parametrize(
    ("now", "found"),
    [
        ({}, set()),
        ({"width": 4, "corrected": 50}, {("fail", "pcie-fell"), ("warn", "growing")}),
        ({"width": 8, "rate": 400, "device__uevent": "PCI_SLOT_NAME=0000:c1:00.0"}, {("warn", "pcie-narrow")}),
        ({"corrected": 50_000}, {("fail", "growing")}),
        ({"fatal": 1}, {("fail", "growing")}),
        ({"device__aer_dev_fatal": EINVAL}, {("unknown", "unreadable")}),
    ],
)
def test_changes_since_the_baseline(tmp_path, now, found):
    assert findings(audit(*read_twice(tmp_path, pcie_card(), pcie_card(**now)))) == found


def test_a_fall_that_still_carries_the_port_only_warns(tmp_path):
    result = with_cause(audit(*read_twice(tmp_path, pcie_card(rate=100), pcie_card(8, rate=100))), "pcie-fell")
    assert (result.verdict, "from x16 at 32 GT/s to x8 at 32 GT/s" in result.message) == ("warn", True)


def test_a_few_corrected_errors_from_the_boot_are_no_finding(tmp_path):
    assert findings(audit(read_tree(tmp_path, pcie_card(corrected=3)))) == set()
    assert findings(audit(read_tree(tmp_path, pcie_card(corrected=3000)))) == {("warn", "old-errors")}


def test_a_baseline_without_pcie_raises_nothing(tmp_path):
    assert findings(audit(*read_twice(tmp_path, card_files(), pcie_card(corrected=3)))) == set()


@pytest.mark.parametrize(("width", "found"), [(8, set()), (4, {("fail", "wrong-pcie")}), (0, {("unknown", "no-pcie")})])
def test_a_policy_says_which_link_is_meant(tmp_path, width, found):
    policy = parse_policy({"expect": {"pcie": {"width": 8, "speed": 32}}})
    assert findings(audit(read_tree(tmp_path, pcie_card(width)), policy=policy)) == found


@pytest.mark.parametrize("fault", [{"width": 4}, {"fatal": 1}, {"device__aer_dev_fatal": EINVAL}])
def test_a_finding_does_not_lapse_with_the_night(tmp_path, fault):
    now, before = read_twice(tmp_path, pcie_card(), pcie_card(**fault))
    tonight = audit(now, before)
    assert findings(audit(now, next_baseline(before, now, now, tonight))) == findings(tonight)
    assert next_baseline(before, now, now, tonight).hosts == before.hosts
    accepted = next_baseline(before, now, now, tonight, accept=["localhost"])
    assert accepted.hosts != before.hosts
    assert "fail" not in {verdict for verdict, _ in findings(audit(now, accepted))}
