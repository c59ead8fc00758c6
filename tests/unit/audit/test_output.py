import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from rdmacheck.audit import audit, save_snapshot
from rdmacheck.evidence.snapshot import failed_host
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.lines import audit_lines
from rdmacheck.reports.report import Report
from rdmacheck.results.folding import fold
from rdmacheck.support import hostlist
from tests.lab.support import rdmacheck
from tests.unit.audit.support import audit_command, card, card_files, fleet, host, write_tree

NASTY = '=cmd|"a\\b",\n<i>\x1b[2J'


def describe(results):
    return audit_lines(fold(results))


def written(name, results, **options):
    return FORMATS[name].write(Report({"audit": results}, **options))


def to_drain_list(results):
    return written("drain", results), FORMATS["drain"].caveats(Report({"audit": results}))


@pytest.fixture
def snapshot():
    hosts = {f"gpu{n:02}": host(card(link_downed=255 if n in (3, 4, 5, 9) else 0)) for n in range(1, 11)}
    return fleet(**hosts, gpu11=failed_host("timed out"), lab1=host(card(symbol_error=65535, emulated="rxe-7.3")))


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ("n9 n10 n11 n1", "n[1,9-11]"),
        ("n09 n10 n099 n100 n1", "n[1,09-10,099-100]"),
        ("r1n1 r1n2 r2n1 login", "login,r1n[1-2],r2n1"),
        ("a1.dc2.example a2.dc2.example", "a[1-2].dc2.example"),
        ("192.0.2.1 192.0.2.2", "192.0.2.[1-2]"),
    ],
)
def test_host_ranges(names, folded):
    assert hostlist.fold(names.split()) == folded


_NAMES = st.builds("n{:0{}}{}".format, st.integers(0, 110), st.integers(1, 3), st.sampled_from(["", "-ib"]))


@given(st.sets(_NAMES, min_size=1), _NAMES)
def test_a_folded_list_names_exactly_its_hosts(names, other):
    folded = hostlist.fold(names)
    assert all(hostlist.matches(name, folded) for name in names)
    assert hostlist.matches(other, folded) == (other in names)


def test_equal_findings_are_folded_worst_first(snapshot):
    assert [line.partition(":")[0] for line in describe(audit(snapshot))][:3] == [
        "FAIL errors gpu[03-05,09] mlx5_0/1",
        "FAIL errors lab1 mlx5_0/1",
        "UNKNOWN host gpu11",
    ]


def test_findings_that_differ_in_figures_quote_the_worst():
    now = fleet(**{f"n{n}": host(card(symbol_error=errors), hours=1) for n, errors in enumerate((500, 900, 700))})
    line = describe(audit(now, fleet(n0=host(), n1=host(), n2=host())))[0]
    assert line.startswith("FAIL errors n[0-2] mlx5_0/1: symbol_error grew past its limit of 120 an hour. Worst: n1 ")


def test_only_failed_hosts_are_drained(snapshot):
    hosts, notes = to_drain_list(audit(snapshot))
    assert hosts == "gpu[03-05,09],lab1\n"
    assert notes == ["Not listed, because their state is unknown: gpu11", "These have emulated devices: lab1"]
    assert to_drain_list(audit(fleet(a=host()))) == ("", [])


def test_a_name_that_could_drain_other_nodes_is_left_out():
    hosts, notes = to_drain_list(audit(fleet(**{"gpu[1-999]": host(card(link_downed=255))})))
    assert (hosts, len(notes)) == ("", 1)


def test_prometheus_reads_the_textfile(snapshot):
    families = {
        family.name: family.samples for family in text_string_to_metric_families(written("prometheus", audit(snapshot)))
    }
    verdicts = {s.labels["host"]: s.labels["verdict"] for s in families["rdmacheck_host_verdict"] if s.value}
    assert (verdicts["gpu01"], verdicts["gpu03"], verdicts["gpu11"]) == ("pass", "fail", "unknown")
    sent = {s.labels["host"]: (s.value, s.labels.get("emulated")) for s in families["rdmacheck_port_transmit_bytes"]}
    assert (sent["gpu01"], sent["lab1"], "gpu11" in sent) == ((4000, None), (4000, "rxe-7.3"), False)
    series = [(s.name, *sorted(s.labels.items())) for samples in families.values() for s in samples]
    assert len(series) == len(set(series))


