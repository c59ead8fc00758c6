"""Runs on disk, and results as text."""

import codecs
import gzip
import json
import re
import tracemalloc
from pathlib import Path

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.errors import InputError
from rdmacheck.evidence import store
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.results import HostPlace, Result, Verdict
from tests.unit.validation.evidence import add_transfer, port, run_of

SAVED = Path(__file__).parents[2] / "data/runs"


@pytest.mark.parametrize(
    ("name", "verdict", "findings"),
    [("format-1-real-kernel", "pass", []), ("format-1-loss", "fail", [("node2", "loss")])],
)
def test_a_run_saved_by_an_earlier_release_is_judged_the_same(name, verdict, findings):
    """These files stand for what users have stored: never write them again."""
    judgement = judge(load_run(SAVED / f"{name}.json.gz"))
    assert judgement.verdict == verdict
    assert [(result.host, result.cause) for result in judgement.results if result.verdict != "pass"] == findings
    assert {"accounting", "multicast", "pma"} <= {result.check for result in judgement.results}


@pytest.fixture
def saved(tmp_path):
    run = run_of({"a": port(), "b": port()})
    add_transfer(run, "a", "b")
    save_run(run, tmp_path / "run.json")
    return run, tmp_path / "run.json"


def test_a_run_survives_an_editor_and_gzip(saved):
    run, path = saved
    text = json.dumps(json.loads(path.read_text()), indent=1).replace("\n", "\r\n")
    for content in (codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"), gzip.compress(text.encode())):
        path.write_bytes(content)
        assert load_run(path) == run


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda content: content[:-50], "not a whole saved run"),
        (lambda content: gzip.compress(content)[:-50], "truncated"),
        (lambda content: content.replace(b'"format":1', b'"format":2'), "newer than this rdmacheck"),
        (lambda content: content.replace(b'"count":10', b'"count":0'), r"jobs\[0\].count"),
        (lambda content: b'{"format": 1, "hosts": {}}', "not a saved run"),
        (lambda content: b'{"a":' + b"[" * 100_000, "not a whole saved run"),
    ],
)
def test_a_damaged_run_is_refused(saved, spoil, complaint):
    _, path = saved
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=complaint):
        load_run(path)


def test_ktap_fails_what_is_unknown_and_lets_no_name_forge_a_line():
    forged = "a # SKIP\nok 9"
    results = [Result("pma", verdict, forged, HostPlace(forged)) for verdict in Verdict]
    lines = FORMATS["ktap"].write(Report({"validation": results})).splitlines()
    assert lines[:2] == ["KTAP version 1", "1..5"]
    tests = [re.fullmatch(r"(ok|not ok) \d [^#]*(?:# (\w+).*)?", line) for line in lines[2:] if line[0] != "#"]
    assert [test.groups() for test in tests] == [
        ("not ok", None),
        ("not ok", "ERROR"),
        ("ok", None),
        ("ok", None),
        ("ok", "SKIP"),
    ]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "run.json"
    with path.open("wb") as hollow:
        hollow.truncate(4 * 2**30 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="larger than the limit of 4096 MiB"):
            load_run(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_only_a_file_that_is_large_itself_may_unpack_to_a_large_run(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "_BYTES_FROM_ANY_FILE", 1000)
    assert load_run(SAVED / "healthy.json.gz").jobs
    (tmp_path / "blank.json.gz").write_bytes(gzip.compress(b" " * 2**20))
    with pytest.raises(InputError, match="larger than the limit"):
        load_run(tmp_path / "blank.json.gz")
