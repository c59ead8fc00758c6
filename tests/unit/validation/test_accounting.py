"""The exact rule. The usual transfer is 40 packets of 1,068 bytes out, and 10 ACKs of 48 back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdmacheck.evidence.run import Failure, Folder
from tests.unit.validation.evidence import PMA, RXE, START, add_transfer, port, reading, run_of, worst

SILENT = dict.fromkeys(RXE.values(), 0)
RESENT_ONE = {
    "a": {"sent_pkts": 41, "sent_bytes": 43788, "rcvd_pkts": 11, "rcvd_bytes": 528, "completer_retry_err": 1},
    "b": {"rcvd_pkts": 41, "rcvd_bytes": 43788, "sent_pkts": 11, "sent_bytes": 528, "duplicate_request": 1},
}
LOST_ONE = {"a": {"sent_pkts": 41, "sent_bytes": 43788, "completer_retry_err": 1}}


def judged(growth=None, ends=({}, {}), kinds=("rxe-7.3", "rxe-7.3"), plan=None, **fields):
    run = run_of({"a": port(kinds[0]), "b": port(kinds[1])}, plan)
    add_transfer(run, "a", "b", growth, ends, **fields)
    return worst(run)


def test_a_pass_explains_its_total():
    result = judged(size=4097)
    assert result.verdict == "pass"
    assert "(40,970 payload + 2,200 headers + 30 padding + 480 acknowledgements + 0 resends)" in result.message
    assert result.details["counted"]["responder"]["rx_bytes"] == 43_200


@pytest.mark.parametrize(
    ("growth", "ends", "expected", "words"),
    [
        ({"a": SILENT, "b": SILENT}, ({}, {}), ("fail", "counter-skew", None), "counted 0 packets sent"),
        ({"b": {"rcvd_bytes": 42721}}, ({}, {}), ("fail", "counter-skew", "b"), "42,721 bytes received where 42,720"),
        ({"a": {"sent_pkts": 39}}, ({}, {}), ("fail", "counter-skew", "a"), "the counters are wrong"),
        ({"b": {"rcvd_pkts": 39, "rcvd_bytes": 41652}}, ({}, {}), ("fail", "counter-skew", "b"), "nothing was resent"),
        ({"b": {"rcvd_pkts": 41, "rcvd_bytes": 43000}}, ({}, {}), ("unknown", "undetermined", None), "Other traffic"),
        ({"a": {"rcvd_pkts": 9, "rcvd_bytes": 432}}, ({}, {}), ("fail", "loss", None), "later acknowledgements"),
        (LOST_ONE, ({}, {}), ("fail", "loss", None), "42,720 of 43,788 bytes; 1 packet was lost on the way and resent"),
        (RESENT_ONE, ({}, {}), ("warn", None, "a"), "1 packet resent"),
        (
            {**RESENT_ONE, "b": {**RESENT_ONE["b"], "rcvd_bytes": 43000}},
            ({}, {}),
            ("fail", "counter-skew", None),
            "43,788 bytes sent, but b rxe0/1 counted 43,000",
        ),
        ({}, ({}, {"verified": 9, "damaged": 1, "damage": "byte 7"}), ("fail", "undetermined", None), "corrupt"),
        ({}, ({}, {"duplicates": 1}), ("fail", "undetermined", None), "1 message twice"),
        ({}, ({}, {"verified": 9}), ("fail", "undetermined", None), "got 9 of 10 messages"),
        ({"a": {"send_err": 2}}, ({}, {}), ("warn", None, "a"), "a send_err +2"),
        ({"b": {"rcvd_bytes": -5}}, ({}, {}), ("unknown", "undetermined", "b"), "went backwards"),
        ({"b": {"rcvd_pkts": 2**64 - 1 - START}}, ({}, {}), ("unknown", "undetermined", "b"), "b rxe0/1"),
        ({}, ({"failure": Failure("device", "no memory")}, {}), ("unknown", "undetermined", None), "no memory"),
    ],
)
def test_the_exact_rule(growth, ends, expected, words):
    result = judged(growth, ends)
    assert (result.verdict, result.cause, result.host) == expected
    assert words in result.message


@given(
    host=st.sampled_from("ab"),
    counter=st.sampled_from(list(RXE.values())),
    error=st.integers(-5000, 5000).filter(bool),
    workload=st.sampled_from([("rc", "send"), ("rc", "read"), ("rc", "write_imm"), ("uc", "write"), ("ud", "send")]),
    size=st.integers(0, 1024),
)
def test_no_single_wrong_counter_passes(host, counter, error, workload, size):
    run = run_of({"a": port(), "b": port()})
    records = add_transfer(run, "a", "b", transport=workload[0], op=workload[1], size=size)
    records["ab".index(host)].readings[1].folders["hw_counters"].values[counter] += error
    assert worst(run).verdict in ("fail", "unknown")


def test_recovered_loss_can_be_made_a_warning_and_unrecovered_loss_cannot():
    plan = {"recovered_loss": "warn"}
    assert judged(LOST_ONE, plan=plan).verdict == "warn"
    assert judged(LOST_ONE, ({}, {"verified": 9}), plan=plan).verdict == "fail"


def test_without_byte_counters_packets_are_accounted_for_and_the_result_says_so():
    old = ("rxe-6.12", "rxe-6.12")
    assert "Bytes were not checked" in judged(kinds=old).message
    assert judged({"b": {"rcvd_pkts": 39}}, kinds=old).verdict == "fail"
    mixed = ("rxe-7.3", "rxe-6.12")
    assert "Only packets were checked on b rxe0/1" in judged(kinds=mixed).message
    assert judged({"a": {"sent_bytes": 1}}, kinds=mixed).verdict == "fail"


def test_nftables_counters_that_were_asked_for_and_refused_are_unknown():
    run = run_of({"a": port("rxe-6.12"), "b": port("rxe-6.12")})
    for each in add_transfer(run, "a", "b")[0].readings:
        each.folders["nftables"] = Folder(errors={"*": "needs CAP_NET_ADMIN"})
    result = worst(run)
    assert (result.verdict, "needs CAP_NET_ADMIN" in result.message) == ("unknown", True)


def test_loopback_on_hardware_is_no_pass_since_its_counters_may_stand_still():
    run = run_of({"a": port("mlx5")})
    add_transfer(run, "a", "a", {"a": {f"counters/{name}": 0 for name in PMA.values()}}, rule="bounded")
    assert worst(run).verdict == "unknown"


@pytest.mark.parametrize(("other_packets", "verdict"), [(1500, "warn"), (5000, "fail")])
def test_a_shared_port_is_allowed_its_measured_background_and_no_more(other_packets, verdict):
    run = run_of({"a": port(), "b": port()})
    before, after = add_transfer(run, "a", "b", {"a": {"sent_pkts": 40 + other_packets}})[0].readings
    survey = run.hosts["a"].ports[0]
    before.earlier = reading(survey, {"sent_pkts": -100}, -0.1)
    after.earlier = reading(survey, {"sent_pkts": other_packets - 60}, 0.9)
    result = worst(run)
    assert (result.verdict, result.details["rule"]) == (verdict, "bounded")
    assert "carries 1,000 other packets a second" in result.message


@pytest.mark.parametrize(("counted_drops", "verdict"), [(3, "warn"), (2, "fail"), (4, "fail")])
def test_a_limiter_must_count_every_packet_that_it_drops(counted_drops, verdict):
    growth = {"b": {"rx_packets_cnt": 7, "rx_bytes_cnt": 7 * 152, "rx_pps_limit_drop_cnt": counted_drops}}
    result = judged(growth, ({}, {"verified": 7}), kinds=("erdma", "erdma"), transport="ud", size=100)
    assert result.verdict == verdict
