"""`rdmacheck report` on saved runs, in every format."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from rdmacheck.cli.main import rdmacheck as root_command
from rdmacheck.evidence.store import load_run
from rdmacheck.nightly.saved import open_report
from rdmacheck.reports.formats import FORMATS
from rdmacheck.support.text import printable
from tests.lab.support import rdmacheck
from tests.unit.reports.runs import (
    FAULTY,
    HEALTHY,
    MARKUP,
    full_of_markup,
    history_of,
    keep_night,
    renamed,
    saved,
    snapshot,
)


def rendered(report, name):
    return FORMATS[name].write(report)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.structure, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.structure.append((tag, [name for name, _ in attributes]))

    def handle_comment(self, comment):
        self.structure.append(("comment", []))

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The same night twice: with a plain name for the bad host, and with markup for it and for the devices."""

    def night(change):
        return keep_night(tmp_path_factory.mktemp("night"), change(snapshot()), change(load_run(FAULTY)))

    return night(lambda value: renamed(value, {"node3": "plain"})), night(full_of_markup)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "drain"])
def test_every_format_names_the_bad_hosts_and_the_emulation_and_exits_with_the_verdict(name):
    done = CliRunner().invoke(root_command, ["report", str(FAULTY), "--format", name], catch_exceptions=False)
    assert done.exit_code == 1, done.stderr
    for word in ("node3", "loss", "node1", "multicast-duplicate", "rxe-7.3"):
        assert word in done.stdout


def test_junit_counts_agree_with_the_results_and_names_are_unique():
    report = open_report(FAULTY)
    root = ElementTree.fromstring(rendered(report, "junit"))
    names = [(case.get("classname"), case.get("name")) for case in root.iter("testcase")]
    assert len(set(names)) == len(report.results) == int(root.get("tests"))
    assert sorted(failure.get("type") for failure in root.iter("failure")) == ["loss", "multicast-duplicate"]
    assert root.get("failures") == "2"


def test_an_interrupted_run_is_no_pass_in_any_format(tmp_path):
    run = load_run(HEALTHY)
    run.finished = None
    report = open_report(saved(run, tmp_path / "run.json"))
    assert ElementTree.fromstring(rendered(report, "junit")).get("errors") == "1"
    assert "\nnot ok " in rendered(report, "ktap")
    assert json.loads(rendered(report, "json"))["verdict"] == "unknown"
    assert rendered(report, "markdown").startswith("# rdmacheck UNKNOWN: the run was interrupted")
    assert "<title>UNKNOWN" in rendered(report, "html")


def test_markup_stays_text_in_html(twins):
    plain, marked = (Page(rendered(report, "html")) for report in twins)
    assert {str(element) for element in marked.structure} == {str(element) for element in plain.structure}
    assert printable(MARKUP) in marked.text


def test_markup_stays_text_in_markdown(twins):
    reader = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    plain, marked = (Page(reader.render(rendered(report, "markdown"))) for report in twins)
    assert {tag for tag, _ in marked.structure} == {tag for tag, _ in plain.structure}
    assert marked.structure.count(("h3", [])) == plain.structure.count(("h3", []))
    assert printable(MARKUP) in marked.text


def test_markup_stays_text_in_junit(twins):
    plain, marked = (ElementTree.fromstring(rendered(report, "junit")) for report in twins)
    assert sorted(element.tag for element in marked.iter()) == sorted(element.tag for element in plain.iter())
    assert any(printable(MARKUP) in failure.get("message") for failure in marked.iter("failure"))


def test_markup_forges_no_ktap_line_or_directive(twins):
    def outcomes(report):
        lines = rendered(report, "ktap").splitlines()
        return [(line.startswith("ok"), "# SKIP" in line) for line in lines if re.match("(not )?ok", line)]

    assert outcomes(twins[1]) == outcomes(twins[0])


def test_markup_survives_json_and_cannot_steer_a_terminal(twins):
    assert MARKUP in {result["host"] for result in json.loads(rendered(twins[1], "json"))["results"]}
    table = rdmacheck("report", twins[1].path).stdout
    assert "[red]r[/red]" in table
    assert not set(table) & set("\x00\x1b\r\u202e")


def test_a_report_never_overwrites_its_run(tmp_path):
    run = saved(load_run(HEALTHY), tmp_path / "run.json")
    before = run.read_bytes()
    done = rdmacheck("report", run, "-o", run)
    assert (done.returncode, run.read_bytes()) == (2, before)
    assert "would overwrite the saved run" in done.stderr


@pytest.mark.parametrize("content", [b"", b"[]", HEALTHY.read_bytes()[:900]], ids=["empty", "list", "truncated"])
def test_what_is_no_run_is_refused_by_name(tmp_path, content):
    (tmp_path / "run.json.gz").write_bytes(content)
    done = rdmacheck("report", tmp_path / "run.json.gz")
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False)
    assert "run.json.gz" in done.stderr


def test_the_trend_holds_earlier_runs_in_order_and_names_those_it_cannot_read(tmp_path):
    for day, (name, source) in enumerate([("z", HEALTHY), ("y", FAULTY), ("today", FAULTY), ("later", HEALTHY)], 1):
        run = load_run(source)
        run.id, run.started = name, f"2026-03-0{day}T02:00:00+00:00"
        saved(run, tmp_path / f"{name}.json")
    (tmp_path / "broken.json").write_text("{")
    trend = history_of(tmp_path / "today.json", tmp_path)
    assert [(run.name, run.verdict) for run in trend.runs] == [
        ("z.json", "pass"),
        ("y.json", "fail"),
        ("today.json", "fail"),
    ]
    assert (trend.streak("node3"), trend.streak("node2")) == (2, 0)
    (reason,) = trend.unreadable
    assert "broken.json" in reason
