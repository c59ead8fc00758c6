"""Every command that gives results offers every format."""

import csv
import io
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from rdmacheck.cli.main import rdmacheck
from rdmacheck.evidence.run import PortId
from rdmacheck.evidence.store import load_run
from rdmacheck.nightly.archive import Night
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.results import Cause, HostPlace, Place, Result, Verdict
from tests.unit.reports.runs import DATA, FAULTY, keep_night, snapshot
from tests.unit.validation.evidence import add_transfer, port, run_of
from tests.unit.validation.test_accounting import LOST_ONE

FLEET = DATA.parent / "golden/audits/fleet.json.gz"


def run(*arguments):
    return CliRunner().invoke(rdmacheck, list(map(str, arguments)), catch_exceptions=False)


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


@pytest.mark.parametrize("name", ["demo", "provision", "validate", "traffic", "audit", "report"])
def test_a_command_offers_them_all(name):
    assert f"[{'|'.join(FORMATS)}]" in run(name, "--help").stdout


@pytest.mark.parametrize("output_format", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("command", [("audit", FLEET), ("report", FAULTY)], ids=["audit", "report"])
def test_a_files_name_chooses_its_format(tmp_path, command, output_format):
    path = tmp_path / f"out{output_format.suffixes[0].upper()}"
    assert run(*command, "-o", path).exit_code == 1
    assert path.read_text() == run(*command, "--format", output_format.name).stdout != ""


def test_an_audits_junit_fails_the_bad_port():
    (suite,) = ElementTree.fromstring(run("audit", FLEET, "--format", "junit").stdout)
    failed = [case.get("name") for case in suite.iter("testcase") if case.find("failure") is not None]
    assert (suite.get("name"), failed) == ("rdmacheck.audit", ["errors gpu04 mlx5_0 port 1 symbol_error"])


def test_an_audits_page_says_nothing_of_traffic():
    page = run("audit", FLEET, "--format", "html").stdout
    assert ("saturated on gpu04" in page, "transfer" in page.partition("<body>")[2]) == (True, False)


def test_a_night_writes_metrics_and_a_drain_list_and_prunes_them(tmp_path):
    keep_night(tmp_path, snapshot(), load_run(FAULTY))
    (night,) = (tmp_path / "runs").iterdir()
    assert (night / "hosts.drain").read_text() == run("report", tmp_path, "--format", "drain").stdout == "node[1,3]\n"
    metrics = samples((night / "metrics.prom").read_text())
    true = [each for each in metrics if each.name == "rdmacheck_host_verdict" and each.value]
    assert {each.labels["host"] for each in true if each.labels["verdict"] == "fail"} == {"node1", "node3"}
    assert {row["cause"] for row in csv.DictReader(io.StringIO((night / "results.csv").read_text()))} >= {"loss"}
    Night(night).remove()
    assert not night.exists()


def test_the_metrics_of_an_audit_and_of_a_run_can_lie_in_one_folder():
    texts = [
        run(*command, "--format", "prometheus").stdout
        for command in (("audit", DATA / "snapshot.json.gz"), ("report", FAULTY))
    ]
    series = [(each.name, *sorted(each.labels.items())) for text in texts for each in samples(text)]
    assert len(series) == len(set(series))


def test_only_a_host_reaches_the_drain_list():
    class Switch(Place):
        def __str__(self):
            return "leaf1"

    places = (Switch(), None, HostPlace("gpu1", "mlx5_0", 1))
    report = Report(
        {"validation": [Result("accounting", Verdict.FAIL, "lossy", place, Cause.LOSS) for place in places]}
    )
    assert FORMATS["drain"].write(report) == "gpu1\n"
    assert FORMATS["drain"].caveats(report) == ["No host is to blame for 2 failures; another format shows what is"]
    assert "FAIL leaf1: loss" in FORMATS["markdown"].write(report)


def test_a_host_that_nothing_convicts_is_not_drained():
    two = run_of({"a": port(), "b": port()})
    for retest_of in (None, PortId("b", "rxe0", 1), PortId("a", "rxe0", 1)):
        add_transfer(two, "a", "b", LOST_ONE, retest_of=retest_of)
    typo = Report({"provision": [Result("provision", Verdict.FAIL, "no such profile", HostPlace("b"))]})
    for report in (Report.of_run(two), typo):
        assert (report.results[0].host, FORMATS["drain"].write(report)) == ("b", "")
        assert FORMATS["drain"].caveats(report)[0].endswith("the fault is theirs: b")


def test_a_report_never_replaces_a_run_of_its_history(tmp_path):
    shutil.copy(FAULTY, old := tmp_path / "old.json")
    for output, status in ((old, 2), (tmp_path / "out.json.gz", 2), *[(tmp_path / "out.json", 1)] * 2):
        assert run("report", FAULTY, "--history", tmp_path, "--format", "json", "-o", output).exit_code == status
    assert old.read_bytes() == FAULTY.read_bytes()


@pytest.mark.parametrize("option", ["--plan", "--save", "-i"])
def test_a_validations_output_never_replaces_its_own_files(tmp_path, option):
    (own := tmp_path / "own.json").write_text("{}")
    done = run("validate", "-i", tmp_path / "absent.yml", option, own, "-o", own)
    assert (done.exit_code, "would overwrite" in done.stderr, own.read_text()) == (2, True, "{}")
