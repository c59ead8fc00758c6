"""Faults between hosts that are themselves sound, as transfers, their retests and the paths check see them together."""

import itertools

import pytest

from rdmacheck.plan import Plan
from rdmacheck.scenarios.paths.facts import Split
from rdmacheck.topology.pairs import pairs_of
from rdmacheck.validation.retest import schedule_retests
from tests.unit.paths.fabrics import Clos, problems
from tests.unit.validation.evidence import PMA, add_transfer

HALVES = [["node1", "node2", "node3"], ["node4", "node5", "node6"]]
ACROSS = set(map(frozenset, itertools.product(*HALVES)))


def transfer(run, source, destination, cause, **fields):
    growth, ends = {}, ({}, {})
    if cause == "loss":
        growth = {source: {"counters/port_xmit_packets": 43}, destination: {"out_of_sequence": 1}}
    elif cause == "blocked-port":
        growth = {destination: {f"counters/{name}": 0 for name in PMA.values()}}
        growth[source] = {"counters/port_rcv_packets": 0, "counters/port_rcv_data": 0, "local_ack_timeout_err": 6}
        gave_up = {"completed": 0, "verified": 0, "plain_udp": True}
        ends = ({**gave_up, "errors": {"retry_exc_err": 1}}, gave_up)
    add_transfer(run, source, destination, growth, ends, rule="bounded", **fields)


def validated(nodes, faults, topology="ring"):
    run = Clos(nodes, rails=1, leaves=0).run(faults)
    for pair in pairs_of(topology, list(run.hosts)):
        transfer(run, *pair, faults.get(frozenset(pair)))
    for job in schedule_retests(Plan(), run):
        pair = [end.host for end in job.ends]
        if job.retest_of:
            transfer(run, *pair, faults.get(frozenset(pair)), retest_of=job.retest_of, probe=job.probe)
    return problems(run)


@pytest.mark.parametrize("topology", ["ring", "mesh"])
@pytest.mark.parametrize("cause", ["loss", "blocked-port"])
def test_a_split_is_one_finding_that_names_the_two_groups_and_no_host(cause, topology):
    found = validated(6, dict.fromkeys(ACROSS, cause), topology)
    assert [(finding.host, finding.cause) for finding in found] == [(None, cause)], [each.message for each in found]
    assert sorted(found[0].require(Split).groups) == HALVES


def test_a_dead_pair_that_the_ring_never_joins_is_found():
    (finding,) = validated(4, {frozenset(("node1", "node3")): "blocked-port"})
    assert (finding.verdict, finding.host, finding.cause) == ("fail", None, "blocked-port")
    assert "node1 mlx5_0/1 and node3 mlx5_0/1" in finding.message
