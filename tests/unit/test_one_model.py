"""An audit and a validation say the same of the same host."""

import json

import pytest

from rdmacheck.audit import audit
from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import HostEvidence, HostProblem, Link
from rdmacheck.evidence.snapshot import failed_host
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.plan import parse_plan
from rdmacheck.validation.schedule import schedule
from tests.unit.audit.support import card, findings, fleet, host
from tests.unit.validation.evidence import add_transfer, port, run_of


@pytest.mark.parametrize(("state", "is_up"), [("ACTIVE", True), ("ACTIVE_DEFER", True), ("ARMED", False)])
def test_a_port_is_up_for_both_or_for_neither(state, is_up):
    run = run_of({"a": port(link=Link(state, 1, 0)), "b": port()})
    add_transfer(run, "a", "b")[0].link.state = state
    audited = audit(fleet(a=host(card(state=state))))
    assert (findings(judge(run).results) == set(), findings(audited) == set()) == (is_up, is_up)


@pytest.mark.parametrize(
    ("complaint", "cause"),
    [
        ("Host key verification failed.", "undetermined"),
        ("root@a: Permission denied (publickey).", "undetermined"),
        ("ssh: connect to host a port 22: No route to host", "host-down"),
    ],
)
def test_a_host_that_refuses_the_login_is_down_for_neither(complaint, cause):
    run = run_of({})
    run.hosts["a"] = HostEvidence(problem=HostProblem("unreachable", complaint))
    assert (judge(run).results[0].cause, audit(fleet(a=failed_host(complaint)))[0].cause) == (cause, cause)


@pytest.mark.parametrize("stores_causes", [True, False], ids=["today", "first release"])
def test_a_small_mtu_explains_only_the_workloads_that_it_rules_out(tmp_path, stores_causes):
    only_ipv4 = {"4": port().gids["4"]}
    run = run_of({"a": port(), "b": port(), "MTU1": port(active_mtu=1024, gids=only_ipv4)})
    workloads = [{"from": "a", "to": "MTU1", **wish} for wish in ({"mtu": 4096}, {"ip": 6})]
    run.jobs, run.omissions = schedule(parse_plan({"workloads": workloads, "multicast": [], "pma": False}), run)
    save_run(run, path := tmp_path / "run.json")
    if not stores_causes:
        stored = json.loads(path.read_text())
        for omission in stored["omissions"]:
            del omission["cause"]
        path.write_text(json.dumps(stored))
    mismatch, no_address = judge(load_run(path)).results
    assert (mismatch.cause, mismatch.details["symptom_count"]) == ("mtu-mismatch", 2)
    assert (no_address.verdict, "IPv6 address" in no_address.message) == ("unknown", True)
