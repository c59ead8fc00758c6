"""Faults between hosts that are themselves sound, as transfers, their retests and the paths check see them together."""

import itertools

import pytest

from rdmacheck.plan import Plan
from rdmacheck.scenarios.paths.facts import Split
from rdmacheck.scenarios.paths.job import PathsJob
from rdmacheck.topology.pairs import pairs_of
from rdmacheck.validation.retest import schedule_retests
from tests.unit.paths.fabrics import Clos, flat, problems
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


def first_round(fabric, faults, topology="ring", paths=True):
    run = fabric.run(faults, paths=paths)
    for pair in pairs_of(topology, list(run.hosts)):
        transfer(run, *pair, faults.get(frozenset(pair)))
    return run


def validated(fabric, faults, topology="ring", paths=True):
    run = first_round(fabric, faults, topology, paths)
    for job in schedule_retests(Plan(), run):
        pair = [end.host for end in job.ends]
        if isinstance(job, PathsJob):
            job.id = len(run.jobs)
            run.jobs.append(job)
            fabric.record(run, [job], faults)
        elif job.retest_of:
            transfer(run, *pair, faults.get(frozenset(pair)), retest_of=job.retest_of, probe=job.probe)
    return problems(run)


@pytest.mark.parametrize("paths", [True, False])
@pytest.mark.parametrize("topology", ["ring", "mesh"])
@pytest.mark.parametrize("cause", ["loss", "blocked-port"])
def test_a_split_is_one_finding_that_names_the_two_groups_and_no_host(cause, topology, paths):
    found = validated(flat(6), dict.fromkeys(ACROSS, cause), topology, paths)
    assert [(finding.host, finding.cause) for finding in found] == [(None, cause)], [each.message for each in found]
    assert sorted(found[0].require(Split).groups) == HALVES


def test_a_dead_pair_that_the_ring_never_joins_is_found():
    (finding,) = validated(flat(4), {frozenset(("node1", "node3")): "blocked-port"})
    assert (finding.verdict, finding.host, finding.cause) == ("fail", None, "blocked-port")
    assert "node1 mlx5_0/1 and node3 mlx5_0/1" in finding.message


@pytest.mark.parametrize("paths", [True, False])
def test_a_blocked_port_is_named_and_gets_its_advice_once(paths):
    faults = {frozenset(("node2", other)): "blocked-port" for other in ("node1", "node3", "node4")}
    (finding,) = validated(flat(4), faults, paths=paths)
    assert (finding.host, finding.cause) == ("node2", "blocked-port")
    assert finding.message.count("Look for a firewall rule") == 1


@pytest.mark.parametrize(
    ("fabric", "faults", "is_probed"),
    [
        (flat(4), {}, False),
        (flat(3), {frozenset(("node1", "node2")): "loss"}, False),
        (Clos(3, rails=1), {frozenset(("node1", "node2")): "loss"}, True),
    ],
    ids=["healthy", "three on a subnet", "three behind routers"],
)
def test_without_paths_the_fabric_is_probed_only_where_it_may_explain_a_failure(fabric, faults, is_probed):
    retests = schedule_retests(Plan(), first_round(fabric, faults, paths=False))
    assert any(isinstance(job, PathsJob) for job in retests) == is_probed
