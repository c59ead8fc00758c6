"""A subnet with too many hosts for one multicast job."""

import ipaddress
from collections import Counter, defaultdict

import msgspec
import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Delivery, Failure, HostProblem
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.plan import parse_plan
from rdmacheck.reports.formats import drain
from rdmacheck.reports.page.grid import grids_of
from rdmacheck.reports.report import Report
from rdmacheck.results.folding import fold
from rdmacheck.scenarios.multicast.dealing import overlapping
from rdmacheck.topology.groups import joined_groups
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import on_subnet, port, run_of, worst
from tests.unit.validation.groups import record_multicast
from tests.unit.validation.stand_in import load_of

GROUP = "239.1.1.1"


def planned(hosts, groups=(GROUP,), rails=1, **keys):
    plan = parse_plan({"workloads": [], "pma": False, "multicast": [{"group": each, **keys} for each in groups]})
    ports = [port(device=f"rxe{rail}") for rail in range(rails)]
    run = run_of({f"n{number}": ports for number in range(hosts)}, plan.to_json())
    run.jobs, run.omissions = schedule(plan, run)
    return run


def carried(times, hosts=50, retests=True, **keys):
    """Both rounds of a run in which each message from one host reaches another `times(sender, receiver)`."""

    def copies(sender, host, _queue_pair, is_member):
        return is_member * (1 if sender == host else times(int(sender[1:]), int(host[1:])))

    run = planned(hosts, **keys)
    record_multicast(run, run.jobs, copies)
    if retests:
        second = schedule_retests(parse_plan(run.plan), run)
        run.jobs += second
        record_multicast(run, second, copies)
    return run


def sound(_sender, _receiver):
    return 1


def failures(run):
    return [(result.host, result.cause) for result in judge(run).results if result.verdict != "pass"]


def drained(run):
    return drain.write(Report.of_run(run)).strip()


@pytest.mark.parametrize("most", [3, 4, 5, 16])
def test_every_port_is_in_few_small_sets_and_no_split_lies_between_them(most):
    for count in [*range(most + 1, 70), 256, 512, 513, 1000]:
        sets = overlapping(range(count), most)
        assert all(3 <= len(set(each)) == len(each) <= most for each in sets)
        assert joined_groups(sets) == [frozenset(range(count))]
        assert set(Counter(port for each in sets for port in each).values()) <= ({2} if most > 4 else {2, 3, 4})


