"""Who is blamed, from evidence alone."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import HostEvidence, HostProblem, Link, PerftestJob, PortId, Record
from rdmacheck.plan import Plan
from rdmacheck.validation.retest import schedule_retests
from tests.unit.validation.evidence import add_transfer, port, run_of, up, worst

GAVE_UP = {"completed": 0, "errors": {"retry_exc_err": 1}}


def cluster(names="abcd"):
    return run_of({name: port() for name in names})


def transfer(run, source, destination, lossy=False, **fields):
    growth = {source: {"sent_pkts": 41, "sent_bytes": 43788, "completer_retry_err": 1}} if lossy else {}
    add_transfer(run, source, destination, growth, **fields)


def with_retests(run, is_lossy):
    """Run a ring and its retests, with no probe of the fabric. `is_lossy` knows the truth; the checker does not."""
    names = list(run.hosts)
    for source, destination in zip(names, names[1:] + names[:1], strict=True):
        transfer(run, source, destination, is_lossy(source, destination))
    for job in schedule_retests(Plan(), run):
        hosts = [end.host for end in job.ends]
        if job.retest_of:
            transfer(run, *hosts, is_lossy(*hosts), retest_of=job.retest_of)
    return [(result.host, result.cause) for result in judge(run).results if result.verdict == "fail"]


@pytest.mark.parametrize("names", ["abc", "abcd", "abcdefgh"])
@pytest.mark.parametrize("direction", ["in", "out", "both"])
def test_one_bad_node_gives_one_finding_whichever_way_it_loses(names, direction):
    for bad in names:

        def is_lossy(source, destination, bad=bad):
            return (source == bad and direction != "in") or (destination == bad and direction != "out")

        assert with_retests(cluster(names), is_lossy) == [(bad, "loss")]


def test_two_bad_nodes_give_two_findings():
    assert sorted(with_retests(cluster("abcdef"), lambda *pair: bool({"b", "c"} & set(pair)))) == [
        ("b", "loss"),
        ("c", "loss"),
    ]


def test_a_bad_path_between_two_good_nodes_blames_neither():
    assert with_retests(cluster(), lambda *pair: pair == ("a", "b")) == [(None, "loss")]


def test_a_healthy_ring_needs_no_retest():
    run = cluster()
    assert with_retests(run, lambda *pair: False) == []
    assert len(run.jobs) == 4


def silent(run, source, destination, plain_udp=None, **fields):
    growth = {source: {"rcvd_pkts": 0, "rcvd_bytes": 0, "completer_retry_err": 6}}
    growth[destination] = dict.fromkeys(["rcvd_pkts", "rcvd_bytes", "sent_pkts", "sent_bytes"], 0)
    ends = ({**GAVE_UP, "plain_udp": True}, {"completed": 0, "verified": 0, "plain_udp": plain_udp})
    add_transfer(run, source, destination, growth, ends, **fields)


@pytest.mark.parametrize(("plain_udp", "cause"), [(True, "blocked-port"), (False, "undetermined")])
def test_silence_is_a_blocked_port_only_if_other_udp_passes(plain_udp, cause):
    run = cluster()
    silent(run, "a", "b")
    silent(run, "c", "b", plain_udp, retest_of=PortId("b", "rxe0", 1))
    result = worst(run)
    assert (result.host, result.cause) == ("b", cause)
    assert "4791" in result.message


def test_small_packets_passing_where_large_ones_vanish_is_an_mtu_on_the_path():
    run, suspect = cluster(), PortId("b", "rxe0", 1)
    silent(run, "a", "b", mtu=4096)
    transfer(run, "c", "b", retest_of=suspect)
    silent(run, "c", "b", mtu=4096, retest_of=suspect)
    assert (worst(run).host, worst(run).cause) == ("b", "mtu-mismatch")


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ([Link("ACTIVE", 1, 1)], "link-flap"),
        ([Link("DOWN", 1, 1)], "link-down"),
        ([Link("ACTIVE", 2, 0)], "device-reset"),
        ([Link(None, None, 0)], "device-reset"),
    ],
)
def test_a_link_event_explains_the_failures_around_it(links, cause):
    run = cluster()
    silent(run, "a", "b")
    transfer(run, "b", "c", lossy=True)
    run.hosts["b"].links = links
    assert schedule_retests(Plan(), run) == []
    assert [(result.host, result.cause) for result in judge(run).results] == [("b", cause)]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("ssh: connect to host d port 22: No route to host", ("fail", "host-down")),
        ("Host key verification failed.", ("unknown", "undetermined")),
        ("d: Permission denied (publickey).", ("unknown", "undetermined")),
    ],
)
def test_a_host_that_refuses_us_is_not_called_down(message, expected):
    run = cluster()
    transfer(run, "a", "b")
    run.hosts["d"] = HostEvidence(problem=HostProblem("unreachable", message))
    assert (worst(run).verdict, worst(run).cause, worst(run).host) == (*expected, "d")


def test_a_kernel_warning_fails_a_run_that_is_otherwise_sound():
    run = cluster()
    transfer(run, "a", "b")
    run.hosts["b"].kernel_complaints = ["WARNING: CPU: 0 PID: 1 at rxe_resp.c:1"]
    assert (worst(run).verdict, worst(run).check, worst(run).host) == ("fail", "kernel", "b")


def test_a_run_that_checked_nothing_or_was_cut_short_is_unknown():
    assert judge(cluster()).verdict == "unknown"
    run = cluster()
    transfer(run, "a", "b")
    run.finished = None
    assert judge(run).verdict == "unknown"
    run.finished = run.started
    run.hosts["b"].records.clear()
    assert "no evidence came from b" in worst(run).message


@pytest.mark.parametrize(
    ("measure", "measured", "verdict"),
    [("bandwidth", 99, "fail"), ("bandwidth", 100, "pass"), ("latency", 101, "fail"), ("latency", 0, "unknown")],
)
def test_floors(measure, measured, verdict):
    run = cluster("ab")
    ends = [PortId(host, "rxe0", 1) for host in "ab"]
    run.jobs.append(PerftestJob(ends=ends, ip=4, measure=measure, limit=100, size=8, count=5))
    run.hosts["a"].records.append(Record(0, 0, up(), measured=measured))
    run.hosts["b"].records.append(Record(0, 1, up()))
    assert (worst(run).check, worst(run).verdict) == (measure, verdict)
