"""A soak's tally, and how it is saved and reported."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import msgspec
import pytest
from click.testing import CliRunner

from rdmacheck.checks.judge import judge
from rdmacheck.cli.main import rdmacheck
from rdmacheck.cli.soaking import parse_duration
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.run import Link
from rdmacheck.evidence.soak import Soak
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.reports.formats import FORMATS
from rdmacheck.results.changes import identity, match_findings
from rdmacheck.validation import soak as soaking
from rdmacheck.validation.narrowing.failures import failures_of
from tests.unit.paths.fabrics import Clos
from tests.unit.validation.evidence import add_transfer, port, run_of

DATA = Path(__file__).parents[2] / "data"
START = datetime(2030, 1, 1, tzinfo=UTC)


def rounds(pattern):
    """One a minute. `.` is sound, and a letter is the host whose counter is wrong."""
    for number, culprit in enumerate(pattern):
        run = run_of({"a": port(), "b": port()})
        for source, destination in ("ab", "ba"):
            add_transfer(run, source, destination, {culprit: {"rcvd_bytes": 1}} if destination == culprit else None)
        run.started, run.finished = (str(START + timedelta(minutes=number, seconds=each)) for each in (0, 50))
        yield run


def soaked(runs):
    tally = soaking.Tally(Soak(seconds=600))
    for run in runs:
        tally = tally.with_round(run)
    return tally.as_run("2030-01-02T00:00:00+00:00")


def reopened(run, folder):
    save_run(run, folder / "soak.json")
    return load_run(folder / "soak.json")


def findings(run):
    return [result for result in judge(run).results if result.verdict.is_problem]


def test_each_finding_says_how_often_it_came_and_when(tmp_path):
    first, second = findings(reopened(soaked(rounds(".aa.b.a.")), tmp_path))
    assert first.message.endswith(
        "Seen in 3 of 8 rounds (no. 2-3, 7), between 2030-01-01 00:01:00 and 2030-01-01 00:06:50 UTC."
    )
    assert [(each.host, each.details["seen"]["rounds"]) for each in (first, second)] == [("a", 3), ("b", 1)]


@pytest.mark.parametrize(
    ("pattern", "verdict"), [("....", "pass"), ("a...", "fail"), ("..a.", "fail"), ("...a", "fail")]
)
def test_one_bad_round_fails_the_soak_even_for_a_reader_that_knows_no_soaks(pattern, verdict):
    run = soaked(rounds(pattern))
    assert judge(run).verdict == judge(msgspec.structs.replace(run, soak=None)).verdict == verdict


@pytest.mark.parametrize("name", FORMATS)
def test_a_saved_soak_is_reported_in_every_format_with_a_finding_whose_round_is_gone(name, tmp_path):
    save_run(soaked(rounds(".ab.")), path := tmp_path / "soak.json.gz")
    done = CliRunner().invoke(rdmacheck, ["report", str(path), "--format", name], catch_exceptions=False)
    assert done.exit_code == 1
    if name == "drain":
        assert done.stdout == "a,b\n"
    elif name != "prometheus":
        assert "(no. 2)" in " ".join(done.stdout.split())
    if name == "json":
        assert json.loads(done.stdout)["soak"]["verdicts"] == {"pass": 2, "fail": 2}


def faulty_runs():
    yield from (pytest.param(lambda path=path: load_run(path), id=path.name) for path in DATA.glob("golden/runs/*"))
    for leaves in (2, 4):
        fabric = Clos(nodes=8, rails=1, leaves=leaves, spines=2)
        yield pytest.param(
            lambda fabric=fabric: fabric.run({"leaf1 <-> spine2": "blocked-port"}), id=f"{leaves} leaves"
        )


@pytest.mark.parametrize("make", sorted(faulty_runs(), key=lambda each: each.id))
def test_a_finding_without_its_evidence_is_compared_retested_and_detailed_as_with_it(make, tmp_path):
    run = make()
    soak = reopened(soaked([run]), tmp_path)
    # Like findings of one round are one sighting.
    before = list({identity(each): each for each in reversed(findings(run))}.values())
    before, after = (sorted(each, key=lambda result: result.message) for each in (before, findings(soak)))
    assert [each.status for each in match_findings(before, after)] == ["continuing"] * len(before)
    assert failures_of(soak, findings(soak)).focus == failures_of(run, findings(run)).focus
    for whole, kept in zip(before, after, strict=True):
        details = {key: value for key, value in kept.details.items() if key != "seen"}
        assert json.loads(json.dumps(details)) == json.loads(json.dumps(whole.details))


def test_the_file_stops_growing_and_the_count_goes_on(monkeypatch):
    monkeypatch.setattr(soaking, "MOST_SPELLS", 5)
    short, long = (soaked(rounds("a." * times)) for times in (10, 40))
    assert len(msgspec.json.encode(long)) == len(msgspec.json.encode(short))
    seen = findings(long)[0].details["seen"]
    assert (seen["rounds"], seen["spell_count"], seen["spells"][-1]["last_round"]) == (40, 40, 79)


def test_findings_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(soaking, "MOST_FINDINGS", 1)
    soak = soaked(rounds("abba")).soak
    assert (len(soak.sightings), soak.unlisted) == (1, 2)


@pytest.mark.parametrize(
    ("link", "cause"), [(Link("ACTIVE", 1, 1), "link-flap"), (Link("ACTIVE", 2, 0), "device-reset")]
)
def test_what_happens_between_two_rounds_is_seen(link, cause):
    first, second = rounds("..")
    first.hosts["a"].links = [first.hosts["a"].ports[0].link]
    for each in (*second.hosts["a"].ports, *second.hosts["a"].records):
        each.link = link
    assert judge(second).verdict == "pass"
    assert [(each.host, each.cause) for each in findings(soaked([first, second]))] == [("a", cause)]


def soak_of(monkeypatch, *steps):
    monkeypatch.setattr(soaking, "_SHORTEST_ROUND_SECONDS", 0)
    waiting = list(steps)

    def gather():
        if isinstance(step := waiting.pop(0), BaseException):
            raise step
        return step

    return soaking.soak(gather, 3600, lambda _: None)


def test_ctrl_c_between_rounds_keeps_the_rounds_so_far(monkeypatch):
    run = soak_of(monkeypatch, *rounds(".a."), KeyboardInterrupt())
    assert (run.finished, run.soak.rounds, judge(run).verdict) == (None, 3, "fail")


@pytest.mark.parametrize(("pattern", "counted", "verdict"), [("...", 2, "unknown"), ("..a", 3, "fail")])
def test_a_round_that_ctrl_c_cuts_short_counts_only_if_it_has_failed(monkeypatch, pattern, counted, verdict):
    *whole, last = rounds(pattern)
    run = soak_of(monkeypatch, *whole, msgspec.structs.replace(last, finished=None))
    assert (run.finished, run.soak.rounds, judge(run).verdict) == (None, counted, verdict)


def test_a_round_that_cannot_be_run_ends_the_soak_as_unknown(monkeypatch):
    (finding,) = findings(soak_of(monkeypatch, *rounds(".."), RdmacheckError("the disk is full")))
    assert (finding.verdict, finding.message.endswith("round 3 could not be run: the disk is full")) == (
        "unknown",
        True,
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("90s", 90),
        ("1H30m", 5400),
        (" 1.5 hours ", 5400),
        ("10min", 600),
        ("2d", 172800),
        ("8:00:30", 28830),
    ],
)
def test_a_duration_is_read_as_people_write_it(text, seconds):
    assert parse_duration(None, None, text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "soon", "5ms", "nan", "inf", "31d", "1h30", "10:00", "1e3", "9" * 400])
def test_any_other_duration_is_refused(text):
    with pytest.raises(click.BadParameter):
        parse_duration(None, None, text)
