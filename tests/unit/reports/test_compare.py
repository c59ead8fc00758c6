"""`rdmacheck compare`."""

import itertools
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from rdmacheck.audit import save_snapshot
from rdmacheck.cli.main import rdmacheck
from rdmacheck.comparison.compare import compare
from rdmacheck.comparison.table import lines
from rdmacheck.errors import InputError
from rdmacheck.evidence.store import save_run
from rdmacheck.nightly.saved import open_report
from rdmacheck.plan import parse_plan
from rdmacheck.reports.report import Report
from rdmacheck.validation.schedule import schedule
from tests.unit.audit.support import card, fleet, host
from tests.unit.validation.evidence import add_transfer, port, run_of

DATA = Path(__file__).parents[2] / "data"
HEALTHY, THREE, FAULTY = (DATA / f"runs/{name}.json.gz" for name in ("healthy", "three", "faulty"))


def command(*arguments):
    return CliRunner().invoke(rdmacheck, ["compare", *map(str, arguments)], catch_exceptions=False)


def as_json(a, b):
    done = command(a, b, "--format", "json")
    return done.exit_code, json.loads(done.stdout)


def statuses(document):
    return {(each["status"], each["host"], each["cause"]) for each in document["findings"] if each["verdict"] == "fail"}


def behaviour(before, after):
    found = compare(Report.of_run(before), Report.of_run(after)).behaviour
    return {(each.place and each.place.host, each.name): (each.before, each.after) for each in found}


def one_transfer(survey=None, growth=None, hosts="ab", **fields):
    run = run_of({name: survey or port() for name in hosts})
    add_transfer(run, *hosts, growth, **fields)
    return run


@pytest.mark.parametrize(
    ("a", "b", "status", "exit_status"),
    [(HEALTHY, FAULTY, "new", 1), (FAULTY, FAULTY, "continuing", 0), (FAULTY, HEALTHY, "fixed", 0)],
)
def test_only_a_new_failure_fails(a, b, status, exit_status):
    code, document = as_json(a, b)
    assert code == exit_status
    assert statuses(document) == {(status, "node3", "loss"), (status, "node1", "multicast-duplicate")}


def test_a_failure_on_a_host_that_the_second_run_left_out_is_not_fixed(tmp_path):
    save_run(one_transfer(hosts=["node1", "node2"]), tmp_path / "b.json")
    code, document = as_json(FAULTY, tmp_path / "b.json")
    assert (code, {status for status, *_ in statuses(document)}) == (3, {"not-checked"})
    assert "node[3-4]: seen only in A" in command(FAULTY, tmp_path / "b.json").stdout


def test_two_sound_runs_of_one_lab_behave_alike():
    assert [each["kind"] for each in as_json(HEALTHY, THREE)[1]["behaviour"]] == ["presence"]


def test_two_kernels_differ_in_their_version_counters_features_and_skips():
    old, new = (run_of({"a": survey, "b": survey}) for survey in (port("rxe-6.12", lacks=["atomics"]), port()))
    old.hosts["a"].kernel = "6.12"
    for run in (old, new):
        run.jobs, run.omissions = schedule(parse_plan({}), run)
    found = behaviour(old, new)
    assert found["a", "kernel"] == ("6.12", "7.3")
    assert {"sent_bytes", "port_xmit_data"} <= set(found["a", "counters that only one has"][1])
    assert found["a", "features"] == (["multicast", "uc", "ud"], ["atomics", "multicast", "uc", "ud"])
    assert found["a", "accounting"] == ("is partly skipped (the device has no atomics)", "runs")
    assert (found["a", "pma"][0].startswith("is skipped (the driver has no PMA"), found["a", "pma"][1]) == (
        True,
        "runs",
    )


def test_a_counter_that_moves_otherwise_for_the_same_workload_is_named():
    survey = port()
    survey.counters["hw_counters"].values["rdma_sends"] = 0
    before, after = (one_transfer(survey, {"a": {"rdma_sends": moved}}) for moved in (10, 20))
    assert behaviour(before, after) == {("a", "rdma_sends"): (10, 20)}


def test_on_a_card_only_whether_a_counter_moves_counts():
    survey = port("mlx5")
    survey.counters["hw_counters"].values["np_cnp_sent"] = 0
    still, few, many = (one_transfer(survey, {"a": {"np_cnp_sent": moved}}, rule="bounded") for moved in (0, 3, 5))
    assert (behaviour(few, many), behaviour(still, few)) == ({}, {("a", "np_cnp_sent"): (0, 3)})


def test_two_nights_give_the_findings_of_both_jobs():
    code, document = as_json(*sorted(DATA.glob("nightly-format-1/runs/*")))
    assert (code, document["a"]["kind"], ("new", "node2", "loss") in statuses(document)) == (1, "nightly", True)
    assert any(each["kind"] == "error" and each["b"] > each["a"] for each in document["counters"])


def test_the_first_of_two_snapshots_is_the_baseline_of_the_second(tmp_path):
    save_snapshot(fleet(gpu1=host(card())), a := tmp_path / "a.json")
    save_snapshot(fleet(gpu1=host(card(symbol_error=200, firmware="29\x1b[2J"), hours=1)), b := tmp_path / "b.json.gz")
    a.write_bytes(b"\xef\xbb\xbf" + a.read_bytes().replace(b"\n", b"\r\n"))
    done = command(a, b)
    assert done.exit_code == 1
    assert "gpu1 mlx5_0/1: firmware 28.41.1000 -> 29\\x1b[2J\n" in done.stdout
    assert "gpu1 mlx5_0/1: symbol_error 0 -> 200 (+200)\n" in done.stdout


def test_any_two_recorded_runs_can_be_compared_and_none_differs_from_itself():
    names = ("alone", "bounded", "host-down", "link-down", "mixed-profiles", "nftables")
    reports = [open_report(DATA / f"golden/runs/{name}.json.gz") for name in names]
    for a, b in itertools.product(reports, repeat=2):
        comparison = compare(a, b)
        assert (a is b) == (not comparison.behaviour and not comparison.counters)
        assert json.loads(json.dumps(comparison.to_json()))["verdict"] == comparison.verdict
        for verbose in (False, True):
            assert list(lines(comparison, 80, verbose=verbose))[-1].startswith(comparison.verdict.upper())


@pytest.mark.parametrize(
    "content", [None, "", "[]", '{"format": 1, "verdict": "pass", "results": []}', '{"kind": "run"']
)
def test_a_file_that_is_no_run_is_refused_by_name(content, tmp_path):
    if content is not None:
        (tmp_path / "other.json").write_text(content)
    with pytest.raises(InputError, match=r"other\.json"):
        command(HEALTHY, tmp_path / "other.json")
