"""Which findings are new, continuing or fixed, and which were not checked again."""

from dataclasses import replace
from pathlib import Path

import pytest

from rdmacheck.audit import audit, parse_policy
from rdmacheck.checks.judge import judge
from rdmacheck.evidence.store import load_run
from rdmacheck.reports.report import Report
from rdmacheck.results.changes import match_findings
from tests.unit.audit import support
from tests.unit.audit.support import card
from tests.unit.paths.fabrics import Clos
from tests.unit.validation.evidence import add_transfer, port, run_of

DATA = Path(__file__).parents[1] / "data"
SKEW = {"node2": {"rcvd_bytes": 1}}


def statuses(earlier, later):
    return [(each.status, str(each.finding.place), each.finding.cause) for each in match_findings(earlier, later)]


def transfers(*pairs, growth=None, **fields):
    run = run_of({host: port() for pair in pairs for host in pair})
    for pair in pairs:
        add_transfer(run, *pair, growth, **fields)
    return judge(run).results


def test_a_finding_is_new_then_continues_whatever_its_figures_and_then_is_fixed():
    pair = ("node1", "node2")
    good, bad, worse = (transfers(pair, growth=growth) for growth in (None, SKEW, {"node2": {"rcvd_bytes": 2}}))
    finding = ("node2 rxe0/1", "counter-skew")
    assert statuses(good, bad) == [("new", *finding)]
    assert statuses(bad, worse) == [("continuing", *finding)]
    assert statuses(bad, good) == [("fixed", *finding)]


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(lambda: transfers(("node1", "node3")), id="other hosts"),
        pytest.param(lambda: transfers(("node1", "node2"), size=1), id="another workload"),
        pytest.param(lambda: audit(support.fleet(node2=support.host({"rxe0": card()}))), id="an audit"),
        pytest.param(list, id="nothing"),
    ],
)
def test_a_finding_is_not_fixed_by_a_run_that_could_not_have_shown_it(later):
    found = statuses(transfers(("node1", "node2"), growth=SKEW), later())
    assert found[-1] == ("not-checked", "node2 rxe0/1", "counter-skew")


@pytest.mark.parametrize("path", sorted(DATA.glob("golden/runs/*")), ids=lambda path: path.name)
def test_a_run_compared_with_itself_has_only_continuing_findings(path):
    results = judge(load_run(path)).results
    found = [each.status for each in match_findings(results, results)]
    assert found == ["continuing"] * sum(each.verdict.is_problem for each in results)


def test_loopback_does_not_clear_a_port_that_was_down():
    down, alone = (judge(load_run(DATA / f"golden/runs/{name}.json.gz")).results for name in ("link-down", "alone"))
    (lone_port,) = {each.place for each in alone if each.verdict == "pass"}
    down = [replace(each, place=lone_port) for each in down if each.cause == "link-down"]
    passes = [each for each in alone if each.verdict == "pass"]
    assert statuses(down, passes) == [("not-checked", str(lone_port), "link-down")]


def test_a_link_is_fixed_only_if_probes_crossed_it_again():
    fabric, link = Clos(nodes=8, rails=1, leaves=4, spines=2), "leaf1 <-> spine2"
    bad = judge(fabric.run({link: "blocked-port"})).results
    assert [each[:2] for each in statuses(bad, judge(fabric.run({})).results)] == [("fixed", link)]
    one_spine = judge(Clos(nodes=8, rails=1, leaves=4, spines=1).run({})).results
    assert [each[:2] for each in statuses(bad, one_spine)] == [("not-checked", link)]


def test_each_counter_is_a_finding_of_its_own():
    earlier, later = (support.judge(card(**{name: 200}), card()) for name in ("symbol_error", "port_rcv_errors"))
    found = [(each.status, each.finding.details["counter"]) for each in match_findings(earlier, later)]
    assert found == [("new", "port_rcv_errors"), ("fixed", "symbol_error")]


