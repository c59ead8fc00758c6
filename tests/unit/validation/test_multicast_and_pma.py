"""Multicast and PMA evidence that the lab's faults do not produce."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Delivery, PmaAnswer, PmaJob, PortId, Record, RollCall
from rdmacheck.plan import parse_plan
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import PMA, START, port, reading, run_of, up, worst

COUNT, PACKET_BYTES = 16, 252


def multicast(names="abc", copies=lambda sender, host, queue_pair, is_member: is_member, uncounted=None):
    """A run in which each queue pair got `copies` of every message."""
    run = run_of({name: port() for name in names})
    run.jobs, _ = schedule(parse_plan({"workloads": [], "pma": False, "multicast": [{"group": "239.1.1.1"}]}), run)
    job = run.jobs[0]
    for end, host in enumerate(names):
        survey, sent, arrived = run.hosts[host].ports[0], 0, 0
        record = Record(0, end, up(), [reading(survey, {}, 0)])
        for phase in job.phases:
            got = [copies(names[phase.sender], host, index, phase.attached[end][index]) for index in (0, 1)]
            record.deliveries.append([Delivery(COUNT * bool(each), COUNT * each) for each in got])
            sent += COUNT * (phase.sender == end)
            arrived += COUNT * any(phase.attached[end]) * (host != uncounted)
            growth = {"sent_pkts": sent, "sent_bytes": sent * PACKET_BYTES}
            growth |= {"rcvd_pkts": arrived, "rcvd_bytes": arrived * PACKET_BYTES}
            record.readings.append(reading(survey, growth, len(record.readings)))
        record.completed = sent + job.roll_call
        calls = {other: copies(name, host, 1, True) for other, name in enumerate(names) if other != end}
        if job.roll_call:
            record.roll_call = RollCall([e for e in calls if not calls[e]], [e for e in calls if calls[e] > 1])
        run.hosts[host].records.append(record)
    return run


def failures(run):
    return [(result.host, result.cause) for result in judge(run).results if result.verdict != "pass"]


@pytest.mark.parametrize("names", ["a", "ab", "abc", "abcde"])
def test_sound_multicast_passes_on_any_number_of_hosts(names):
    assert failures(multicast(names)) == []


@pytest.mark.parametrize("names", ["abc", "abcde"])
@pytest.mark.parametrize(("times", "cause"), [(0, "multicast-drop"), (2, "multicast-duplicate")])
def test_every_host_is_tested_as_a_receiver(names, times, cause):
    for bad in names:
        run = multicast(
            names, lambda sender, host, _, member, bad=bad: member * (times if host == bad != sender else 1)
        )
        assert failures(run) == [(bad, cause)]


@pytest.mark.parametrize("bad", ["a", "b", "c", "d", "e", "ab", "bd", "cd"])
def test_senders_that_nobody_hears_are_blamed_and_not_their_receivers(bad):
    run = multicast("abcde", lambda sender, host, _, member: member and (sender not in bad or host == sender))
    assert sorted(failures(run)) == [(host, "multicast-drop") for host in bad]


@pytest.mark.parametrize(("names", "bad"), [("abc", "ab"), ("abc", "ac"), ("abc", "bc"), ("abcd", "abc")])
@pytest.mark.parametrize(("times", "cause"), [(0, "multicast-drop"), (2, "multicast-duplicate")])
def test_each_of_several_bad_receivers_is_named_and_the_sound_one_is_not(names, bad, times, cause):
    run = multicast(names, lambda sender, host, _, member: member * (times if host in bad and host != sender else 1))
    assert sorted(failures(run)) == [(host, cause) for host in bad]


def test_one_broken_path_between_hosts_that_send_in_no_phase_is_found():
    run = multicast("abcde", lambda sender, host, _, member: member and (sender, host) != ("c", "d"))
    assert failures(run) == [("d", "multicast-drop")]


def test_a_roll_call_that_nobody_heard_fails_and_blames_no_host():
    run = multicast()
    for end, host in enumerate(run.hosts.values()):
        host.records[0].roll_call = RollCall(missed=[other for other in range(3) if other != end])
    assert failures(run) == [(None, "multicast-drop")]


def test_a_missing_roll_call_is_no_pass():
    run = multicast()
    run.hosts["c"].records[0].roll_call = None
    assert judge(run).verdict == "unknown"


def test_a_network_that_carries_no_multicast_blames_no_host():
    assert failures(multicast(copies=lambda sender, host, _, member: member and sender == host)) == [
        (None, "multicast-drop")
    ]


@pytest.mark.parametrize(
    ("copies", "words"),
    [
        (lambda s, host, index, member: member and (s, host, index) != ("a", "a", 0), "should hear 16"),
        (lambda s, host, index, member: member and (s, host, index) != ("a", "a", 1), "a member got 0 of 16"),
        (lambda s, host, index, member: member or host == "a", "a former member got 16 messages"),
    ],
    ids=["the sender does not hear itself", "its neighbour does not", "leaving has no effect"],
)
def test_local_delivery_is_judged_too(copies, words):
    result = worst(multicast(copies=copies))
    assert (result.verdict, result.host) == ("fail", "a")
    assert words in result.message


def test_delivery_that_the_counters_missed_fails():
    assert failures(multicast(uncounted="b")) == [("b", "counter-skew")]


def pma(kind="rxe-7.3", status="ok", saturated=(), **errors):
    """Three Gets of 308 bytes, answered rightly but for `errors`."""
    run = run_of({"a": port(kind), "b": port(kind)})
    survey = run.hosts["b"].ports[0]
    growth = {f"counters/{name}": 231 if "data" in name else 3 for name in PMA.values()}
    if kind != "mlx5":
        survey.counters["counters"].values |= {"port_xmit_data": START // 4, "port_rcv_data": START // 4}
        growth |= {"sent_pkts": 3, "rcvd_pkts": 3, "sent_bytes": 924, "rcvd_bytes": 924}
    crossed = {"port_xmit_packets": 2, "port_xmit_data": 154, "port_rcv_packets": 3, "port_rcv_data": 231}
    fields = {name: survey.counters["counters"].values[name] + crossed[name] + errors.get(name, 0) for name in crossed}
    answers = [PmaAnswer("ud", name, status, "why", requests_sent=1) for name in ("info", "counters", "extended")]
    answers[-1].fields, answers[-1].saturated = fields, list(saturated)
    run.jobs.append(PmaJob(ends=[PortId(host, "rxe0", 1) for host in "ab"], ip=4))
    readings = [reading(survey, {}, 0), reading(survey, growth, 1)]
    run.hosts["a"].records.append(Record(0, 0, up(), readings, answers=answers))
    run.hosts["b"].records.append(Record(0, 1, up(), readings))
    return next(result for result in judge(run).results if result.check == "pma")


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "pass"),
        ({"port_rcv_data": -1}, "fail"),
        ({"port_xmit_packets": 1}, "fail"),
        ({"port_xmit_data": 3 * START // 4}, "fail"),
        ({"status": "timeout"}, "unknown"),
        ({"status": "unavailable"}, "unknown"),
        ({"saturated": ["port_xmit_data"]}, "unknown"),
        ({"kind": "mlx5"}, "pass"),
        ({"kind": "mlx5", "port_rcv_packets": 1}, "fail"),
        ({"kind": "mlx5", "status": "timeout"}, "skip"),
        ({"kind": "mlx5", "status": "unavailable"}, "unknown"),
    ],
)
def test_pma(options, verdict):
    assert pma(**options).verdict == verdict
