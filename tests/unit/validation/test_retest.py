"""What a retest repeats, with whom, and when it may not pass."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from rdmacheck.checks.judge import judge
from rdmacheck.cli.main import rdmacheck
from rdmacheck.engine import Target
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Failure, HostEvidence, HostProblem, Link
from rdmacheck.evidence.store import load_run
from rdmacheck.plan import parse_plan
from rdmacheck.results.changes import match_findings
from rdmacheck.validation.narrowing.failures import failures_of
from rdmacheck.validation.narrowing.scope import scope_of_hosts, scope_of_retest, sound_hosts
from rdmacheck.validation.schedule import schedule
from tests.unit.paths.fabrics import Clos
from tests.unit.validation.evidence import add_transfer, on_subnet, port, run_of

DATA = Path(__file__).parents[2] / "data"
TARGET = Target(("hosts.yml",))
ONE_SEND = {"workloads": [{"op": "send"}], "multicast": [], "pma": False}
NODES = [f"node{number}" for number in range(1, 9)]


def retest_of(run, **options):
    return scope_of_retest(TARGET, failures_of(run, judge(run).results, **options))


def scheduled(scope, ports):
    """The run that the scope gives on these ports, before any traffic."""
    run = run_of({host: ports[host] for host in ports if host in scope.hosts}, scope.plan.to_json())
    run.jobs, run.omissions = schedule(parse_plan(run.plan), run)
    return run


def pairs(run):
    return {tuple(end.host for end in job.ends) for job in run.jobs}


def scope_results(run):
    return [(each.verdict, each.message) for each in judge(run).results if each.check == "scope"]


def ring(*skewed):
    run = run_of({host: port() for host in NODES}, ONE_SEND)
    for source, destination in zip(NODES, [*NODES[1:], NODES[0]], strict=True):
        add_transfer(run, source, destination, {destination: {"rcvd_bytes": 1}} if destination in skewed else None)
    return run


def test_only_the_port_that_failed_is_tested_both_ways_against_a_few_good_peers():
    scope = retest_of(ring("node5"))
    assert "node5" in scope.hosts
    assert 3 <= len(scope.hosts) <= 4
    sent = pairs(scheduled(scope, dict.fromkeys(NODES, port())))
    assert len(sent) == 2
    assert ("node4", "node5") in sent
    assert {source for source, _ in sent} == {"node4", "node5"}


def test_two_suspects_are_not_each_others_peers():
    sent = pairs(scheduled(retest_of(ring("node4", "node5")), dict.fromkeys(NODES, port())))
    assert all(len({"node4", "node5"}.intersection(pair)) == 1 for pair in sent)
    assert {source for source, _ in sent} >= {"node4", "node5"} <= {destination for _, destination in sent}


def test_a_limit_keeps_the_failures_of_its_hosts_and_the_other_suspects_stay_away():
    scope = retest_of(ring("node4", "node5"), only={"node5"})
    assert ([each.host for each in scope.plan.focus.suspects], "node4" in scope.hosts) == (["node5"], False)


def test_the_verdict_says_what_it_covers():
    (scope,) = scope_results(scheduled(retest_of(ring("node5")), dict.fromkeys(NODES, port())))
    assert scope == (
        "skip",
        "This verdict covers only node5 rxe0/1, which failed in run test, tested with node[1-2,4].",
    )


@pytest.mark.parametrize("now", [port(device="rxe1"), port(link_layer="InfiniBand")], ids=["gone", "no peer"])
def test_a_suspect_that_cannot_be_tested_is_unknown(now):
    run = scheduled(retest_of(ring("node5")), dict.fromkeys(NODES, port()) | {"node5": now})
    run.omissions, run.jobs = [], [job for job in run.jobs if len({end.host for end in job.ends}) > 1]
    assert ("unknown", "node5 rxe0/1 was not tested: it is gone, or no peer shares a rail with it.") in scope_results(
        run
    )


def repeated(scope, *transfers):
    """A retest of `ring("node5")` that made these transfers both ways."""
    run = run_of(dict.fromkeys([*scope.hosts, "node4"], port()), scope.plan.to_json())
    for fields in transfers:
        add_transfer(run, "node4", "node5", **fields)
        add_transfer(run, "node5", "node4", **fields)
    return run


UNSUPPORTED = {"ends": ({"failure": Failure("unsupported", "Operation not supported")}, {})}


@pytest.mark.parametrize(
    ("transfers", "verdict"),
    [
        ([{}], "pass"),
        ([{"count": 500}], "pass"),
        ([{"ip": 6}], "unknown"),
        ([{"mtu": 256}], "unknown"),
        ([UNSUPPORTED, {"op": "write"}], "unknown"),
    ],
    ids=["the same", "a longer repeat", "an address is gone", "a smaller MTU", "skipped"],
)
def test_a_retest_passes_only_if_the_test_that_failed_was_made_again(transfers, verdict):
    assert judge(repeated(retest_of(ring("node5")), *transfers)).verdict == verdict


def test_the_retest_of_a_retest_still_owes_the_test_that_failed_first():
    first = retest_of(ring("node5"))
    down = repeated(first)
    down.hosts["node5"] = HostEvidence(problem=HostProblem("unreachable", "No route to host"))
    second = retest_of(down)
    assert [judge(repeated(second, {"ip": ip})).verdict for ip in (4, 6)] == ["pass", "unknown"]


def test_a_link_that_a_retest_did_not_cross_is_still_owed_by_the_next():
    fabric, rerouted = (Clos(nodes=8, rails=1, leaves=4, spines=spines) for spines in (2, 1))

    def retested(run, now):
        return replace(now.run({}), plan=retest_of(run).plan.to_json())

    uncrossed = retested(fabric.run({"leaf1 <-> spine2": "blocked-port"}), rerouted)
    assert [judge(retested(uncrossed, now)).verdict for now in (rerouted, fabric)] == ["unknown", "pass"]
    marks = match_findings(judge(uncrossed).results, judge(rerouted.run({})).results)
    assert [each.status for each in marks] == ["not-checked"]


def test_a_missing_adapter_is_still_missing_where_most_hosts_of_the_retest_lack_it():
    whole = [port(device="rxe0"), port(device="rxe1")]
    ports = dict.fromkeys(NODES[:5], whole) | dict.fromkeys(NODES[5:], whole[:1])
    scope = retest_of(run_of(ports, ONE_SEND))
    few_peers = run_of({host: ports[host] for host in NODES[4:]}, scope.plan.to_json())
    missing = {each.host for each in judge(few_peers).results if each.cause == "device-missing"}
    assert missing == set(NODES[5:])


def test_the_hosts_that_a_plan_names_come_along_and_other_named_workloads_are_left_out():
    run = ring("node5")
    named = [{"from": "node5", "to": "node8"}, {"from": "node6", "to": "node3"}]
    run.plan = {"workloads": named, "multicast": [{"group": "239.1.1.1", "senders": "node7", "members": "node[4-6]"}]}
    scope = retest_of(run)
    scope.plan.require_hosts(scope.hosts)
    assert [each.destination for each in scope.plan.workloads] == ["node8"]


@pytest.mark.parametrize("place", ["leaf1 <-> spine2", "spine1"])
def test_a_fault_of_the_fabric_is_probed_again_and_passes_only_if_it_is_crossed(place):
    fabric = Clos(nodes=8, rails=1, leaves=4, spines=2)
    scope = retest_of(fabric.run({place: "blocked-port"}))
    assert scope.hosts == tuple(NODES)

    def verdict(now, faults):
        return judge(replace(now.run(faults), plan=scope.plan.to_json())).verdict

    assert verdict(fabric, {place: "blocked-port"}) == "fail"
    assert verdict(fabric, {}) == "pass"
    assert verdict(Clos(nodes=8, rails=1, leaves=0), {}) == "unknown"


def test_a_fault_of_the_fabric_brings_in_no_host_that_the_user_kept_out():
    run = Clos(nodes=8, rails=1, leaves=4, spines=2).run({"spine1": "blocked-port"})
    assert not failures_of(run, judge(run).results, only={"node1"})
    with pytest.raises(InputError, match=r"--peers lacks node\[2-8\]"):
        scope_of_retest(TARGET, failures_of(run, judge(run).results), {"node1": run.hosts["node1"]})


@pytest.mark.parametrize(
    "path", sorted([*DATA.glob("golden/runs/*"), *DATA.glob("runs/f*.gz")]), ids=lambda path: path.name
)
def test_the_retest_of_a_recorded_fault_repeats_every_check_that_failed(path):
    run = load_run(path)
    results = judge(run).results
    failures = failures_of(run, results)
    assert bool(failures) == judge(run).verdict.is_bad
    if not failures:
        return
    sound = {name: host.ports for name, host in run.hosts.items() if name in sound_hosts(run)}
    healed = {name: sound.get(name) or next(iter(sound.values())) for name in run.hosts}
    scope = scope_of_retest(TARGET, failures)
    assert {each.host for each in results if each.verdict.is_bad} - {None} <= set(scope.hosts)
    assert [verdict for verdict, _ in scope_results(scheduled(scope, healed))] == ["skip"]


def test_peers_are_sound_hosts_of_the_same_subnet():
    ports = {host: port(**on_subnet(1 + (number >= 3))) for number, host in enumerate(NODES)}
    survey = run_of(ports | {"node4": port(link=Link("DOWN", 1, 0), **on_subnet(2))})
    survey.hosts["node5"] = HostEvidence(problem=HostProblem("unreachable", "No route to host"))
    scope = scope_of_hosts(TARGET, run_of({"node8": ports["node8"]}, ONE_SEND), sound_hosts(survey))
    assert pairs(scheduled(scope, ports)) == {("node8", "node6"), ("node7", "node8")}


def test_peers_that_offer_no_other_host_are_refused():
    alone = run_of({"node1": port()})
    with pytest.raises(InputError, match="--peers offers no host"):
        scope_of_hosts(TARGET, alone, sound_hosts(alone))


def validate(*arguments):
    return CliRunner().invoke(rdmacheck, ["validate", "-i", "no-such-inventory", *map(str, arguments)])


def test_a_run_with_nothing_failed_says_so_reaches_no_host_and_is_no_pass():
    done = validate("--retest", DATA / "runs/healthy.json.gz")
    assert (done.exit_code, "Nothing failed" in done.stdout) == (3, True)


@pytest.mark.parametrize(("option", "words"), [("--save", "overwrite the run"), ("--plan", "cannot go with --plan")])
def test_a_retest_keeps_its_run_and_its_plan(option, words, tmp_path):
    (saved := tmp_path / "run.json.gz").write_bytes((DATA / "runs/faulty.json.gz").read_bytes())
    done = validate("--retest", saved, option, saved if option == "--save" else tmp_path / "plan.yml")
    assert (done.exit_code, words in done.stderr) == (2, True)
