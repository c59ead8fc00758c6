"""Faults in constructed evidence: the right place, the right cause, and no healthy host."""

import itertools
import random

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Failure
from rdmacheck.scenarios.paths.facts import Candidates, Coverage, Split
from tests.unit.paths.fabrics import Clos, flat, located, problems
from tests.unit.validation.evidence import add_transfer

CAUSES = ["loss", "blocked-port", "mtu-mismatch"]
SMALL = Clos(nodes=4, rails=2, spines=2)


def random_place(dice):
    """A place of the default fabric, and the switches whose faults would hide it."""
    node, rail, spine = dice.randrange(16), dice.randrange(4), f"spine{dice.randint(1, 4)}"
    leaf = f"leaf{2 * rail + node // 8 + 1}"
    places = [(f"node{node + 1} mlx5_{rail}/1", {leaf}), (f"{leaf} <-> {spine}", {leaf, spine})]
    return dice.choice([*places, (dice.choice([leaf, spine]), set())])


@pytest.mark.parametrize("seed", range(30))
def test_one_or_two_seeded_faults_are_located_exactly(seed):
    dice = random.Random(seed)
    (first, above_first), (second, above_second) = random_place(dice), random_place(dice)
    faults = {first: dice.choice(CAUSES)}
    if seed % 2 and first not in above_second and second not in above_first:
        faults[second] = dice.choice(CAUSES)
    assert located(Clos().run(faults, seed)) == faults


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize(
    "places",
    [
        ["leaf1 <-> spine2"],
        ["leaf1 <-> spine2", "leaf2 <-> spine2"],
        ["leaf1 <-> spine2", "leaf4 <-> spine2"],
        ["leaf1 <-> spine1", "leaf2 <-> spine2"],
        ["spine1"],
        ["leaf3"],
        ["node1 mlx5_0/1", "node2 mlx5_0/1"],
        ["node1 mlx5_0/1", "spine2"],
    ],
    ids=" and ".join,
)
def test_a_small_fabric_tells_like_faults_apart(places, cause):
    faults = dict.fromkeys(places, cause)
    assert located(SMALL.run(faults)) == faults


def test_a_pass_says_what_it_covered():
    (result,) = judge(Clos().run({})).results
    coverage = result.require(Coverage)
    assert (result.verdict, coverage.links_crossed, coverage.links_known) == ("pass", 32, 32)
    assert "They crossed 32 of 32 known links." in result.message
    assert "They include 96 of the 480 pairs that share a rail" in result.message


def test_a_pass_lists_the_pairs_that_it_probed():
    (result,) = judge(flat(3).run({})).results
    ports = [f"node{number} mlx5_0/1" for number in (1, 2, 3)]
    assert result.require(Coverage).probed_pairs == list(itertools.combinations(ports, 2))
    assert "Every pair that shares a rail is among them." in result.message


def test_a_pass_names_the_spines_that_it_met_since_routes_hide_one_that_is_gone():
    (result,) = judge(Clos().run({"spine2": "link-down"})).results
    assert result.require(Coverage).spines == ["spine1", "spine3", "spine4"]
    assert "Above the leaves they met spine[1,3-4]." in result.message
    assert "A spine that routes avoid would not show" in result.message


def test_a_pass_names_the_plans_switches_that_it_never_met():
    switches = {"spine1": "10.101.0.0/16", "spine2": "10.102.0.0/16"}
    (result,) = judge(SMALL.run({"spine2": "link-down"}, paths={"switches": switches})).results
    assert "They never met spine2, which the plan names." in result.message


def test_rails_that_are_not_routed_together_are_no_fault():
    (result,) = judge(Clos(4, rails=2, leaves=0).run({})).results
    assert (result.verdict, result.require(Coverage).pairs) == ("pass", 12)
    assert "Nothing passes between rails 0 and 1, which is taken to be meant." in result.message


