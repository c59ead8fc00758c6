"""What a folder of nightly runs remembers, forgets and refuses."""

import os
import shutil
import subprocess

import pytest

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.snapshot import failed_host
from rdmacheck.nightly.archive import Archive
from rdmacheck.nightly.lock import Lock
from rdmacheck.nightly.saved import open_report
from tests.unit.audit.support import card, findings, fleet, host, with_cause
from tests.unit.reports.runs import DATA, history_of, keep_night


def on_day(day, devices=None, **counters):
    return fleet(gpu1=host(card(**counters) if devices is None else devices, hours=24 * day))


def audited(folder, before, **options):
    return findings(keep_night(folder, before, **options).parts["audit"])


def test_a_vanished_device_fails_every_night_until_it_is_accepted(tmp_path):
    assert audited(tmp_path, on_day(0, {"mlx5_0": card(), "mlx5_1": card()})) == set()
    assert ("fail", "vanished") in audited(tmp_path, on_day(1))
    assert ("fail", "vanished") in audited(tmp_path, on_day(2), accept=["gpu[1-4]"])
    assert audited(tmp_path, on_day(3)) == set()


def test_a_host_keeps_its_baseline_over_a_night_that_it_missed(tmp_path):
    audited(tmp_path, on_day(0))
    audited(tmp_path, fleet(gpu1=failed_host("no route")))
    assert audited(tmp_path, on_day(2, link_downed=1)) == {("fail", "link-flap")}


@pytest.mark.parametrize(("counter", "found"), [("packet_seq_err", set()), ("symbol_error", {("fail", "growing")})])
def test_resends_during_the_validation_are_excused_and_link_errors_are_not(tmp_path, counter, found):
    audited(tmp_path, on_day(0), after=on_day(0, **{counter: 60_000}))
    assert audited(tmp_path, on_day(1, **{counter: 60_000})) == found


def test_what_a_validation_added_is_never_warned_of_and_older_errors_still_are(tmp_path):
    audited(tmp_path, on_day(0, out_of_buffer=3), after=on_day(0, out_of_buffer=9, packet_seq_err=50))
    audited(
        tmp_path, on_day(1, out_of_buffer=9, packet_seq_err=50), after=on_day(1, out_of_buffer=9, packet_seq_err=80)
    )
    for day in (2, 3):
        results = keep_night(tmp_path, on_day(day, out_of_buffer=9, packet_seq_err=80)).parts["audit"]
        assert with_cause(results, "old-errors").details["values"] == {"out_of_buffer": 9}


def test_an_accepted_host_starts_afresh_until_its_errors_grow_again(tmp_path):
    audited(tmp_path, on_day(0))
    assert audited(tmp_path, on_day(1, link_downed=2, symbol_error=7), accept=["gpu1"]) >= {("fail", "link-flap")}
    assert [audited(tmp_path, on_day(day, link_downed=2, symbol_error=7)) for day in (2, 3, 4)] == [set()] * 3
    assert audited(tmp_path, on_day(5, link_downed=2, symbol_error=8)) == {("warn", "growing")}
    assert audited(tmp_path, on_day(6, link_downed=2, symbol_error=8)) == {("warn", "old-errors")}
    assert ("fail", "link-flap") in audited(tmp_path, on_day(7, link_downed=3, symbol_error=8))


def test_accepting_covers_no_errors_that_come_after_a_reset(tmp_path):
    audited(tmp_path, on_day(0, symbol_error=100), accept=["gpu*"])
    audited(tmp_path, on_day(1, symbol_error=5))
    assert audited(tmp_path, on_day(2, symbol_error=5)) == {("warn", "old-errors")}


def test_accepted_errors_follow_a_device_that_is_renamed(tmp_path):
    device = card(symbol_error=100, node_guid="0002:c903:0000:0001")
    audited(tmp_path, on_day(0, {"mlx5_0": device}), accept=["gpu1"])
    assert audited(tmp_path, on_day(1, {"ibp3s0": device})) == {("warn", "renamed")}
    assert audited(tmp_path, on_day(2, {"ibp3s0": device})) == set()


def test_a_night_is_judged_by_the_policy_that_it_ran_under(tmp_path):
    policy = tmp_path / "policy.yml"
    policy.write_text("expect: {ports: 2}")
    assert keep_night(tmp_path / "nights", on_day(0), policies=[policy]).verdict == "fail"
    policy.write_text("expect: {ports: 1}")
    assert open_report(tmp_path / "nights").verdict == "fail"


@pytest.mark.parametrize("part", ["run.json.gz", "snapshot.json.gz", "baseline.json.gz"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)], ids=["missing", "truncated"])
def test_a_night_without_one_of_its_parts_is_unknown(tmp_path, part, damage):
    keep_night(tmp_path, on_day(0))
    report = keep_night(tmp_path, on_day(1))
    assert report.verdict == "pass"
    damage(report.path / part)
    assert open_report(tmp_path).verdict == "unknown"


def test_pruning_takes_the_oldest_and_leaves_other_peoples_files(tmp_path):
    paths = [keep_night(tmp_path, on_day(day)).path for day in range(4)]
    (paths[1] / "notes.txt").write_text("mine")
    assert Archive(tmp_path).prune(0) == []
    assert Archive(tmp_path).prune(2) == [path.name for path in paths[:2]]
    assert not paths[0].exists()
    assert os.listdir(paths[1]) == ["notes.txt"]
    trend = history_of(tmp_path)
    assert ([run.name for run in trend.runs], trend.unreadable) == ([path.name for path in paths[2:]], [])


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [("runs", "", "no nightly run made"), ("nightly.json", '{"format": 2}', "newer than this rdmacheck")],
)
def test_a_folder_that_is_not_ours_to_write_is_refused(tmp_path, file, text, reason):
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=reason):
        Archive(tmp_path).create()
    assert os.listdir(tmp_path) == [file]


def test_the_lock_holds_while_its_owner_lives_and_no_longer(tmp_path):
    ours = Lock(tmp_path / "lock", os.getpid())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        theirs = Lock(tmp_path / "lock", owner.pid)
        theirs.acquire(0)
        with pytest.raises(RdmacheckError, match=f"process {owner.pid} on"):
            ours.acquire(0)
        ours.release()
        assert theirs.is_held
    ours.acquire(0)
    assert (ours.is_held, theirs.is_held) == (True, False)


def test_nights_stored_in_format_1_open_and_take_another(tmp_path):
    folder = shutil.copytree(DATA.parent / "nightly-format-1", tmp_path / "nights")
    assert open_report(folder).causes == {"node2": "loss"}
    report = keep_night(folder, on_day(0))
    assert set(report.baseline.hosts) == {"node1", "node2", "node3"}
    assert [run.verdict for run in history_of(folder).runs[:-1]] == ["pass", "fail"]
