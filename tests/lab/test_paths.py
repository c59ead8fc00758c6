"""Real packets through real routers: the bad link or switch is named, and no host."""

import pytest

from rdmacheck.scenarios.paths.facts import Coverage, Split
from tests.lab.validation import NOTHING, run_plan

ONLY_PATHS = {**NOTHING, "paths": True}


@pytest.fixture(scope="module")
def routed_lab(make_module_lab):
    # Its source ports follow its queue pairs' numbers, and the others' their flow labels.
    return make_module_lab(4, rails=2, leaves=2, spines=2, profile="mlx5", profiles={"node4": "rxe-7.3"})


@pytest.fixture
def routed(routed_lab):
    yield routed_lab
    routed_lab.heal()


def problems(outcome):
    return [(each.host, each.switch, each.link, each.cause) for each in outcome.results if each.verdict.is_problem]


def test_a_healthy_fabric_passes_with_every_link_crossed(routed):
    outcome = run_plan(routed, ONLY_PATHS)
    (result,) = outcome.results
    coverage = result.require(Coverage)
    assert (result.verdict, coverage.links_crossed, coverage.untraced_flows) == ("pass", 8, 0), str(outcome)


def test_a_lossy_link_is_named(routed):
    routed.fault("loss", link=("leaf2", "spine2"))
    outcome = run_plan(routed, ONLY_PATHS)
    assert problems(outcome) == [(None, None, ("leaf2", "spine2"), "loss")], str(outcome)


def test_a_switch_with_a_small_mtu_is_named(routed):
    routed.fault("mtu-mismatch", switch="spine1")
    outcome = run_plan(routed, ONLY_PATHS)
    assert problems(outcome) == [(None, "spine1", None, "mtu-mismatch")], str(outcome)


def test_a_split_bridge_is_one_finding_with_two_groups(lab):
    halves = "{ d1, d2 }", "{ d3, d4 }"
    rules = [f"iifname {one} oifname {other} udp dport 4791 drop;" for one, other in (halves, halves[::-1])]
    chain = f"chain in {{ type filter hook forward priority 0; {' '.join(rules)} }}"
    lab.run_in_fabric(["nft", f"table bridge split {{ {chain}; }}"])
    try:
        outcome = run_plan(lab, {**ONLY_PATHS, "workloads": [{"transport": "ud"}]})
    finally:
        lab.run_in_fabric(["nft", "delete table bridge split"])
    assert problems(outcome) == [(None, None, None, "blocked-port")], str(outcome)
    assert outcome.results[0].require(Split).groups == [["node1", "node2"], ["node3", "node4"]]
