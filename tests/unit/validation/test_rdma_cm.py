"""Which jobs go through rdma_cm, and how traffic on iWARP is judged."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import MulticastJob, TransferJob
from rdmacheck.plan import parse_plan
from rdmacheck.results.folding import fold
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import add_transfer, port, run_of, worst

ADDRESSES = {"4": "192.0.2.1"}


def iwarp(**changes):
    identity = {"driver": "erdma", "node_type": "RNIC"}
    fields = {"identity": identity, "addresses": ADDRESSES, "lacks": ["uc", "ud", "atomics", "multicast"]}
    return port("erdma", "erdma0", **(fields | changes))


def infiniband(**changes):
    return port("mlx5", "mlx5_0", link_layer="InfiniBand", lid=1, **changes)


def planned(ports, kind, **plan):
    jobs, omissions = schedule(parse_plan(plan), run_of(ports))
    return [job for job in jobs if isinstance(job, kind)], omissions


def test_iwarp_gets_the_rc_workloads_that_it_has_and_all_through_rdma_cm():
    jobs, omissions = planned({"a": iwarp(), "b": iwarp()}, TransferJob)
    assert {(job.op, job.through_cm) for job in jobs} == {("send", True), ("write", True), ("read", True)}
    assert all(each.excused for each in omissions)


def test_iwarp_is_never_paired_with_roce():
    jobs, _ = planned({"a": iwarp(), "b": iwarp(), "c": port(), "d": port()}, TransferJob)
    assert {frozenset(end.host for end in job.ends) for job in jobs} == {frozenset("ab"), frozenset("cd")}


def test_an_iwarp_port_with_no_address_is_left_out_and_nothing_passes():
    results = judge(run_of({"a": iwarp(addresses={})})).results
    assert [result.verdict for result in results] == ["unknown", "skip"]
    assert "found none on its interface" in results[1].message


@pytest.mark.parametrize(("connect", "through_cm"), [("auto", set()), ("RDMA_CM", {"rc"})])
def test_on_roce_only_rc_goes_through_it_and_only_where_the_plan_asks(connect, through_cm):
    jobs, _ = planned({"a": port(), "b": port()}, TransferJob, connect=connect)
    assert {job.transport for job in jobs} == {"rc", "uc", "ud"}
    assert {job.transport for job in jobs if job.through_cm} == through_cm


@pytest.mark.parametrize("survey", [port(emulated="rxe-7.3"), infiniband()], ids=["emulated", "no IPoIB"])
def test_where_it_was_asked_for_and_cannot_be_had_the_result_is_unknown(survey):
    jobs, omissions = planned({"a": survey, "b": survey}, TransferJob, connect="rdma_cm", workloads=[{}])
    assert jobs == []
    assert any("rdma_cm" in each.reason and not each.excused for each in omissions)


def test_infiniband_joins_the_groups_for_which_it_has_an_ipoib_address():
    jobs, omissions = planned({host: infiniband(addresses=ADDRESSES) for host in "ab"}, MulticastJob)
    assert [(job.ip, job.through_cm) for job in jobs] == [(4, True)]
    assert any("needs an IPv6 address on the port's IPoIB interface" in each.reason for each in omissions)


def test_a_plan_cannot_choose_what_rdma_cm_chooses():
    with pytest.raises(InputError, match="the address decides the service level"):
        parse_plan({"connect": "rdma_cm", "service_level": 3})


def streamed(growth=None, ends=({}, {})):
    run = run_of({"a": iwarp(), "b": iwarp()})
    add_transfer(run, "a", "b", growth, ends, through_cm=True)
    return run


def test_delivery_on_iwarp_is_a_warning_that_the_counters_were_not_checked():
    run = streamed({"a": {"tx_packets_cnt": 7}})
    add_transfer(run, "b", "a", through_cm=True)
    (row,) = fold(judge(run).results)
    assert row.verdict == "warn"
    assert "in 2 workloads every message arrived intact, but the counters were not checked" in row.message


def test_a_counter_that_shows_less_than_the_payload_fails_its_host():
    result = worst(streamed({"b": {"rx_bytes_cnt": 40_959}}))
    assert (result.verdict, result.cause, result.host) == ("fail", "counter-skew", "b")


@pytest.mark.parametrize(
    "ends", [({}, {"verified": 9}), ({"completed": 0, "errors": {"rdma_cm_rejected": 1}}, {"verified": 0})]
)
def test_what_iwarp_did_not_deliver_fails(ends):
    assert worst(streamed(ends=ends)).verdict == "fail"
