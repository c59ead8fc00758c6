"""Multicast and PMA evidence that the lab's faults do not produce."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Failure, PmaAnswer, PmaJob, PortId, Record, RollCall
from rdmacheck.plan import parse_plan
from rdmacheck.reports.formats import drain
from rdmacheck.reports.report import Report
from rdmacheck.results.folding import fold
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import PMA, START, on_subnet, port, reading, run_of, up, worst
from tests.unit.validation.groups import COUNT, record_multicast

STRAY_GET = {"rcvd_pkts": 1, "rcvd_bytes": 308, "counters/port_rcv_packets": 1, "counters/port_rcv_data": 77}


def multicast(names="abc", copies=lambda sender, host, queue_pair, is_member: is_member, uncounted=None):
    """A run in which each queue pair got `copies` of every message."""
    run = run_of({name: port() for name in names})
    run.jobs, _ = schedule(parse_plan({"workloads": [], "pma": False, "multicast": [{"group": "239.1.1.1"}]}), run)
    record_multicast(run, run.jobs, copies, uncounted)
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


@pytest.mark.parametrize(("names", "drained"), [("ab", ""), ("abc", "a")])
def test_a_mute_sender_does_not_get_its_only_neighbour_drained(names, drained):
    run = multicast(names, lambda sender, host, _, member: member and (sender != "a" or host == "a"))
    assert drain.write(Report.of_run(run)).strip() == drained
    assert ("the sender is not ruled out" in worst(run).message) == (names == "ab")


def test_one_broken_path_between_hosts_that_send_in_no_phase_is_found():
    run = multicast("abcde", lambda sender, host, _, member: member and (sender, host) != ("c", "d"))
    assert failures(run) == [(None, "multicast-drop")]
    (repeat,) = schedule_retests(parse_plan({}), run)
    assert (repeat.repeat_of, repeat.ends[repeat.phases[0].sender].host) == (0, "c")


@pytest.mark.parametrize("bad", "ad")
def test_a_sender_that_gets_through_to_only_some_is_named_and_they_are_not(bad):
    run = multicast("abcdefgh", lambda sender, host, _, member: member and not (sender == bad and host in "bcefh"))
    assert failures(run) == [(bad, "multicast-drop")]


@pytest.mark.parametrize("missed_by", ["abcef", "bce", "ce"])
def test_receivers_that_each_miss_one_hosts_roll_call_are_not_named_and_it_is(missed_by):
    run = multicast("abcdef")
    for name in missed_by:
        run.hosts[name].records[0].roll_call = RollCall(missed=[3])
    assert failures(run) == [("d", "multicast-drop")]


def test_two_halves_that_do_not_hear_each_other_are_one_finding_with_no_host():
    run = multicast("abcdef", lambda sender, host, _, member: member and (sender in "abc") == (host in "abc"))
    assert failures(run) == [(None, "multicast-drop")]
    assert "a,b,c and d,e,f" in worst(run).message


def add_strays(run, host, phases, packets=1):
    """A monitor's Gets arrive in those phases."""
    for phase in phases:
        for later in run.hosts[host].records[0].readings[phase + 1 :]:
            later.folders["hw_counters"].values["rcvd_pkts"] += packets
            later.folders["hw_counters"].values["rcvd_bytes"] += 308 * packets


@pytest.mark.parametrize(
    ("phases", "packets", "verdict"), [([0, 2], 1, "pass"), (range(4), 1, "warn"), ([1], COUNT, "fail")]
)
def test_stray_packets_spoil_a_phase_and_not_the_port(phases, packets, verdict):
    run = multicast()
    add_strays(run, "b", phases, packets)
    assert judge(run).verdict == verdict


@pytest.mark.parametrize("more", [{"rcvd_pkts": COUNT}, {"rcvd_bytes": 14 * COUNT}], ids=["packets", "bytes"])
def test_a_busy_monitor_never_lets_a_miscounting_member_pass(more):
    run = multicast()
    add_strays(run, "b", range(4), 470)
    for phase, later in enumerate(run.hosts["b"].records[0].readings):
        for name, extra in more.items() if phase else ():
            later.folders["hw_counters"].values[name] += phase * extra
    (result,) = (result for result in judge(run).results if result.host == "b")
    assert (result.verdict, "counters were not checked" in result.message) == ("warn", True)


def test_members_too_busy_to_be_counted_share_one_row():
    run = multicast()
    for host in "bc":
        add_strays(run, host, range(4), 470)
    (row,) = (each for each in fold(judge(run).results) if each.verdict == "warn")
    assert row.message.startswith("b,c rxe0/1: in 2 tests every message arrived intact")


def test_where_no_port_can_attach_all_skip():
    run = multicast()
    for name, host in run.hosts.items():
        host.records[0].failure = Failure("peer_left", "a left", "a") if name == "c" else Failure("unsupported", "no")
    assert {result.verdict for result in judge(run).results if result.check == "multicast"} == {"skip"}


