"""A policy's `min` and `same`."""

import re
from pathlib import Path

import pytest

from rdmacheck.audit import audit, parse_policy, save_snapshot
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import StoredFolder, failed_host
from rdmacheck.results import Verdict, hosts_with, overall
from tests.lab.support import rdmacheck
from tests.unit.audit.support import NOON, STANDARD, card, findings, fleet, folder, host, judge, with_cause

OLD = "28.39.1002"
SAME_FIRMWARE = {"same": "firmware"}


def audited(policy, **hosts):
    """Each host is given as a card, its cards by name, or the host itself."""
    whole = {name: each if hasattr(each, "devices") else host(each) for name, each in hosts.items()}
    return audit(fleet(**whole), None, parse_policy(policy), NOON)


def unreadable(name):
    values = {key: value for key, value in STANDARD.items() if key != name}
    return card(folders={"counters": StoredFolder(values, {name: "EINVAL"})})


@pytest.mark.parametrize(
    ("value", "found"), [(0, {("fail", "under-limit")}), (9, {("fail", "under-limit")}), (10, set())]
)
def test_a_counter_below_its_minimum_fails(value, found):
    assert findings(judge(card(port_xmit_packets=value), policy={"limits": {"PortXmitPkts": {"min": 10}}})) == found


@pytest.mark.parametrize(
    ("device", "counter"),
    [
        (unreadable("port_xmit_packets"), "port_xmit_packets"),
        (card(port_xmit_packets=2**32 - 1), "port_xmit_packets"),
        (card(), "rx_read_requests"),
    ],
    ids=["unreadable", "stuck", "absent"],
)
@pytest.mark.parametrize("rule", ["min", "same"])
def test_a_counter_with_no_value_is_unknown(device, counter, rule):
    policy = {"limits": {counter: {"min": 1}}} if rule == "min" else {"same": counter}
    results = audited(policy, gpu1=device, gpu2=card(), gpu3=card())
    assert (overall(results), "gpu1" in hosts_with(Verdict.UNKNOWN, results)) == ("unknown", True)


def test_a_minimum_spares_a_port_that_is_down_and_a_card_of_another_driver():
    other = card(driver="ib_qib", folders={"counters": folder(**STANDARD)})
    cards = {"mlx5_0": card(rx_write_requests=5), "mlx5_1": card(state="DOWN"), "qib0": other}
    results = judge(cards, policy={"limits": {"rx_write_requests": {"min": 1}}, "expect": {"ports": 2}})
    assert findings(results) == set()
    assert with_cause(results, "unsupported").device == "qib0"


def test_a_minimum_judges_a_counter_that_the_catalogue_does_not_know():
    device = card(folders={"counters": folder(**STANDARD), "hw_counters": folder(free_slots=1)})
    assert findings(judge(device, policy={"limits": {"free_slots": {"min": 2}}})) == {("fail", "under-limit")}


def test_a_minimum_leaves_the_default_limit_of_growth_in_place():
    results = judge(card(symbol_error=1000), card(), {"limits": {"symbol_error": {"min": 0}}})
    assert findings(results) == {("fail", "growing")}


@pytest.mark.parametrize(
    ("name", "odd"),
    [
        ("Firmware", {"firmware": OLD}),
        ("MTU", {"mtu": 2044}),
        ("rate", {"rate": 200.0}),
        ("link-layer", {"link_layer": "Ethernet"}),
        ("PortXmitWait", {"port_xmit_wait": 7}),
    ],
)
def test_the_odd_one_fails_once_and_alone(name, odd):
    assert findings(audited({"same": [name]}, gpu1=card(), gpu2=card(), gpu3=card())) == set()
    results = audited({"same": [name]}, gpu1=card(**odd), gpu2=card(), gpu3=card())
    assert (findings(results), with_cause(results, "not-same").host) == ({("fail", "not-same")}, "gpu1")


def test_kernels_are_compared_by_host():
    hosts = {name: host(kernel=kernel) for name, kernel in {"a": "6.12", "b": "6.1", "c": "6.12"}.items()}
    assert str(with_cause(audited({"same": "kernel"}, **hosts), "not-same").place) == "b"


@pytest.mark.parametrize("versions", ["12", "1122", "1123", "123"])
def test_with_no_majority_the_group_fails_and_no_host_is_named(versions):
    results = audited(SAME_FIRMWARE, **{f"gpu{n}": card(firmware=f"v{each}") for n, each in enumerate(versions)})
    assert (overall(results), hosts_with(Verdict.FAIL, results)) == ("fail", set())
    assert all(f"v{each} on gpu" in with_cause(results, "not-same").message for each in versions)


def test_a_host_does_not_outvote_another_by_having_more_cards():
    results = audited(SAME_FIRMWARE, gpu1={"mlx5_0": card(), "mlx5_1": card()}, gpu2=card(firmware=OLD))
    assert with_cause(results, "not-same").host is None


def test_a_port_that_differs_on_every_host_drains_none_and_devices_leaves_it_out():
    cards = {"mlx5_0": card(), "mlx5_1": card(), "mlx5_2": card(rate=100.0, link_layer="Ethernet")}
    hosts = dict.fromkeys(["gpu1", "gpu2", "gpu3"], cards)
    finding = with_cause(audited({"same": "rate"}, **hosts), "not-same")
    assert (finding.host, "100 Gb/s on gpu[1-3] mlx5_2" in finding.message) == (None, True)
    assert findings(audited({"same": {"name": "rate", "devices": "link_layer:InfiniBand"}}, **hosts)) == set()


