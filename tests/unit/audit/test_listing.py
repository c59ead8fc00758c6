"""`rdmacheck counters`, on snapshots and trees of our own making."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from rdmacheck.audit import save_snapshot
from rdmacheck.audit.listing import list_counters
from rdmacheck.cli import counters as command
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import Interface, failed_host
from rdmacheck.reports.listing.table import as_table
from tests.unit.audit.support import (
    EINVAL,
    card,
    card_files,
    fleet,
    folder,
    host,
    read_tree,
    read_twice,
    write_tree,
)


def numbers(listing):
    return {row.name: (row.value, row.growth, row.state) for row in listing.rows}


def since(before, now, *patterns, **fields):
    return list_counters(fleet(gpu1=host(now, hours=1, **fields)), fleet(gpu1=host(before)), list(patterns))


def lines(listing):
    return [" ".join(line.split()) for line in as_table(listing, 200).splitlines()]


def run(*arguments):
    return CliRunner().invoke(command.counters, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(**hosts):
        save_snapshot(fleet(**hosts), tmp_path / "snapshot.json")
        return tmp_path / "snapshot.json"

    return save


@pytest.mark.parametrize("name", ["port_xmit_data", "tx_bytes", "PortXmitData", "counters/PORT_XMIT_da*"])
def test_words_are_shown_as_bytes_under_any_name(name):
    (row,) = since(card(), card(port_xmit_data=10_000), name).rows
    assert (row.value, row.growth, row.per_second, row.unit) == (40_000, 36_000, 10.0, "bytes")


def test_a_common_name_reads_each_drivers_own_counter():
    rxe = card(driver=None, folders={"hw_counters": folder(sent_bytes=7, rcvd_pkts=1)})
    old_rxe = card(driver=None, folders={"hw_counters": folder(rcvd_pkts=1)})
    listing = list_counters(fleet(a=host(), b=host(rxe), c=host(old_rxe)), None, ["tx_bytes"])
    assert [(row.value, row.state) for row in listing.rows] == [(4000, None), (7, None), (None, "absent")]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (3, 3, (3, 0, None)),
        (3, 5, (5, 2, None)),
        (3, EINVAL, (None, None, "unreadable")),
        (3, 65535, (None, None, "saturated")),
        (65535, 65535, (None, None, "saturated")),
        (3, 0, (0, None, "reset")),
        (9, 2, (2, None, "reset")),
        (3, None, (None, None, "vanished")),
        (None, 3, (3, None, "no-baseline")),
        (EINVAL, 3, (3, None, "no-baseline")),
    ],
)
def test_what_is_not_known_is_never_zero(tmp_path, before, now, expected):
    snapshots = read_twice(tmp_path, card_files(symbol_error=before), card_files(symbol_error=now))
    listing = list_counters(*snapshots, ["symbol_error"])
    assert numbers(listing) == {"symbol_error": expected}
    assert (next(iter(listing.rows)).per_second is None) == (expected[1] is None)
    assert (expected[2] or "symbol_error") in lines(listing)[1]


def test_a_wrap_is_counted_through_and_marked():
    listing = since(card(packet_seq_err=2**32 - 2), card(packet_seq_err=3), "packet_seq_err")
    assert numbers(listing) == {"packet_seq_err": (3, 5, "wrapped")}


@pytest.mark.parametrize(
    ("before", "now", "fields"),
    [
        (card(), card(port_xmit_data=5000), {"boot_id": "second"}),
        (card(node_guid="1"), card(node_guid="2"), {}),
        (card(ifindex=1), card(ifindex=2), {}),
    ],
    ids=["reboot", "swap", "reload"],
)
def test_nothing_has_a_growth_across_a_restart(before, now, fields):
    assert {(row.growth, row.state) for row in since(before, now, **fields).rows} == {(None, "reset")}


def test_a_counter_unknown_to_the_catalogue_that_falls_was_reset():
    before, now = (card(folders={"hw_counters": folder(novel=value)}) for value in (5, 1))
    assert numbers(since(before, now, "novel")) == {"novel": (1, None, "reset")}


def test_a_port_that_lacks_a_named_counter_says_so():
    bare = card(folders={"counters": folder(symbol_error=0)})
    listing = list_counters(fleet(a=host(), b=host(bare)), None, ["out_of_buffer"])
    assert lines(listing)[1:3] == ["out_of_buffer a mlx5_0/1 0 packets", "out_of_buffer b mlx5_0/1 absent"]


@pytest.mark.parametrize(
    ("baseline", "reason"),
    [
        (fleet(gpu1=failed_host("down")), "no earlier reading"),
        (fleet(gpu1=host(hours=2)), "is the newer one"),
        (fleet(gpu1=host({"mlx5_0": card(), "mlx5_1": card()})), "has vanished"),
        (fleet(gpu1=host(), gpu2=host()), "only in the earlier snapshot"),
    ],
)
def test_a_baseline_that_does_not_fit_makes_the_listing_incomplete(baseline, reason):
    listing = list_counters(fleet(gpu1=host(hours=1)), baseline, [])
    assert not listing.is_complete
    assert reason in lines(listing)[-1]


def test_equal_hosts_and_ports_share_a_line():
    def node(errors=0):
        return host({"mlx5_0": card(), "mlx5_1": card(), "mlx5_2": card(symbol_error=errors)})

    hosts = {f"gpu{number:02}": node(7 if number == 9 else 0) for number in range(1, 17)}
    assert lines(list_counters(fleet(**hosts), None, ["symbol*"])) == [
        "COUNTER HOSTS PORT VALUE UNIT",
        "symbol_error gpu[01-08,10-16] mlx5_[0-2]/1 0 events",
        "symbol_error gpu09 mlx5_[0-1]/1 0 events",
        "symbol_error gpu09 mlx5_2/1 7 events",
    ]


def test_hosts_that_grew_alike_share_a_line_whatever_they_hold():
    before = fleet(a1=host(card(port_xmit_data=0)), a2=host(card(port_xmit_data=5)))
    now = fleet(**{f"a{n}": host(card(port_xmit_data=9 * 10**11 + more), hours=1) for n, more in ((1, 0), (2, 5))})
    expected = "tx_bytes a[1-2] mlx5_0/1 various 3,600,000,000,000 1 G bytes"
    assert lines(list_counters(now, before, ["tx_bytes"]))[1] == expected


def test_the_members_of_a_bond_are_told_apart():
    bonded = card()
    bonded.ports["1"].interfaces = {
        name: Interface(counters={"interface": folder(rx_crc_errors=errors)}) for name, errors in (("e0", 0), ("e1", 4))
    }
    table = lines(list_counters(fleet(a=host(bonded)), None, ["rx_crc_errors"]))
    assert [line.split()[2:5] for line in table[1:]] == [["mlx5_0/1", "e0", "0"], ["mlx5_0/1", "e1", "4"]]


def test_with_no_name_the_table_shows_traffic_and_what_is_not_zero():
    table = lines(list_counters(fleet(a=host(card(link_downed=2, symbol_error=65535))), None, []))
    names = [line.split()[0] for line in table[1 : table.index("")]]
    assert names == ["tx_bytes", "rx_bytes", "tx_packets", "rx_packets", "link_downed", "symbol_error"]


def test_top_ranks_growth_and_names_what_it_cannot_rank():
    errors = {"a": (900, 901), "b": (0, 50), "c": (0, 7), "d": (0, 65535)}
    before = fleet(**{name: host(card(symbol_error=old)) for name, (old, _) in errors.items()})
    now = fleet(**{name: host(card(symbol_error=new), hours=1) for name, (_, new) in errors.items()})
    by_growth = list_counters(now, before, ["symbol_error"]).top(2)
    assert [row.host for row in by_growth.rows] == ["b", "c"]
    assert lines(by_growth)[-1] == "not ranked, for lack of a number: symbol_error of d mlx5_0/1 (saturated)"
    assert [row.host for row in list_counters(now, None, ["symbol_error"]).top(1).rows] == ["a"]


def test_top_gives_traffic_once_unless_its_counters_are_named():
    now = fleet(a=host(card()))
    assert [row.name for row in list_counters(now, None, []).top(2).rows] == ["rx_bytes", "tx_bytes"]
    assert [row.name for row in list_counters(now, None, ["*"]).top(2).rows] == ["rx_bytes", "port_rcv_data"]


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_an_unreachable_host_is_named_and_the_status_is_3(saved, output_format):
    result = run(saved(gpu1=host(), gpu2=failed_host("no answer")), "-n", "tx_bytes", "--format", output_format)
    assert result.exit_code == 3
    assert "gpu2: it could not be read: no answer" in result.output
    assert "gpu1" in result.stdout


def test_json_has_the_fixed_keys(saved):
    result = run(saved(gpu1=host()), "--name", "port_rcv_data", "--format", "json")
    document = json.loads(result.stdout)
    fixed = {"host": "gpu1", "device": "mlx5_0", "port": 1, "name": "port_rcv_data", "value": 8000}
    assert (result.exit_code, document["format"]) == (0, 1)
    assert document["counters"][0].items() >= {**fixed, "growth": None, "per_second": None}.items()


def test_text_from_a_node_stays_text(saved, tmp_path):
    snapshot = saved(**{"=A1": host(card(folders={"hw_counters": folder(**{"a\x1b[2J": 1})}))})
    run(snapshot, "--name", "a*", "-o", tmp_path / "out.csv")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert (row["host"], row["name"], row["value"], row["growth"]) == ("'=A1", r"a\x1b[2J", "1", "")
    assert r"a\x1b[2J" in run(snapshot).stdout


@pytest.mark.parametrize(("slip", "near"), [("symbol_eror", "symbol_error"), ("xmit_data", "port_xmit_data")])
def test_a_misspelt_name_is_refused_with_the_near_ones(saved, slip, near):
    with pytest.raises(InputError, match=f"matches '{slip}'; near names: {near}"):
        run(saved(gpu1=host()), "--name", "tx_bytes", "--name", slip)


def test_another_drivers_counter_is_unknown_and_no_mistake(saved):
    result = run(saved(gpu1=host()), "--name", "duplicate_request")
    assert result.exit_code == 3
    assert result.stdout.startswith("no counter that was read matches 'duplicate_request'")


def test_a_host_with_no_device_shows_nothing_and_is_not_complete(tmp_path):
    listing = list_counters(read_tree(tmp_path), None, [])
    assert (listing.is_complete, lines(listing)) == (False, ["localhost: no RDMA device was read"])


def test_a_watch_gives_each_rounds_own_growth(tmp_path, monkeypatch):
    write_tree(tmp_path, card_files())
    later = iter([1001, 1011, 1011])
    monkeypatch.setattr(command.time, "sleep", lambda _: write_tree(tmp_path, card_files(port_xmit_data=next(later))))
    result = run("--sysfs-root", tmp_path, "-n", "tx_bytes", "--watch", "--rounds", 3, "--format", "csv")
    assert [row["growth"] for row in csv.DictReader(io.StringIO(result.stdout))] == ["4", "40", "0"]


@pytest.mark.parametrize(
    "arguments",
    ["a.json --watch", "--since a.json --interval 1", "--rounds 1", "--interval nan", "--top 0", "a.json -o a.json"],
)
def test_options_that_make_no_sense_are_refused(arguments):
    assert run(*arguments.split()).exit_code == 2
