"""The names and addresses of a lab, and the shapes and targets that are refused."""

import json

import pytest

from rdmacheck.errors import InputError
from rdmacheck.lab import faults
from rdmacheck.lab.site import Site
from rdmacheck.lab.spec import MAX_NODES, LabSpec, plan_nodes
from rdmacheck.lab.targets import choose_target, target_named
from rdmacheck.lab.topology import MAX_LEAVES, MAX_RAILS, MAX_SPINES, Topology

ROUTED = Topology(nodes=5, rails=2, leaves=2, spines=2)


def test_leaves_take_consecutive_blocks_and_are_numbered_from_rail_0_on():
    assert {switch.name: [port.name for port in switch.ports] for switch in ROUTED.switches} == {
        "leaf1": ["node1", "node2", "node3"],
        "leaf2": ["node4", "node5"],
        "leaf3": ["node1/data1", "node2/data1", "node3/data1"],
        "leaf4": ["node4/data1", "node5/data1"],
        "spine1": [],
        "spine2": [],
    }
    assert [link.name for link in ROUTED.links] == [f"leaf{leaf},spine{n}" for leaf in (1, 2, 3, 4) for n in (1, 2)]


def test_no_leaf_is_left_empty():
    assert [len(subnet.members) for subnet in Topology(nodes=5, leaves=4, spines=1).subnets] == [2, 1, 1, 1]


def test_a_plain_lab_has_one_bridge_and_its_usual_addresses():
    node = plan_nodes(LabSpec(nodes=12))[11]
    assert (node.data_address, node.data_address6) == ("10.77.1.12", "fd77:1::12")
    assert (node.data_mac, node.data_port) == ("02:77:00:00:01:0c", "d12")
    assert [(port.end.interface, port.end.bridge) for port in node.ports] == [("data0", "data")]


def test_names_and_addresses_are_unique_and_fit_in_the_largest_lab():
    topology = Topology(MAX_NODES, MAX_RAILS, MAX_LEAVES // MAX_RAILS, MAX_SPINES)
    topology.check()
    ends = [port.end for port in topology.ports]
    ends += [end for switch in topology.switches for end, _ in switch.neighbours]
    for field in "address", "address6", "mac", "bridge_port":
        assert len({getattr(end, field) for end in ends}) == len(ends)
    assert max(len(name) for end in ends for name in (end.bridge, end.bridge_port, end.interface)) <= 15


def test_a_record_from_before_rails_is_a_plain_lab(tmp_path):
    record = {"format": 1, "rdmacheck_lab": "0" * 12, "spec": {"backend": "namespace", "nodes": 2, "mtu": 9000}}
    (tmp_path / "lab.json").write_text(json.dumps(record))
    assert Site.load(tmp_path).topology == Topology(nodes=2)


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"rails": 0}, "1 to 8 rails, not 0"),
        ({"rails": 9}, "1 to 8 rails, not 9"),
        ({"leaves": 2}, "--leaves and --spines go together"),
        ({"spines": 2}, "--leaves and --spines go together"),
        ({"leaves": 4, "spines": 1}, "4 leaves on a rail need at least as many nodes, not 3"),
        ({"leaves": -1, "spines": 1}, "1 to 64 leaves on all rails, not -1"),
        ({"nodes": 9, "rails": 8, "leaves": 9, "spines": 1}, "1 to 64 leaves on all rails, not 72"),
        ({"leaves": 1, "spines": 17}, "1 to 16 spines, not 17"),
        ({"backend": "vm", "rails": 2}, "need --backend namespace or container"),
        ({"backend": "vm", "leaves": 1, "spines": 1}, "need --backend namespace or container"),
    ],
)
def test_a_shape_that_no_lab_can_have_is_refused(wishes, message):
    with pytest.raises(InputError, match=message):
        plan_nodes(LabSpec(**wishes))


@pytest.mark.parametrize(
    ("where", "name"),
    [
        ({"node": "node4"}, "node4"),
        ({"node": "node4", "rail": 0}, "node4"),
        ({"node": "node4", "rail": 1}, "node4/data1"),
        ({"switch": "spine2"}, "spine2"),
        ({"link": "spine2, leaf3"}, "leaf3,spine2"),
        ({"link": ("leaf3", "spine2")}, "leaf3,spine2"),
    ],
)
def test_a_target_is_found_again_by_its_name(where, name):
    target = choose_target(ROUTED, **where)
    assert target.name == name
    assert target_named(ROUTED, name) == target


@pytest.mark.parametrize(
    ("topology", "where", "message"),
    [
        (ROUTED, {}, "exactly one of --node, --switch and --link"),
        (ROUTED, {"node": "node1", "switch": "leaf1"}, "exactly one of"),
        (ROUTED, {"switch": "leaf1", "rail": 0}, "--rail goes with --node"),
        (ROUTED, {"node": "node1", "rail": -1}, "no rail -1; its rails are 0 to 1"),
        (ROUTED, {"node": "node6"}, "its nodes are node1 to node5"),
        (ROUTED, {"switch": "leaf5"}, "its leaves end at leaf4 and its spines at spine2"),
        (ROUTED, {"link": "leaf1"}, "a link is named by its two switches"),
        (ROUTED, {"link": "leaf1,leaf2"}, "no link joins leaf1 and leaf2"),
        (ROUTED, {"link": "node1,leaf1"}, "no switch 'node1'"),
        (Topology(2), {"node": "node1", "rail": 1}, "its only rail is 0"),
        (Topology(2, rails=2), {"link": "leaf1,spine1"}, "the lab has no switches"),
    ],
)
def test_a_target_that_the_lab_lacks_is_refused(topology, where, message):
    with pytest.raises(InputError, match=message):
        choose_target(topology, **where)


@pytest.mark.parametrize("name", sorted(set(faults.FAULTS) - {"loss", "blocked-port", "mtu-mismatch", "link-down"}))
def test_a_fault_of_nodes_is_refused_between_switches(name):
    for target in ROUTED.switches[0], ROUTED.links[0]:
        with pytest.raises(InputError, match="a switch or a link can have blocked-port, loss, mtu-mismatch, link-down"):
            faults.fault_on(name, target)