def test_every_host_meets_hosts_from_all_over_the_subnet():
    far = [job for job in planned(1024).jobs if len({int(end.host[1:]) // 32 for end in job.ends}) >= 14]
    assert len({end for job in far for end in job.ends}) == 1024


def test_up_to_the_bound_a_subnet_is_one_job_and_is_stored_as_it_always_was():
    (job,) = planned(16).jobs
    assert (job.group, len(job.ends), "dealing" in msgspec.to_builtins(job)) == (GROUP, 16, False)
    assert [len(planned(17).jobs), len(planned(17, hosts_per_job=17).jobs)] == [4, 1]


@pytest.mark.parametrize(
    "groups",
    [
        ("239.1.1.1", "239.1.1.2", "239.129.1.9", "238.1.1.20"),
        ("239.255.255.250", "224.127.255.252"),
        ("ff05::1", "ff08::1:0:5", "ff05::ffff:fffd"),
    ],
)
def test_no_two_jobs_have_one_ethernet_address_and_each_keeps_its_scope(groups):
    jobs = planned(40, groups, rails=3).jobs
    addresses = [ipaddress.ip_address(job.group) for job in jobs]
    assert len({int(each) % 2 ** (23 if each.version == 4 else 32) for each in addresses}) == len(jobs)
    assert len(jobs) == 6 * 3 * len(groups)
    assert {str(each)[:4] for each in addresses} == {each[:4] for each in groups}
    assert set(groups) <= {job.group for job in jobs}
    parse_plan({"multicast": [{"group": job.group} for job in jobs]})


def test_an_address_that_a_plan_lists_twice_is_not_used_by_both_at_once():
    jobs = planned(40, (GROUP, GROUP)).jobs
    assert len({job.group for job in jobs}) == len(jobs)


@pytest.mark.parametrize("routed", [(True, False), (False, True)])
def test_a_routed_group_and_its_leaves_do_not_use_one_address_at_once(routed):
    run = run_of({f"n{number}": port(**on_subnet(number // 4)) for number in range(40)})
    entries = [{"group": GROUP, "routed": each} for each in routed]
    jobs, _ = schedule(parse_plan({"workloads": [], "pma": False, "multicast": entries}), run)
    assert {job.group for job in jobs if job.is_dealt}.isdisjoint(job.group for job in jobs if not job.is_dealt)


def test_a_pass_says_what_it_covers_and_is_the_same_once_saved(tmp_path):
    save_run(carried(sound), tmp_path / "run.json")
    results = judge(load_run(tmp_path / "run.json")).results
    (row,) = fold(results)
    assert (row.verdict, {result.test for result in results}) == ("pass", {("multicast", GROUP)})
    assert row.message.endswith("Hosts were tried in overlapping sets of at most 13, and not each with every other.")


@pytest.mark.parametrize("bad", [0, 13, 30, 49])
@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (lambda bad, _, receiver: receiver != bad, "multicast-drop"),
        (lambda bad, sender, _: sender != bad, "multicast-drop"),
        (lambda bad, *ends: bad not in ends, "multicast-drop"),
        (lambda bad, _, receiver: 1 + (receiver == bad), "multicast-duplicate"),
    ],
    ids=["deaf", "mute", "cut off", "hears double"],
)
def test_a_bad_host_is_one_finding(bad, times, cause):
    run = carried(lambda *ends: times(bad, *ends))
    assert (failures(run), drained(run)) == ([(f"n{bad}", cause)], f"n{bad}")


@pytest.mark.parametrize(
    "side",
    [range(25), range(12), range(11, 26), range(0, 50, 2), range(0, 50, 4), (3, 4), (0, 49), (5, 20, 44)],
    ids=str,
)
def test_a_split_is_one_finding_with_no_host(side):
    run = carried(lambda sender, receiver: (sender in side) == (receiver in side), groups=(GROUP, "ff05::1"))
    assert failures(run) == [(None, "multicast-drop")]
    assert "these groups of hosts hear their own multicast" in worst(run).message


def test_a_split_does_not_hide_a_deaf_host():
    run = carried(lambda sender, receiver: (sender < 25) == (receiver < 25) and receiver != 40)
    assert set(failures(run)) == {("n40", "multicast-drop"), (None, "multicast-drop")}


def test_hosts_that_are_each_cut_off_are_drained_only_once_they_have_missed_each_other_too():
    def times(*ends):
        return {0, 49}.isdisjoint(ends)

    before, after = carried(times, retests=False), carried(times)
    assert failures(before) == failures(after) == [("n0", "multicast-drop"), ("n49", "multicast-drop")]
    assert (drained(before), drained(after)) == ("", "n[0,49]")


@pytest.mark.parametrize("way", [1, -1], ids=["in", "out"])
def test_a_leaf_that_passes_multicast_only_one_way_gets_no_host_blamed(way):
    run = carried(lambda *ends: [end // 16 == 1 for end in ends][::way] != [False, True], hosts=64)
    assert failures(run) == [(None, "multicast-drop")]


def test_hosts_that_lose_some_messages_in_only_one_job_are_named():
    run = carried(sound)
    for host in ("n5", "n30"):
        for phase in run.hosts[host].records[0].deliveries[:3]:
            phase[0] = Delivery(15, 15)
    assert failures(run) == [("n5", "multicast-drop"), ("n30", "multicast-drop")]


def test_a_network_that_carries_no_multicast_is_one_finding():
    assert failures(carried(lambda *_: 0, groups=(GROUP, "ff05::1"))) == [(None, "multicast-drop")]


def test_a_host_that_dies_is_one_finding():
    run = carried(sound)
    run.hosts["n0"].records, run.hosts["n0"].problem = [], HostProblem("unreachable", "Connection timed out")
    assert failures(run) == [("n0", "host-down")]


def test_sets_that_nothing_joins_are_no_pass():
    run = carried(sound)
    for host in run.hosts.values():
        host.records[1].failure, host.records[1].roll_call = Failure("unsupported", "no more groups"), None
    assert (worst(run).verdict, "nothing was sent between" in worst(run).message) == ("unknown", True)


def test_the_page_shows_a_failed_job_among_more_than_it_has_room_for():
    run = carried(lambda _, receiver: receiver != 99, hosts=100, hosts_per_job=3, retests=False)
    assert "n99" in {end.host for end in grids_of(Report.of_run(run))[0].job.ends}


def roles(run):
    """By sender, the members and the other hosts that it sends to."""
    heard, unheard = defaultdict(set), defaultdict(set)
    for job in run.jobs:
        for phase in job.phases[:-1]:
            for end, attached in zip(job.ends, phase.attached, strict=True):
                (heard if any(attached) else unheard)[job.ends[phase.sender].host].add(end.host)
    return heard, unheard


@pytest.mark.parametrize("senders", [["n7"], ["n7", "n50"], [f"n{number}" for number in range(20, 40)]])
def test_each_named_sender_still_sends_to_every_host(senders):
    run, members = planned(100, senders=senders, members="n[30-79]"), {f"n{number}" for number in range(30, 80)}
    heard, unheard = roles(run)
    assert heard == dict.fromkeys(senders, members)
    assert unheard == dict.fromkeys(senders, set(run.hosts) - members)
    assert max(len(job.ends) for job in run.jobs) <= 16
    # Jobs on one address share their senders, and so never run at once.
    assert len({(job.group, job.ends[job.phases[0].sender]) for job in run.jobs}) == len({j.group for j in run.jobs})


def test_with_a_few_named_senders_the_other_hosts_have_one_job_on_the_plans_address():
    jobs = planned(200, senders="n[0-2]").jobs
    assert {job.group for job in jobs} == {GROUP}
    assert Counter(Counter(end for job in jobs for end in job.ends).values()) == {1: 197, len(jobs): 3}


def test_named_members_with_no_named_sender_are_dealt_like_any_hosts():
    small, large = (planned(hosts, members="*0,*2,*4,*6,*8") for hosts in (160, 640))
    assert load_of(small.jobs).longest_chain == load_of(large.jobs).longest_chain == 2
    heard, unheard = (set().union(*each.values()) for each in roles(small))
    assert (heard, unheard) == (set(list(small.hosts)[::2]), set(list(small.hosts)[1::2]))


@pytest.mark.parametrize("keys", [{"senders": "n[0-1]"}, {"members": "n[0-39]"}, {"members": "n[0,1,33]"}], ids=str)
def test_named_hosts_are_judged_as_in_one_job(keys):
    assert failures(carried(sound, **keys)) == []
    assert failures(carried(lambda _, receiver: receiver != 33, **keys)) == [("n33", "multicast-drop")]
    assert failures(carried(lambda sender, _: sender != 1, **keys)) == [("n1", "multicast-drop")]