def test_growth_is_fixed_once_the_counter_is_seen_to_stand_still():
    grew, stuck = support.judge(card(symbol_error=200), card()), card(symbol_error=200)
    assert ("fixed", "gpu1 mlx5_0/1", "growing") in statuses(grew, support.judge(stuck, stuck))
    assert ("not-checked", "gpu1 mlx5_0/1", "growing") in statuses(grew, support.judge(stuck))


def test_a_port_that_stays_down_is_not_fixed_when_the_baseline_has_it_down_too():
    down = card(state="DOWN")
    found = statuses(support.judge(down, card()), support.judge(down, down))
    assert found == [("new", "gpu1 mlx5_0/1", "inactive"), ("not-checked", "gpu1 mlx5_0/1", "link-down")]


def test_a_host_that_cannot_be_read_fixes_nothing():
    silent = audit(support.fleet(gpu1=support.Host({}, error="No route to host")))
    found = statuses(support.judge(card(symbol_error=200), card()), silent)
    assert [status for status, *_ in found] == ["new", "not-checked"]


def audited(cards, policy=None):
    """An audit of hosts with these cards, an hour after they were sound."""
    now, before = (
        support.fleet(**{f"gpu{n}": support.host(each, hours=hours) for n, each in enumerate(those, 1)})
        for those, hours in ((cards, 1), ([card()] * len(cards), 0))
    )
    return Report({"audit": audit(now, before, parse_policy(policy))}, snapshot=now, policy=parse_policy(policy))


@pytest.mark.parametrize(
    ("policy", "bad"),
    [
        ({"expect": {"firmware": "28.*"}}, {"firmware": "20.1"}),
        ({"expect": {"rate": 400}}, {"rate": 100.0}),
        ({"expect": {"mtu": 4092}}, {"mtu": 1500}),
        ({"limits": {"port_xmit_wait": {"max": 5}}}, {"port_xmit_wait": 9}),
        ({"limits": {"port_xmit_wait": {"per_hour": 5}}}, {"port_xmit_wait": 9}),
        ({"limits": {"port_xmit_data": {"min": 1000}}}, {"port_xmit_data": 999}),
        ({"same": ["firmware"]}, {"firmware": "20.1"}),
    ],
    ids=str,
)
def test_what_a_policy_found_is_fixed_only_under_that_rule(policy, bad):
    broken = [card(**bad), card(), card()]
    failures = [each for each in audited(broken, policy).results if each.verdict == "fail"]

    def marks(later):
        return [each.status for each in later.changes_since(failures) if each.status != "new"]

    assert marks(audited(broken)) == ["not-checked"]
    assert marks(audited([card()] * 3, policy)) == ["fixed"]


def test_the_odd_one_out_is_not_fixed_by_an_audit_of_it_alone():
    odd = audited([card(firmware="20.1"), card(), card()]).results
    assert [each.status for each in audited([card(firmware="20.1")]).changes_since(odd)] == ["not-checked"]
    assert [each.status for each in audited([card()] * 3).changes_since(odd)] == ["fixed"]


def test_growth_is_not_fixed_by_an_audit_that_did_not_read_the_counter():
    grew = [each for each in audited([card(symbol_error=200)]).results if each.verdict == "fail"]
    without = card()
    del without.ports["1"].counters["counters"].values["symbol_error"]
    snapshot = support.fleet(gpu1=support.host(without, hours=1))
    blind = Report({"audit": audit(snapshot, support.fleet(gpu1=support.host(without)))}, snapshot=snapshot)
    assert [each.status for each in blind.changes_since(grew)] == ["not-checked"]
    assert [each.status for each in audited([card()]).changes_since(grew)] == ["fixed"]


def test_a_count_that_was_wrong_by_the_exact_rule_is_not_fixed_by_the_bounded_one():
    pair = ("node1", "node2")
    bounded = transfers(pair, rule="bounded")
    assert {each.verdict for each in bounded} == {"pass"}
    assert statuses(transfers(pair, growth=SKEW), bounded) == [("not-checked", "node2 rxe0/1", "counter-skew")]


def test_a_test_is_the_same_however_many_messages_it_took():
    pair = ("node1", "node2")
    assert statuses(transfers(pair, growth=SKEW, count=500), transfers(pair))[0][0] == "fixed"