def groups(ports, **group):
    plan = parse_plan({"workloads": [], "pma": False, "multicast": [{"group": "239.1.1.1", **group}]})
    jobs, omissions = schedule(plan, run_of(ports))
    return jobs, [(job.group, "".join(end.host for end in job.ends)) for job in jobs], omissions


def test_every_rail_is_tested_and_rails_on_one_network_get_groups_of_their_own():
    apart = {name: [port(device=f"d{n}", **on_subnet(n)) for n in (0, 1)] for name in "ab"}
    joined = {name: [port(device=f"d{n}", **on_subnet(7)) for n in (0, 1)] for name in "ab"}
    assert groups(apart)[1] == [("239.1.1.1", "ab")] * 2
    assert groups(joined)[1] == [("239.1.1.1", "ab"), ("239.1.1.2", "ab")]


def test_multicast_stays_within_each_subnet_unless_the_plan_demands_more():
    ports = {name: port(**on_subnet(leaf)) for name, leaf in zip("abcde", (1, 1, 2, 2, 3), strict=True)}
    _, found, (skipped,) = groups(ports)
    assert ([hosts for _, hosts in found], skipped.excused) == (["ab", "cd"], True)
    assert groups(ports, routed=True)[1:] == ([("239.1.1.1", "abcde")], [])


def test_a_port_with_no_groups_is_left_out():
    _, found, (skipped,) = groups({"a": port(), "b": port(lacks=["multicast"]), "c": port()})
    assert (found, skipped.excused) == ([("239.1.1.1", "ac")], True)


def test_a_plan_names_its_senders_and_members():
    ports = {f"n{number}": port(**on_subnet(number // 4)) for number in range(8)}
    (job,), _, (_, unheard) = groups(ports, senders="n0", members=["n[2-4]"])
    joined, left = job.phases
    assert (joined.sender, [any(each) for each in joined.attached]) == (0, [False, False, True, True])
    assert not any(map(any, left.attached))
    assert ([end.host for end in unheard.ends], unheard.excused) == (["n4"], False)
    with pytest.raises(InputError, match="'m1' is not among the hosts"):
        parse_plan({"multicast": [{"group": "239.1.1.1", "members": ["m1"]}]}).require_hosts(list(ports))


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


def pma(kind="rxe-7.3", status="ok", saturated=(), more=None, **errors):
    """Three Gets of 308 bytes, answered rightly but for `errors`."""
    run = run_of({"a": port(kind), "b": port(kind)})
    survey = run.hosts["b"].ports[0]
    growth = {f"counters/{name}": 231 if "data" in name else 3 for name in PMA.values()}
    if kind != "mlx5":
        survey.counters["counters"].values |= {"port_xmit_data": START // 4, "port_rcv_data": START // 4}
        growth |= {"sent_pkts": 3, "rcvd_pkts": 3, "sent_bytes": 924, "rcvd_bytes": 924}
    for name, extra in (more or {}).items():
        growth[name] += extra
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
        ({"more": STRAY_GET}, "pass"),
        ({"more": {"rcvd_pkts": 3, "counters/port_rcv_packets": 3}}, "fail"),
        ({"kind": "mlx5"}, "pass"),
        ({"kind": "mlx5", "port_rcv_packets": 1}, "fail"),
        ({"kind": "mlx5", "status": "timeout"}, "skip"),
        ({"kind": "mlx5", "status": "unavailable"}, "unknown"),
    ],
)
def test_pma(options, verdict):
    assert pma(**options).verdict == verdict


@pytest.mark.parametrize(("words", "verdict"), [([72], "pass"), ([0], "fail"), ([4 * 72 + 1], "fail"), ([], "warn")])
def test_on_infiniband_the_wire_may_have_other_totals_and_must_grow_alike(words, verdict):
    """One Get is 72 words, as Chester Gillon read on a ConnectX-2."""
    run = run_of({name: port("mlx5", link_layer="InfiniBand") for name in "ab"})
    run.jobs, _ = schedule(parse_plan({"workloads": [], "multicast": []}), run)
    del run.jobs[1:]
    survey = run.hosts["b"].ports[0]
    totals = {name: 162_590_875_597 if "data" in name else 692_514_664 for name in PMA.values()}
    later = [{name: value + (grown if "data" in name else 1) for name, value in totals.items()} for grown in words]
    answers = [PmaAnswer("umad", "extended", "ok", None, fields, requests_sent=1) for fields in (totals, *later)]
    growth = {f"counters/{name}": 4 * 72 if "data" in name else 4 for name in PMA.values()}
    readings = [reading(survey, {}, 0), reading(survey, growth, 1)]
    run.hosts["a"].records.append(Record(0, 0, up(), readings, answers=answers))
    run.hosts["b"].records.append(Record(0, 1, up(), readings))
    assert (run.jobs[0].asks_twice, judge(run).verdict) == (True, verdict)
