"""The bounded rule. The usual transfer is 40 packets of 1,068 bytes of IP out, and 10 ACKs of 48 back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Gid
from rdmacheck.plan import Plan
from rdmacheck.results.folding import fold
from rdmacheck.validation.retest import schedule_retests
from tests.unit.validation.evidence import BNXT, PMA, RXE, add_transfer, port, reading, run_of, worst

WORDS_OUT = 40 * (1068 + 14) // 4


def mlx5(**figures):
    return {f"counters/{PMA[name]}": value for name, value in figures.items()}


def both_ways(out, back):
    """Both ends agree. Each is (packets, words)."""
    return {
        "a": mlx5(tx_packets=out[0], tx_bytes=out[1], rx_packets=back[0], rx_bytes=back[1]),
        "b": mlx5(rx_packets=out[0], rx_bytes=out[1], tx_packets=back[0], tx_bytes=back[1]),
    }


def transferred(growth=None, ends=({}, {}), kind="mlx5", survey=None, **fields):
    run = run_of({name: port(kind, **(survey or {})) for name in "ab"})
    add_transfer(run, "a", "b", growth, ends, **{"rule": "bounded", **fields})
    return run


def outcome(run):
    result = worst(run)
    return result.verdict, result.cause, result.host if result.verdict == "fail" else None


PASS, WARN = ("pass", None, None), ("warn", None, None)


@pytest.mark.parametrize(
    ("growth", "expected"),
    [
        ({}, PASS),
        (both_ways((40, WORDS_OUT), (40, 40 * 62 // 4)), PASS),
        (both_ways((40, WORDS_OUT), (3, 3 * 62 // 4)), PASS),
        ({"a": mlx5(tx_bytes=WORDS_OUT + 1)}, ("fail", "counter-skew", "a")),
        ({"a": mlx5(tx_bytes=40 * 1024 // 4)}, ("fail", "counter-skew", "a")),
        ({"b": mlx5(rx_bytes=WORDS_OUT // 4)}, ("fail", "counter-skew", "b")),
        ({"b": mlx5(rx_bytes=WORDS_OUT * 4)}, ("fail", "counter-skew", "b")),
        ({"b": mlx5(rx_packets=80)}, ("fail", "counter-skew", "b")),
        ({"a": mlx5(tx_bytes=0, tx_packets=0)}, ("fail", "counter-skew", "a")),
        ({"a": mlx5(tx_bytes=1000 * WORDS_OUT) | {"local_ack_timeout_err": 1}}, ("fail", "counter-skew", "a")),
        ({"a": mlx5(tx_packets=43), "b": {"out_of_sequence": 1}}, ("fail", "loss", None)),
        ({"a": {"local_ack_timeout_err": 1}}, WARN),
        ({"b": {"counters/symbol_error": 3}}, WARN),
    ],
)
def test_on_mlx5_the_bytes_follow_from_the_packets(growth, expected):
    assert outcome(transferred(growth)) == expected


def test_a_quiet_rxe_port_that_counts_ethernet_headers_fails():
    growth = {"b": {"rcvd_bytes": 40 * (1068 + 14), "sent_bytes": 10 * (48 + 14)}}
    assert outcome(transferred(growth, kind="rxe-7.3")) == ("fail", "counter-skew", "b")


def test_messages_that_never_arrive_are_loss():
    assert outcome(transferred(ends=({}, {"verified": 9})))[:2] == ("fail", "loss")


def test_a_pass_says_what_it_would_have_caught():
    result = worst(transferred())
    assert result.details["smallest_error"] == {"packets": 1, "bytes": 7}
    assert "an error of 1 packet or 7 bytes would have shown" in result.message


@given(
    kind=st.sampled_from(["mlx5", "bnxt_re", "rxe-7.3"]),
    workload=st.sampled_from([("rc", "send"), ("rc", "read"), ("rc", "fetch_add"), ("uc", "write"), ("ud", "send")]),
    figure=st.sampled_from(list(RXE)),
    sign=st.sampled_from([1, -1]),
)
def test_an_error_of_the_stated_size_never_passes(kind, workload, figure, sign):
    transport, op = workload
    run = transferred(kind=kind, transport=transport, op=op, size=8 if op == "fetch_add" else 1000)
    error = worst(run).details["smallest_error"][figure[3:]]
    host = "a" if figure.startswith("tx") != (op == "read") else "b"
    folder, names = {"mlx5": ("counters", PMA), "bnxt_re": ("hw_counters", BNXT)}.get(kind, ("hw_counters", RXE))
    if kind == "mlx5" and figure.endswith("bytes"):
        error = -(-error // 4)
    assert worst(run).verdict == "pass"
    run.hosts[host].records[0].readings[1].folders[folder].values[names[figure]] += sign * error
    assert worst(run).verdict != "pass"


#: From Juraj Liska's readings of two ConnectX-5 cards: whole 64 KiB writes, and the ACKs that came back for them.
WRITES = {"op": "write", "size": 65_536, "count": 12_403_100, "mtu": 4096}


def test_the_published_roce_totals():
    out = (16 * WRITES["count"], 66_480 * WRITES["count"] // 4)
    assert (198_451_103 - out[0], 4 * (206_139_851_296 - out[1])) == (1_503, 1_317_184)
    assert outcome(transferred(both_ways(out, (18_271_547, 18_271_547 * 62 // 4)), **WRITES)) == PASS
    with_fcs = (out[0], out[1] + out[0])
    assert outcome(transferred(both_ways(with_fcs, (18_271_547, 18_271_547 * 66 // 4)), **WRITES))[0] == "fail"


def test_the_published_infiniband_sizes():
    """4,121 bytes a data packet and 28 an ACK, from the same cards."""
    packets, survey = 16 * WRITES["count"], {"link_layer": "InfiniBand"}
    back = (13_680_303, 13_680_303 * 28 // 4)
    assert outcome(transferred(both_ways((packets, packets * 4121 // 4), back), survey=survey, **WRITES)) == PASS
    assert outcome(transferred(both_ways((packets, packets * 4122 // 4), back), survey=survey, **WRITES))[0] == "fail"


TAGGED = {"gids": {"4": Gid("0000:0000:0000:0000:0000:ffff:c000:0201", 1, is_tagged=True)}}


@pytest.mark.parametrize(
    "unmeasured", [{"ip": 6}, {"survey": TAGGED}, {"transport": "uc"}, {"transport": "ud", "size": 1024, "count": 40}]
)
def test_an_unmeasured_kind_of_packet_fails_only_a_port_that_is_unlike_its_peer(unmeasured):
    def four_more_a_packet(*hosts):
        run = transferred(**unmeasured)
        for host, name in zip("ab", ("port_xmit_data", "port_rcv_data"), strict=True):
            run.hosts[host].records[0].readings[1].folders["counters"].values[name] += 40 * (host in hosts)
        return outcome(run)

    assert four_more_a_packet() == PASS
    assert four_more_a_packet("a", "b") == WARN
    assert four_more_a_packet("b") == ("fail", "counter-skew", "b")


@pytest.mark.parametrize(("kind", "silent"), [("mlx5", mlx5(tx_bytes=0, rx_bytes=0)), ("bnxt_re", {"tx_bytes": 0})])
def test_atomics_must_move_the_byte_counters(kind, silent):
    assert outcome(transferred({"a": silent, "b": silent}, kind=kind, op="fetch_add", size=8))[0] == "fail"


@pytest.mark.parametrize(
    ("op", "counter", "grown", "expected"),
    [
        ("write", "rx_write_requests", 10, PASS),
        ("write", "rx_write_requests", 0, ("fail", "counter-skew", "b")),
        ("read", "rx_read_requests", 0, WARN),
    ],
)
@pytest.mark.parametrize("start", [5, 2**32 - 3], ids=["plainly", "across a wrap"])
def test_the_responders_request_counter_is_a_witness(op, counter, grown, expected, start):
    run = transferred(op=op)
    run.hosts["b"].ports[0].counters["hw_counters"].values[counter] = start
    run.hosts["b"].records[0].readings[1].folders["hw_counters"].values[counter] = (start + grown) % 2**32
    assert outcome(run) == expected


def test_where_headers_are_unknown_the_two_ends_must_count_alike():
    def counting(**extra):
        growth = {"a": {}, "b": {}}
        for name, more in extra.items():
            host, figure = name.split("_", 1)
            packets, size = (40, 1068) if name in ("a_tx_bytes", "b_rx_bytes") else (10, 48)
            growth[host][figure] = packets * (size + more)
        return outcome(transferred(growth, kind="bnxt_re"))

    assert counting(a_tx_bytes=18, a_rx_bytes=18, b_tx_bytes=18, b_rx_bytes=18) == PASS
    assert counting(a_tx_bytes=4, b_tx_bytes=4) == PASS
    assert counting(a_tx_bytes=14, a_rx_bytes=14) == ("fail", "counter-skew", None)


def repeated(run, growth_of):
    """Make the repeat that is asked for. `growth_of` takes its packets out, and gives what differs."""
    (job,) = schedule_retests(Plan(), run)
    assert (job.ends, job.retest_of) == (run.jobs[0].ends, None)
    add_transfer(run, "a", "b", growth_of(4 * job.count), rule=job.rule, count=job.count, repeat_of=job.repeat_of)
    return [(result.verdict, result.host) for result in judge(run).results]


def with_strays(packets, strays, size=308):
    return {"b": {"rcvd_pkts": packets + strays, "rcvd_bytes": packets * 1068 + strays * size}}


@pytest.mark.parametrize("rule", ["auto", "bounded"])
@pytest.mark.parametrize("strays", [1, 17])
def test_stray_packets_cause_a_repeat_and_no_finding(rule, strays):
    run = transferred(with_strays(40, strays), kind="rxe-7.3", rule=rule)
    assert (worst(run).verdict, worst(run).host) == ("unknown", None)
    assert repeated(run, lambda packets: with_strays(packets, 5)) == [("pass", "a")]


@pytest.mark.parametrize(("share", "expected"), [(1.0, ("fail", "b")), (0.1, ("warn", "a"))])
def test_a_surplus_that_comes_again_is_no_pass(share, expected):
    run = transferred(with_strays(40, 40, 1068), kind="rxe-7.3", rule="auto")
    assert repeated(run, lambda packets: with_strays(packets, int(share * packets), 1068)) == [expected]


@pytest.mark.parametrize(("signs", "verdict"), [({}, "unknown"), ({"roce_adp_retrans": 16}, "fail")])
def test_more_sent_than_received_is_never_passed_and_is_tried_again(signs, verdict):
    run = transferred({"a": mlx5(tx_packets=144, tx_bytes=144 * 122 // 4) | signs}, size=64, count=128)
    assert (worst(run).verdict, bool(schedule_retests(Plan(), run))) == (verdict, True)


def busy(rate, count=10, skew=0):
    """b is polled `rate` times a second, throughout a job of one second."""
    run = run_of({"a": port(), "b": port()})
    growth = with_strays(4 * count, rate)
    growth["b"]["rcvd_bytes"] += skew * 4 * count
    before, after = add_transfer(run, "a", "b", growth, count=count)[1].readings
    survey, polls = run.hosts["b"].ports[0], {"rcvd_pkts": rate, "rcvd_bytes": 308 * rate}
    before.earlier = reading(survey, {name: -size for name, size in polls.items()}, -1.0)
    after.earlier = reading(survey, {name: growth["b"][name] - size for name, size in polls.items()}, 0.0)
    return run


def test_on_a_busy_port_only_a_transfer_that_stands_out_passes():
    assert (worst(busy(10)).verdict, "counters were not checked" in worst(busy(10)).message) == ("warn", True)
    (longer,) = schedule_retests(Plan(), busy(10))
    assert worst(busy(10, longer.count)).verdict == "pass"
    assert worst(busy(10, longer.count, skew=14)).verdict != "pass"


def test_the_warnings_of_a_busy_cluster_share_one_row():
    run = busy(470)
    for _ in range(3):
        add_transfer(run, "a", "b", with_strays(40, 470))[1].readings[:] = run.hosts["b"].records[0].readings
    (row,) = (each for each in fold(judge(run).results) if each.verdict == "warn")
    assert "in 4 tests every message arrived intact, but the counters were not checked" in row.message
    assert worst(run).details["counters_checked"] is False


@pytest.mark.parametrize(("rate", "verdict", "repeats"), [(0, "unknown", 1), (3, "unknown", 1), (470, "warn", 0)])
def test_bursts_that_a_watch_missed_show_between_the_survey_and_the_first_job(rate, verdict, repeats):
    run = transferred(with_strays(40, 17), kind="rxe-7.3", rule="auto")
    survey, (before, _) = run.hosts["b"].ports[0], run.hosts["b"].records[0].readings
    before.folders["hw_counters"].values |= survey.counters["hw_counters"].values
    survey.counters["hw_counters"].values["rcvd_pkts"] -= 5 * rate
    survey.at = before.at - 5
    assert (worst(run).verdict, len(schedule_retests(Plan(), run))) == (verdict, repeats)


def test_no_repeat_is_made_where_no_fair_amount_would_stand_out():
    assert (worst(busy(470)).verdict, schedule_retests(Plan(), busy(470))) == ("warn", [])
