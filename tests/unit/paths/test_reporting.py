"""A bad link or switch in each format."""

import csv
import json

from rdmacheck.reports.formats import csv as csv_format
from rdmacheck.reports.formats import drain, html, prometheus
from rdmacheck.reports.formats import json as json_format
from rdmacheck.reports.page.drawing import MOST_IN_A_TIER, drawing_of
from rdmacheck.reports.report import Report
from tests.unit.paths.fabrics import Clos

FAULTS = {"leaf1 <-> spine2": "loss", "spine1": "mtu-mismatch"}


def report_of(faults):
    return Report.of_run(Clos(4, rails=2, spines=2).run(faults))


def test_programs_get_the_switch_and_the_link_and_nobody_is_drained():
    report = report_of(FAULTS)
    results = json.loads(json_format.write(report))["results"]
    expected = [(None, "spine1", None), (None, None, ["leaf1", "spine2"])]
    assert [(each["host"], each["switch"], each["link"]) for each in results] == expected
    on_switch, on_link = csv.DictReader(csv_format.write(report).splitlines())
    assert "spine1" in on_switch["message"]
    assert "leaf1 <-> spine2" in on_link["message"]
    assert 'rdmacheck_findings{link="leaf1,spine2",check="paths"' in prometheus.write(report)
    assert drain.write(report) == ""


def test_the_page_marks_the_bad_parts():
    page = html.write(report_of(FAULTS))
    assert "mtu-mismatch on spine1; loss on leaf1 &lt;-&gt; spine2" in page
    assert (page.count('<line class="fail"'), page.count('<line class="pass"')) == (1, 7)
    assert page.count('<g class="fail"') == 1
    assert "style=" not in page


def test_a_pass_counts_for_every_host_that_was_probed():
    assert list(report_of({}).host_verdicts.values()) == ["pass"] * 4


def test_one_subnet_is_not_drawn():
    assert drawing_of(Report.of_run(Clos(3, rails=1, leaves=0).run({}))) is None


def test_a_thousand_hosts_make_a_small_drawing_that_shows_the_trouble():
    faults = {"leaf30 <-> spine15": "blocked-port", "node900 mlx5_0/1": "blocked-port"}
    drawing = drawing_of(Report.of_run(Clos(1000, rails=1, leaves=40, spines=16).run(faults)))
    assert len(drawing.boxes) == 2 * MOST_IN_A_TIER
    assert [(line.lower.name, line.upper.name) for line in drawing.lines if line.verdict == "fail"] == [
        ("leaf30", "spine15")
    ]
    assert [(box.name, box.bad_hosts) for box in drawing.boxes if box.bad_hosts] == [("leaf36", ("node900",))]
