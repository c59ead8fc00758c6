"""The table, as a person reads it."""

import re

import pytest

from rdmacheck.audit import audit
from rdmacheck.evidence.store import load_run
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.results import HostPlace, Result, Verdict
from tests.unit.audit.support import card, fleet, host
from tests.unit.reports.runs import DATA, FAULTY, HEALTHY, cluster
from tests.unit.validation.evidence import add_transfer, port, run_of
from tests.unit.validation.test_accounting import LOST_ONE

GOLDEN = DATA.parent / "golden/runs"
SCREEN_LINES = 24


@pytest.fixture(autouse=True)
def _eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def table(report, verbose=False):
    report.verbose = verbose
    return FORMATS["table"].write(report)


def words(text):
    return " ".join(text.split())


def recorded(name):
    return Report.of_run(load_run(GOLDEN / f"{name}.json.gz"))


def test_a_healthy_cluster_of_any_size_fits_one_screen_and_says_what_was_covered():
    small, large = (table(Report.of_run(cluster(hosts))) for hosts in (4, 200))
    assert len(small.splitlines()) <= len(large.splitlines()) <= SCREEN_LINES
    assert "gpu[001-200], 200 of 19,900 pairs: 2,400 workloads" in words(large)


def test_a_healthy_audit_of_many_hosts_and_rails_fits_one_screen():
    hosts = {f"r{n // 10}n{n % 10}": host({f"mlx5_{rail}": card() for rail in range(8)}) for n in range(300)}
    text = table(Report({"audit": audit(fleet(**hosts))}))
    assert len(text.splitlines()) <= SCREEN_LINES
    assert "2,400 ports of 300 hosts" in words(text)


def test_like_skips_share_a_row_and_unlike_passes_cannot_fill_the_screen():
    def result(verdict, number, text):
        return Result("link", verdict, f"n{number}: {text}", HostPlace(f"n{number}"))

    results = [result(Verdict.SKIP, n, "it is iWARP.") for n in range(500)]
    results += [result(Verdict.PASS, n, f"it moved {n} bytes.") for n in range(500)]
    text = table(Report({"validation": results}))
    assert len(text.splitlines()) < 10
    assert "SKIP link n[0-499]: it is iWARP." in words(text)
    assert "and 497 more, which --verbose lists" in text


@pytest.mark.parametrize("columns", [30, 60, 80, 132])
@pytest.mark.parametrize("verbose", [False, True])
def test_no_line_is_wider_than_asked_and_no_word_is_lost(monkeypatch, columns, verbose):
    monkeypatch.setenv("COLUMNS", "10000")
    whole = table(Report.of_run(load_run(FAULTY)), verbose)
    monkeypatch.setenv("COLUMNS", str(columns))
    text = table(Report.of_run(load_run(FAULTY)), verbose)
    assert max(map(len, text.splitlines())) <= columns
    assert "".join(text.split()) == "".join(whole.split())


@pytest.mark.parametrize("columns", ["", "wide", "0", "-5"])
def test_a_pipe_or_a_file_gets_a_hundred_columns(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    assert 90 < max(map(len, table(recorded("loss")).splitlines())) <= 100


def test_a_finding_comes_first_with_its_place_what_was_seen_and_what_to_try():
    finding = table(recorded("loss")).partition("\n\n")[0]
    assert finding.startswith("FAIL  accounting  node2 rxe0/1 loses packets.")
    assert "44 packets were lost" in words(finding)
    assert finding.splitlines()[-1].strip() == "Try: Check its cable and switch port, and flow control."


@pytest.mark.parametrize(
    "name", ["blocked-port", "counter-skew", "host-down", "link-down", "mtu-mismatch", "multicast-drop", "pma-skew"]
)
def test_each_fault_says_what_to_try(name):
    assert "Try: " in table(recorded(name))


def test_the_arithmetic_waits_behind_verbose():
    one = run_of({"a": port(), "b": port()})
    add_transfer(one, "a", "b")
    for run in (load_run(HEALTHY), one):
        assert "payload +" not in words(table(Report.of_run(run)))
        assert "payload +" in words(table(Report.of_run(run), verbose=True))


def test_verbose_lists_the_tests_that_a_finding_spoiled():
    assert len(re.findall(r"^ +- node", table(recorded("loss"), verbose=True), re.MULTILINE)) == 11


def test_a_lossy_pair_has_no_row_that_passes_it():
    two = run_of({"a": port(), "b": port()})
    add_transfer(two, "a", "b", LOST_ONE)
    add_transfer(two, "a", "b")
    add_transfer(two, "b", "a")
    text = table(Report.of_run(two))
    assert ("PASS" in text, "Not shown: 2 tests that passed" in text) == (False, True)
    assert "PASS accounting node[1,3-4]," in words(table(recorded("loss")))


def test_resends_explain_why_a_total_is_larger_than_its_workload():
    assert "29,808 of 30,348 bytes" in (text := words(table(recorded("loss"))))
    assert f"Resends added {30_348 - 128 * 108:,} bytes to the {128 * 108:,} due" in text


def test_an_audit_of_no_device_says_that_nothing_was_checked():
    text = table(Report({"audit": audit(fleet(a=host({})))}))
    assert text.splitlines()[-1] == "UNKNOWN: nothing was checked (1 skip)"


@pytest.mark.parametrize("path", sorted(GOLDEN.iterdir()), ids=lambda path: path.name)
def test_no_jargon_goes_unexplained(path):
    text = words(table(Report.of_run(load_run(path))))
    assert not re.search(r"stands for|\bsound\b", text)
    assert ("A rail is" in text) == (" rail " in text)


def test_a_pass_says_what_it_left_out():
    text = words(table(recorded("mixed-profiles")))
    assert "Bytes were not checked where a port has no byte counters." in text
    assert "SKIP multicast node2 erdma0/1: erdma has no multicast." in text
    assert "Emulated devices took part" in text


def test_a_check_that_is_named_as_its_job_is_named_once():
    report = Report({"provision": [Result("provision", Verdict.FAIL, "no such profile", HostPlace("b"))]})
    assert "**Provision:** no such profile" in FORMATS["markdown"].write(report)
