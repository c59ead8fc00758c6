"""The same checks on each emulator profile, and on a lab that mixes them."""

import json
from collections import Counter

import pytest

from rdmacheck.lab.api import EMULATOR
from tests.lab.node_code import run_code
from tests.lab.support import rdmacheck
from tests.lab.validation import NOTHING, findings, run_plan

PROFILES = {"node1": "erdma", "node2": "erdma", "node3": "rxe-6.12", "node4": "rxe-next", "node5": "rxe-next"}
PROPOSED = {**NOTHING, "multicast": [{"group": group, "loopback": "proposed"} for group in ("239.1.1.1", "ff05::1:1")]}


@pytest.fixture(scope="module")
def mixed_lab(make_module_lab):
    return make_module_lab(nodes=6, profiles=PROFILES)


@pytest.fixture
def mixed(mixed_lab):
    yield mixed_lab
    mixed_lab.heal()


def assert_skips_only(results, profile, skipped):
    skips = [result for result in results if result["verdict"] == "skip"]
    assert sorted({result["check"] for result in skips}) == skipped
    assert all(" has no " in result["message"] for result in skips)
    assert {result["check"] for result in results} == {"accounting", "multicast", "paths", "pma"}
    assert {result["emulated"] for result in results} == {profile}
    assert ("Bytes were not checked" in json.dumps(results)) == (profile == "rxe-6.12")
    assert ("all zeros" in json.dumps(results)) == (profile == "rxe-7.3")