def test_one_host_has_its_own_cards_compared():
    results = audited(SAME_FIRMWARE, gpu1={"mlx5_0": card(), "mlx5_1": card(firmware=OLD), "mlx5_2": card()})
    assert with_cause(results, "not-same").device == "mlx5_1"


def test_each_group_is_compared_within_itself():
    hosts = {f"gpu{n}": host(groups=["gpu"]) for n in (1, 2)}
    hosts |= {f"store{n}": host(card(firmware=OLD), groups=["storage"]) for n in (1, 2)}
    by_group = {"groups": {"gpu": SAME_FIRMWARE, "storage": SAME_FIRMWARE}}
    assert findings(audited(by_group, **hosts)) == set()
    assert findings(audited(SAME_FIRMWARE, **hosts)) == {("fail", "not-same")}


def test_hosts_with_the_same_inventory_variable_are_compared():
    hosts = {f"gpu{n}": host(card(firmware=OLD) if n == 2 else card(), policy=dict(SAME_FIRMWARE)) for n in (1, 2, 3)}
    assert hosts_with(Verdict.FAIL, audited(None, **hosts, other=card(firmware="1"))) == {"gpu2"}


def test_values_that_cannot_be_read_are_not_equal_to_each_other():
    results = audited(SAME_FIRMWARE, gpu1=card(firmware=None), gpu2=card(firmware=None), gpu3=failed_host("no route"))
    assert hosts_with(Verdict.UNKNOWN, results) == {"gpu1", "gpu2", "gpu3"}
    assert [each for each in results if each.check == "expect" and each.verdict is Verdict.PASS] == []


@pytest.mark.parametrize(
    ("policy", "hosts", "verdict"),
    [
        (SAME_FIRMWARE, {"gpu1": card()}, "skip"),
        (SAME_FIRMWARE, {"gpu1": card(emulated="mlx5"), "gpu2": card(emulated="mlx5")}, "skip"),
        ({"same": {"name": "mtu", "devices": "bnxt*"}}, {"gpu1": card(), "gpu2": card()}, "warn"),
    ],
    ids=["alone", "emulated", "no-such-devices"],
)
def test_with_nothing_to_compare_it_does_not_pass(policy, hosts, verdict):
    assert {each.verdict for each in audited(policy, **hosts) if each.check == "expect"} == {verdict}


def test_the_odd_one_can_be_waived():
    waiver = {"hosts": "gpu1", "check": "expect", "reason": "On trial", "expires": "2031-01-01"}
    results = audited({**SAME_FIRMWARE, "waivers": waiver}, gpu1=card(firmware=OLD), gpu2=card(), gpu3=card())
    assert findings(results) == {("warn", "not-same")}


@pytest.mark.parametrize(
    ("scope", "verdict", "ending"),
    [
        ({"hosts": "gpu[1-2]"}, "warn", "Waived until 2031-01-01: On trial"),
        ({"counter": "firmware"}, "warn", "Waived until 2031-01-01: On trial"),
        ({"hosts": "gpu[1-2]", "expires": "2020-01-01"}, "fail", "Its waiver expired on 2020-01-01: On trial"),
        ({"hosts": "gpu1"}, "fail", "`devices`."),
        ({"hosts": "gpu[2-3]"}, "fail", "`devices`."),
        ({"counter": "mtu"}, "fail", "`devices`."),
    ],
)
def test_a_tie_is_waived_if_all_that_is_not_waived_agrees(scope, verdict, ending):
    policy = {**SAME_FIRMWARE, "waivers": {"reason": "On trial", "expires": "2031-01-01", **scope}}
    results = audited(policy, gpu1=card(firmware=OLD), gpu2=card(firmware=OLD), gpu3=card(), gpu4=card())
    (tie,) = (result for result in results if result.cause == "not-same")
    assert (tie.verdict, tie.host) == (verdict, None)
    assert tie.message.endswith(ending)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"same": ["mtu", "firmwear"]}, r"same\[1\]: .* did you mean 'firmware'"),
        ({"same": [True]}, r"same\[0\]"),
        ({"same": {"devices": "mlx5_0"}}, "name: this key is needed"),
        ({"limits": {"symbol_error": {"min": 5, "max": 4}}}, "no value could pass"),
        ({"limits": {"symbol_error": {"min": -1}}}, "symbol_error.min"),
    ],
)
def test_a_mistake_is_refused_with_its_place(policy, complaint):
    with pytest.raises(InputError, match=complaint):
        audited(policy, gpu1=card())


def test_the_manual_shows_what_is_printed(tmp_path):
    section = (Path(__file__).parents[3] / "docs/policy.md").read_text().partition("## `same`")[2]
    policy, typed, shown = re.search(r"```yaml\n(.*?)```.*?\$ rdmacheck (.*?)\n(.*?)```", section, re.DOTALL).groups()
    cards = {"gpu1": card(), "gpu2": card(), "gpu3": card(firmware=OLD), "gpu4": card(port_rcv_packets=0)}
    save_snapshot(fleet(**{name: host(each) for name, each in cards.items()}), tmp_path / "fleet.json")
    (tmp_path / "policy.yml").write_text(policy)
    assert rdmacheck(*typed.split(), cwd=tmp_path).stdout.split() == shown.split()