def a_busy_hour():
    now = {"gpu1": card(port_xmit_data=1250, port_rcv_data=2100, symbol_error=3), "gpu2": card(port_xmit_data=1010)}
    return audit(fleet(**{name: host(each, hours=1) for name, each in now.items()}), fleet(gpu1=host(), gpu2=host()))


def test_the_table_shows_the_traffic_since_the_baseline():
    table = " ".join(written("table", a_busy_hour()).split())
    assert "gpu[1-2] mlx5_0/1: sent 1,040 and received 400 bytes in all since the baseline" in table
    assert "was 1,000, by gpu1 mlx5_0/1; the least 40, by gpu2 mlx5_0/1" in table


def test_csv_gives_the_counter_value_and_delta_of_what_grew_in_the_released_rows_and_columns():
    header, *rows = csv.reader(io.StringIO(written("csv", a_busy_hour())))
    assert ",".join(header) == "verdict,check,host,device,port,cause,emulated,counter,value,delta,message"
    assert len(rows) == len(a_busy_hour())
    assert [(row[1], *row[7:10]) for row in rows if row[2] == "gpu1"] == [
        ("errors", "symbol_error", "3", "3"),
        ("traffic", "tx_bytes", "5000", "1000"),
    ]


def test_verbose_csv_gives_each_counter_a_row():
    rows = csv.reader(io.StringIO(written("csv", a_busy_hour(), verbose=True)))
    assert [(row[1], *row[7:10]) for row in rows if row[2] == "gpu1"] == [
        ("errors", "symbol_error", "3", "3"),
        ("traffic", "tx_bytes", "5000", "1000"),
        ("traffic", "rx_bytes", "8400", "400"),
    ]


def test_names_stay_text():
    results = audit(fleet(**{NASTY: host({NASTY: card(link_downed=255)})}))
    shown = '=cmd|"a\\b",\\n<i>\\x1b[2J'
    row = next(csv.DictReader(io.StringIO(written("csv", results))))
    assert (row["host"], row["counter"], row["message"][0]) == ("'" + shown, "link_downed", "'")
    samples = [s for family in text_string_to_metric_families(written("prometheus", results)) for s in family.samples]
    assert {s.labels["device"] for s in samples if "device" in s.labels} == {shown}
    assert "\x1b" not in "".join(describe(results))


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_format_marks_emulation_and_gives_the_exit_status(tmp_path, snapshot, output_format):
    save_snapshot(snapshot, tmp_path / "s.json")
    done = rdmacheck("audit", tmp_path / "s.json", "--format", output_format)
    assert done.returncode == 1
    assert "emulated devices: lab1" in done.stderr if output_format == "drain" else "rxe-7.3" in done.stdout


def test_two_copied_trees_from_snapshot_to_verdict(tmp_path):
    for name, errors, time in (("old", 0, "2030-01-01T00:00"), ("new", 1000, "2030-01-01T02:00Z")):
        tree = write_tree(tmp_path / name, card_files(symbol_error=errors))
        assert rdmacheck("snapshot", "--sysfs-root", tree, "--time", time, "-o", f"{tree}.json.gz").returncode == 0
    status, document = audit_command(tmp_path / "new.json.gz", "--baseline", tmp_path / "old.json.gz")
    assert (status, document["verdict"], document["results"][0]["details"]["per_hour"]) == (1, "fail", 500)


def test_output_goes_to_a_file_and_never_over_an_input(tmp_path, snapshot):
    save_snapshot(snapshot, tmp_path / "s.json")
    done = rdmacheck("audit", tmp_path / "s.json", "--format", "json", "-o", tmp_path / "r.json")
    assert (json.loads((tmp_path / "r.json").read_text())["verdict"], "FAIL:" in done.stdout) == ("fail", True)
    assert rdmacheck("audit", tmp_path / "s.json", "--format", "json", "-o", tmp_path / "s.json").returncode == 2
    done = rdmacheck("audit", tmp_path / "r.json")
    assert (done.returncode, "not a valid snapshot" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
