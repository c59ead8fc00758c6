"""Findings from night to night, and the command that is run when they change."""

import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from rdmacheck.audit import save_snapshot
from rdmacheck.cli.main import rdmacheck
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import failed_host
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.nightly.settings import Settings
from rdmacheck.nightly.steps import Nightly
from tests.lab.support import wait_until
from tests.unit.audit.support import card, fleet, host
from tests.unit.reports.runs import DATA, HEALTHY
from tests.unit.validation.evidence import add_transfer, port, run_of

SOUND, STUCK, DOWN = card(), card(symbol_error=65535), None
RECORD = "cat >> told.json"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def one_transfer():
    run = run_of({"node1": port(), "node2": port()})
    add_transfer(run, "node1", "node2")
    return run


def gathered(cards, run=None, **settings):
    nightly = Nightly(Settings(dir="nights", **settings), os.getpid())
    begun = nightly.begin()
    hours = 24 * int(begun.path.name[:4])
    hosts = {f"gpu{n}": host(each, hours=hours) if each else failed_host("no route") for n, each in enumerate(cards, 1)}
    for path in (begun.snapshot_file, begun.after_file):
        save_snapshot(fleet(**hosts), path)
    save_run(run or one_transfer(), begun.run_file)
    return nightly, begun


def night(*cards, **settings):
    """A night on which gpu1, gpu2 and so on have these cards."""
    nightly, begun = gathered(cards, **settings)
    return nightly.finish(begun)


def marks(ending):
    """Those of the stuck counter."""
    changes = ending.report.changes
    return [(each.status, each.finding.host) for each in changes if each.finding.cause == "saturated"]


def reported(*arguments):
    return CliRunner().invoke(rdmacheck, ["report", "nights", *arguments], catch_exceptions=False).stdout


def told():
    """What the command has read since the last call, or None if it was not run."""
    path = Path("told.json")
    document = json.loads(path.read_text()) if path.exists() else None
    path.unlink(missing_ok=True)
    return document


def statuses(findings):
    return [(each["status"], each["host"]) for each in findings if each["cause"] == "saturated"]


def test_a_finding_is_new_then_continuing_then_fixed_then_gone():
    seen = [marks(night(each)) for each in (SOUND, STUCK, STUCK, SOUND, SOUND)]
    assert seen == [[], [("new", "gpu1")], [("continuing", "gpu1")], [("fixed", "gpu1")], []]


@pytest.mark.parametrize(("last", "status"), [(STUCK, "continuing"), (SOUND, "fixed")])
def test_a_finding_on_a_host_that_is_down_is_neither_fixed_nor_forgotten(last, status):
    seen = [marks(night(each, SOUND)) for each in (STUCK, DOWN, DOWN, last)]
    assert seen[1:] == [[("not-checked", "gpu1")], [("not-checked", "gpu1")], [(status, "gpu1")]]


def test_what_only_an_interrupted_night_saw_is_still_new():
    night(SOUND)
    gathered([STUCK])
    assert marks(night(STUCK)) == [("new", "gpu1")]


def test_every_report_marks_findings_and_folds_only_those_that_stand_alike():
    night(STUCK, STUCK, STUCK, SOUND, SOUND)
    ending = night(SOUND, STUCK, STUCK, STUCK, STUCK)
    table = " ".join(reported().split())
    for row in (
        "New: gpu[4-5] mlx5_0/1: symbol",
        "Continuing: gpu[2-3] mlx5_0/1: symbol",
        "Fixed: gpu1 mlx5_0/1: symbol",
    ):
        assert row in table
    markdown, page = ((ending.night.path / name).read_text() for name in ("report.md", "report.html"))
    assert all(text in markdown for text in ("saturated (new)", "saturated (continuing)", "**Fixed.** Was fail: gpu1"))
    assert all(text in page for text in (">new<", ">continuing<", ">FIXED<", "Was fail: gpu1"))
    document = json.loads(reported("--format", "json"))
    assert document == json.loads((ending.night.path / "results.json").read_text())
    failures = {
        key: [each["host"] for each in found if each["verdict"] == "fail"] for key, found in document["changes"].items()
    }
    assert failures == {"new": ["gpu4", "gpu5"], "continuing": ["gpu2", "gpu3"], "not-checked": [], "fixed": ["gpu1"]}


def test_a_night_whose_past_is_pruned_keeps_its_marks():
    night(STUCK, STUCK, SOUND, STUCK, keep=1)
    ending = night(SOUND, STUCK, STUCK, DOWN, keep=1)
    changes = json.loads(reported("--format", "json"))["changes"]
    assert all(changes.values())
    assert changes == json.loads((ending.night.path / "results.json").read_text())["changes"]
    assert "Fixed: gpu1 mlx5_0/1: symbol" in reported()