@pytest.mark.parametrize(("setting", "verdict"), [("auto", "warn"), ("pass", "pass"), ("fail", "fail")])
def test_a_rail_whose_only_leaf_is_cut_off_from_the_others_does_not_pass_unasked(setting, verdict):
    faults = {"leaf2 <-> spine1": "blocked-port"}
    judgement = judge(Clos(4, rails=4, leaves=1, spines=1).run(faults, paths={"unrouted_rails": setting}))
    assert judgement.verdict == verdict
    assert "leaf2 <-> spine1" in judgement.results[0].message or "rails 0 and 1" in judgement.results[0].message


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("nodes", [4, 6, 24])
def test_a_split_is_one_finding_that_names_two_groups_and_no_host(nodes, cause):
    hosts = [f"node{number}" for number in range(1, nodes + 1)]
    halves = hosts[: nodes // 2], hosts[nodes // 2 :]
    (finding,) = problems(flat(nodes).run(dict.fromkeys(map(frozenset, itertools.product(*halves)), cause)))
    assert (finding.place, finding.cause) == (None, cause)
    assert sorted(finding.require(Split).groups) == sorted(map(sorted, halves))


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("nodes", [2, 3, 4])
def test_one_bad_pair_names_no_host(nodes, cause):
    (finding,) = problems(flat(nodes).run({frozenset(("node1", "node2")): cause}))
    assert (finding.place, finding.cause) == (None, cause)
    assert "node1 mlx5_0/1 and node2 mlx5_0/1" in finding.message


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("nodes", [3, 4, 24])
def test_a_bad_port_is_found_with_no_topology(nodes, cause):
    faults = {"node2 mlx5_0/1": cause}
    assert located(flat(nodes).run(faults)) == faults


def test_loss_among_all_ports_is_the_subnets():
    assert located(flat(5).run({"leaf1": "loss"})) == {"10.77.1.0/24": "loss"}


@pytest.mark.parametrize("seed", range(5))
def test_faint_loss_on_a_spine_fails_and_names_no_host(seed):
    found = problems(Clos(loss=0.0003).run({"spine1": "loss"}, seed))
    assert found
    assert [finding.host for finding in found] == [None] * len(found)


@pytest.mark.parametrize("cause", CAUSES)
def test_with_no_traces_a_bad_uplink_points_at_its_leaf(cause):
    (finding,) = problems(Clos(is_traced=False).run({"leaf3 <-> spine2": cause}))
    assert (finding.host, finding.cause) == (None, cause)
    assert "enter or leave 10.77.3.0/24" in finding.message


def test_unnamed_switches_are_called_by_subnet_and_address():
    run = Clos(has_names=False).run({"leaf3 <-> spine2": "loss"})
    assert located(run) == {"10.102.1.1 <-> 10.77.3.0/24": "loss"}


def test_the_plan_can_name_the_switches():
    switches = {"tor": "10.77.3.254", "core": ["10.102.0.0/16"]}
    run = Clos(has_names=False).run({"leaf3 <-> spine2": "loss"}, paths={"switches": switches})
    assert located(run) == {"core <-> tor": "loss"}


def test_places_that_look_alike_are_all_given():
    (finding,) = problems(Clos(4, rails=1, spines=2).run({"leaf1 <-> spine2": "loss"}))
    assert finding.place is None
    assert set(finding.require(Candidates).candidates) == {"leaf1 <-> spine2", "leaf2 <-> spine2", "spine2"}


def test_an_uplink_that_routes_avoid_is_a_finding_until_the_plan_allows_it():
    faults = {"leaf3 <-> spine2": "link-down"}
    assert located(Clos().run(faults)) == faults
    assert judge(Clos().run(faults, paths={"missing_link": "warn"})).verdict == "warn"


@pytest.fixture
def topology_conf(tmp_path):
    lines = [f"SwitchName=leaf{number} Nodes=node[{nodes}]" for number, nodes in enumerate(["1-2", "3-4"] * 2, 1)]
    lines += [f"SwitchName=spine{number} Switches=leaf[1-4]" for number in (1, 2)]
    (tmp_path / "topology.conf").write_text("\n".join(lines))
    return {"topology_conf": tmp_path / "topology.conf"}


@pytest.mark.parametrize("spelling", ["{}", "{}.example.com", "swp3.{}.example.com"])
def test_topology_conf_shows_a_spine_that_is_gone(topology_conf, spelling):
    run = SMALL.run({"spine2": "link-down"}, paths=topology_conf)
    for host in run.hosts.values():
        for names in (record.own["names"] for record in host.records):
            names.update({address: spelling.format(name).upper() for address, name in names.items()})
    assert located(run) == {"spine2": "link-down"}


@pytest.mark.parametrize("has_names", [True, False])
def test_a_pass_says_when_topology_conf_could_not_be_held_against_the_traces(topology_conf, has_names):
    (result,) = judge(Clos(4, rails=2, spines=2, has_names=has_names).run({}, paths=topology_conf)).results
    assert ("no topology.conf has the traced uplinks of leaf1, leaf2" in result.message) != has_names


@pytest.mark.parametrize(("destination", "findings"), [("node3", 1), ("node2", 2)])
def test_a_bad_link_explains_only_the_transfers_that_could_cross_it(destination, findings):
    run = SMALL.run({"leaf1 <-> spine2": "blocked-port"})
    add_transfer(run, "node1", destination, ends=({"completed": 0, "errors": {"retry_exc_err": 1}}, {"verified": 0}))
    assert len(problems(run)) == findings


@pytest.mark.parametrize(
    "damage",
    [{"own": {}}, {"own": {"small": [48], "large": [16]}}, {"failure": Failure("deadline", "time ran out")}],
    ids=["empty", "short", "unfinished"],
)
def test_a_job_without_whole_evidence_is_unknown(damage):
    run = SMALL.run({})
    for field, value in damage.items():
        setattr(run.hosts["node1"].records[0], field, value)
    assert judge(run).verdict == "unknown"


def test_a_leaf_whose_ports_are_all_down_is_named_in_place_of_its_hosts():
    run = SMALL.run({})
    for host in ("node3", "node4"):
        run.hosts[host].ports[0].link.state = "DOWN"
    assert located(run) == {"10.77.2.0/24": "link-down"}


@pytest.mark.parametrize("seed", range(12))
def test_faint_loss_in_a_leaf_names_no_host_and_no_split(seed):
    found = problems(Clos(rails=1, spines=2, loss=0.0004).run({"leaf1": "loss"}, seed))
    assert found
    assert [finding.message for finding in found if finding.host or finding.fact(Split)] == []


@pytest.mark.parametrize("seed", range(6))
def test_faint_loss_at_a_port_is_not_laid_on_its_uplinks(seed):
    (finding,) = problems(Clos(rails=1, spines=2, loss=0.004).run({"node2 mlx5_0/1": "loss"}, seed))
    assert finding.host in (None, "node2")
    assert "node2 mlx5_0/1" in finding.message


@pytest.mark.parametrize("cause", CAUSES)
def test_with_two_hosts_a_bad_port_is_not_laid_on_the_links_between_them(cause):
    (finding,) = problems(Clos(2, rails=1, spines=2).run({"node1 mlx5_0/1": cause}))
    assert (finding.cause, finding.fact(Candidates)) == (cause, None)
    assert "the path between node1 mlx5_0/1 and node2 mlx5_0/1" in finding.message


def test_with_two_hosts_a_bad_spine_is_among_the_places_given():
    (finding,) = problems(Clos(2, rails=1, spines=2).run({"spine1": "loss"}))
    assert "spine1" in finding.require(Candidates).candidates