def test_the_demo_passes_on_another_profile_and_says_why_it_skips():
    done = rdmacheck("demo", "--profile", "erdma", "--format", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert_skips_only(json.loads(done.stdout)["results"], "erdma", ["accounting", "multicast", "pma"])


@pytest.mark.parametrize(("profile", "skipped"), [("rxe-7.3", []), ("rxe-6.12", ["pma"]), ("rxe-next", [])])
def test_the_demos_plan_passes_on_each_rxe_and_says_why_it_skips(make_lab, profile, skipped):
    results = run_plan(make_lab(profile=profile)).assert_passed().results
    assert_skips_only([result.to_json() for result in results], profile, skipped)


def test_accounting_closes_exactly_in_a_mixed_lab(mixed):
    results = run_plan(mixed).assert_passed().results
    sent = [result for result in results if result.check == "accounting" and result.verdict != "skip"]
    # Of twelve workloads on each of six pairs, UC is left out on the three that have an erdma.
    assert Counter(result.details["rule"] for result in sent) == {"exact": 69}
    hears_itself = {
        result.host: result.details.get("hears_itself") for result in results if result.check == "multicast"
    }
    assert (hears_itself["node3"], hears_itself["node4"], hears_itself["node6"]) == (True, False, True)


@pytest.mark.parametrize(
    ("node", "limit", "workload"),
    [
        ("node1", "--tx-pps=100", {"transport": "ud", "count": 96}),
        ("node2", "--rx-pps=100", {"transport": "ud", "count": 96}),
        ("node1", "--tx-bps=200000", {"transport": "ud", "count": 96}),
        ("node2", "--rx-bps=200000", {"transport": "ud", "count": 96}),
        ("node2", "--rx-pps=300", {"size": 64, "count": 100}),
    ],
)
def test_packets_offered_equal_those_received_plus_the_limiters_drops(mixed, node, limit, workload):
    plan = {**NOTHING, "workloads": [{**workload, "from": "node1", "to": "node2"}]}
    mixed.run(node, ["python3", EMULATOR, "configure", limit])
    try:
        outcome = run_plan(mixed, plan, hosts=["node1", "node2"])
    finally:
        mixed.run(node, ["python3", EMULATOR, "configure", limit.split("=")[0] + "=0"])
    (result,) = outcome.results
    figures = result.details
    assert (result.verdict, result.host) == ("warn", node), str(outcome)
    assert figures["offered_packets"] == figures["received_packets"] + figures["dropped_packets"]
    assert figures["dropped_packets"] > 0
    assert "transport" not in workload or figures["offered_packets"] == workload["count"]
    assert f"{node} {limit[2:8].replace('-', '_')}_limit_drop_cnt" in result.message


def test_a_disabled_erdma_port_fails_and_its_drops_are_named(mixed):
    mixed.run("node2", ["python3", EMULATOR, "configure", "--port=disabled"])
    try:
        plan = {**NOTHING, "workloads": [{"from": "node1", "to": "node2"}], "retry_count": 1}
        outcome = run_plan(mixed, plan, hosts=["node1", "node2"])
    finally:
        mixed.run("node2", ["python3", EMULATOR, "configure", "--port=enabled"])
    assert findings(outcome.results) == [("fail", "undetermined", "node2")]
    assert "rx_disable_drop_cnt" in outcome.results[0].message


def test_nftables_counts_the_bytes_of_a_port_that_cannot_and_is_removed(mixed):
    plan = {**NOTHING, "workloads": [{"from": "node3", "to": "node6", "size": 10_001, "ip": "both"}], "nftables": True}
    for result in run_plan(mixed, plan, hosts=["node3", "node6"]).assert_passed().results:
        assert result.details["sources"]["requester"]["tx_bytes"] == "nftables"
        assert result.details["counted"]["requester"]["tx_bytes"] >= result.details["predicted"]["requester"]["bytes"]
        assert "nftables counted the bytes on node3" in result.message
    assert mixed.run("node3", "nft list ruleset").stdout == ""


def test_a_plan_can_demand_either_multicast_behaviour(mixed):
    run_plan(mixed, PROPOSED, hosts=["node4", "node5"]).assert_passed(allow_warnings=False)
    released = run_plan(mixed, PROPOSED, hosts=["node3", "node6"])
    assert findings(released.results) == [("fail", "undetermined", node) for node in ("node3", "node6")]
    assert "attaching alone delivered nothing" in released.results[0].message
    demand_linux = {**NOTHING, "multicast": [{"group": "239.1.1.1", "loopback": "linux"}]}
    assert "sending queue pair heard 0" in str(run_plan(mixed, demand_linux, hosts=["node4", "node5"]))


def test_optional_counters_count_for_one_run_and_are_put_back(mixed):
    def optional(code):
        return run_code(
            mixed, "node5", f"from node.counters import optional_counters as c; {code}; give(list(c.read('rxe0')))"
        )[0]

    optional("c.change('rxe0', 1, enable=['cc_tx_cnp_pkts'])")
    wanted = {"optional_counters": ["cc_rx_ce_pkts", "cc_tx_cnp_pkts"], "traffic_class": 3}
    workloads = [{"from": source, "to": "node5", "transport": "ud", "count": 7} for source in ("node4", "node6")]
    outcome = run_plan(mixed, {**NOTHING, **wanted, "workloads": workloads}, hosts=["node4", "node5", "node6"])
    by_host = {result.host: result for result in outcome.assert_passed().results if result.check == "optional-counters"}
    assert by_host["node5"].details["growth"] == {"cc_rx_ce_pkts": 14, "cc_tx_cnp_pkts": 14}
    assert by_host["node6"].verdict == "skip"
    assert optional("pass") == ["cc_tx_cnp_pkts"]
    misspelt = {**NOTHING, "optional_counters": ["cc_rx_ce_pkt"], "workloads": [{}]}
    assert run_plan(mixed, misspelt, hosts=["node4", "node5"]).verdict == "unknown"


# Last, because after a command timeout the device may answer nothing more.
@pytest.mark.parametrize("fault", ["bad-magic", "pool-exhausted", "command-timeout"])
def test_counters_that_cannot_be_read_are_unknown(mixed, fault):
    mixed.fault(fault, "node2")
    outcome = run_plan(mixed, {**NOTHING, "workloads": [{}]}, hosts=["node1", "node2"])
    assert findings(outcome.results) == [("unknown", "undetermined", "node2")]
    assert "could not be read" in outcome.results[0].message