def test_a_finding_is_not_fixed_by_a_night_without_the_policy_that_found_it():
    Path("policy.yml").write_text("expect: {firmware: '30.*'}")
    night(SOUND, policy=["policy.yml"])
    assert [each.status for each in night(SOUND).report.changes] == ["not-checked"]
    assert [each.status for each in night(card(firmware="30.1"), policy=["policy.yml"]).report.changes] == ["fixed"]


def test_an_accepted_host_starts_afresh_without_the_card_that_it_lost():
    night({"mlx5_0": SOUND, "mlx5_1": SOUND})
    assert [each.finding.cause for each in night(SOUND, accept=["gpu1"]).report.changes] == ["vanished"]
    assert [night(SOUND).report.changes for _ in range(2)] == [[], []]


def test_accepting_a_host_that_there_is_not_gives_a_warning():
    (warning,) = night(SOUND, accept=["gpu[1-2]", "gpu9"]).warnings
    assert "'gpu9'" in warning


def test_nights_of_the_first_release_are_marked_and_the_next_is_held_against_them():
    shutil.copytree(DATA.parent / "nightly-format-1", "nights")
    assert [each["cause"] for each in json.loads(reported("--format", "json"))["changes"]["new"]] == ["loss"]
    changes = night(SOUND, run=load_run(HEALTHY)).report.changes
    assert [each.status for each in changes if each.finding.cause == "loss"] == ["fixed"]


def test_the_command_runs_on_the_nights_of_a_change_and_on_no_others():
    read = []
    for each in (SOUND, STUCK, STUCK, STUCK):
        night(each, on_change=RECORD)
        read.append(told())
    assert [each and statuses(each["findings"]) for each in read] == [None, [("new", "gpu1")], None, None]
    ending = night(SOUND, on_change=RECORD)
    document = told()
    assert (statuses(document["findings"]), document["missed"]) == ([("fixed", "gpu1")], [])
    assert (document["report"], document["verdict"]) == (str(ending.night.page), ending.report.verdict)


def test_a_warning_that_becomes_a_failure_is_a_change():
    Path("waiver.yml").write_text("waivers: {reason: On order, expires: 2999-01-01}")
    night(STUCK, policy=["waiver.yml"])
    night(STUCK, on_change=RECORD)
    findings = told()["findings"]
    assert [(each["status"], each["verdict"]) for each in findings] == [("continuing", "fail")]


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("echo no mail; exit 3", "failed with status 3"),
        ("kill -9 $$", "was killed by signal 9"),
        ("no-such-mailer", "127"),
    ],
)
def test_a_command_that_fails_is_reported_and_is_given_the_change_again(command, problem):
    night(SOUND)
    failed = night(STUCK, on_change=command)
    assert problem in failed.delivery.warning
    assert Path("nights/latest/report.html").resolve() == failed.night.page
    assert night(STUCK, on_change=RECORD).delivery.problem is None
    (missed,) = told()["missed"]
    assert (missed["night"], statuses(missed["findings"])) == (failed.night.path.name, [("new", "gpu1")])
    assert night(STUCK, on_change=RECORD).delivery is None


def test_a_fault_that_came_and_went_while_the_command_failed_is_still_told():
    for each in (SOUND, STUCK, SOUND):
        night(each, on_change="false", keep=1)
    text = night(SOUND, on_change="cat", on_change_format="text", keep=1).delivery.output
    assert 0 < text.index("new: FAIL gpu1") < text.index("fixed: FAIL gpu1")


def test_a_run_without_the_command_does_not_use_up_the_change():
    night(SOUND, on_change=RECORD)
    night(STUCK)
    night(STUCK, on_change=RECORD)
    assert statuses(told()["missed"][0]["findings"]) == [("new", "gpu1")]


def test_a_damaged_record_of_changes_costs_no_night():
    night(STUCK, on_change="false")
    os.truncate("nights/untold.json", 20)
    night(STUCK, on_change=RECORD)
    assert statuses(told()["findings"]) == [("continuing", "gpu1")]


def is_running(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_command_that_hangs_is_stopped_with_its_children():
    ending = night(STUCK, on_change="sleep 600 & echo $!; wait", on_change_timeout=1)
    assert ending.delivery.problem == "was stopped at its deadline of 1 s"
    wait_until(lambda: not is_running(int(ending.delivery.output)), "the child to end")
    assert Path("nights/lock").read_text() == ""


def test_the_command_is_told_the_verdict_and_finds_the_reports_in_place():
    ending = night(STUCK, on_change='echo "$RDMACHECK_VERDICT"; cat "$RDMACHECK_NIGHT/hosts.drain"')
    assert ending.delivery.output.split() == ["fail", "gpu1"]


@pytest.mark.parametrize("setting", [{"keep": -1}, {"wait": float("nan")}, {"on_change_timeout": 0}, {"dir": ""}])
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(InputError, match=f"rdmacheck_nightly_{next(iter(setting))} is"):
        Settings(**setting)
