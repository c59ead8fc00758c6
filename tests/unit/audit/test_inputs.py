"""Stored snapshots, and pasted output."""

import gzip
import json
import re

import pytest

from rdmacheck.audit import audit, load_snapshot, save_snapshot
from rdmacheck.catalogue.perfquery_names import ERROR_NAMES
from rdmacheck.errors import InputError
from tests.unit.audit.support import card, findings, fleet, host, only_port, with_cause


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        (tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_snapshot(tmp_path / "input")

    return write_and_load


@pytest.fixture
def saved(tmp_path):
    save_snapshot(fleet(gpu1=host()), tmp_path / "saved.json")
    return (tmp_path / "saved.json").read_bytes()


def perfquery(extended=False, lid=5, **values):
    fields = {"PortSelect": 1, "CounterSelect": "0x0000", **({} if extended else dict.fromkeys(ERROR_NAMES, 0))}
    fields |= {"PortXmitData": 100, "PortRcvData": 200, **values}
    header = f"# Port {'extended ' * extended}counters: Lid {lid} port 1 (CapMask: 0x5A00)\n"
    return header + "".join(f"{name + ':':.<33}{value}\n" for name, value in fields.items())


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_a_snapshot_survives_storage(tmp_path, name):
    snapshot = fleet(gpu1=host(card(port_xmit_data=2**63 + 1)))
    save_snapshot(snapshot, tmp_path / name)
    assert load_snapshot(tmp_path / name) == snapshot
    content = (tmp_path / name).read_bytes()
    document = json.loads(gzip.decompress(content) if name.endswith("gz") else content)
    assert document["format"] == 1
    assert document["hosts"]["gpu1"]["devices"]["mlx5_0"]["ports"]["1"]["rx_bytes"] == 8000


def test_a_snapshot_that_an_editor_saved_is_the_same(load, saved):
    text = json.dumps(json.loads(saved), indent=2).replace("\n", "\r\n")
    assert load(text.encode("utf-16")) == load(text.encode("utf-8-sig")) == load(saved)


def test_every_truncation_is_refused_as_one(load, saved):
    for content in (saved.rstrip(), gzip.compress(saved)):
        for length in range(2, len(content), 7):
            with pytest.raises(InputError, match="truncated"):
                load(content[:length])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"hosts": 5, "format": 2}', "format 2 is newer than this rdmacheck"),
        ('{"hosts": {}}', 'it has no "format" number'),
        ('{"format": 1, "verdict": "pass", "results": []}', "missing required field `hosts`"),
        ('{"format": 1, "hosts": {"a": {"devices": {"d": {"ports": {"x": {}}}}}}}', "not a valid snapshot"),
        ('{"format": 1, "x": ' + "[" * 100_000, "nested too deeply"),
        ("", "it is empty"),
        ("hello", "neither a snapshot nor"),
        (b"\x1f\x8b" + bytes(30), "gzip data is damaged"),
        ('[{"ifname": "a", "port": 1, "x": 1}', "truncated or damaged"),
        ('[{"ifname": "a"}]', "entry 1 has no ifname and port"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(content)


@pytest.mark.parametrize(
    "text",
    [
        "link rxe0/1 sent_bytes 4272 rcvd_bytes 48 ack_deferred 1 send_err 2 \n",
        "me@gpu1:~$ rdma -p statistic\r\nlink rxe0/1\r\n"
        "  sent_bytes 4272\r\n  rcvd_bytes 48 ack_deferred\r\n1 send_err 2\r\n$",
        '[root@gpu1 ~]# rdma -j statistic\n[{"ifname":"rxe0","port":1,"sent_bytes":4272,"rcvd_bytes":48,'
        '"ack_deferred":1,"send_err":2}]\n[root@gpu1 ~]#',
    ],
)
def test_rdma_statistic(load, text):
    snapshot = load(text)
    assert (only_port(snapshot).tx_bytes, only_port(snapshot).sources["tx_bytes"]) == (4272, "netlink/sent_bytes")
    assert with_cause(audit(snapshot), "old-errors").details["values"] == {"send_err": 2}


def test_names_with_spaces_in_rdma_statistic(load):
    port = only_port(load("link irdma0/1 ip4InOctets 5 RNR sent 2 Rcvd Out of order packets 3"))
    assert port.counters["netlink"].values == {"ip4InOctets": 5, "RNR sent": 2, "Rcvd Out of order packets": 3}


def test_mlx5_has_no_traffic_through_netlink_and_the_source_is_named(load):
    snapshot = load("link mlx5_0/1 rx_write_requests 70000 out_of_buffer 0")
    assert only_port(snapshot).tx_bytes is None
    assert "rdma statistic shows no byte counter" in with_cause(audit(snapshot), "unsupported").message


def test_perfquery(load):
    snapshot = load("$ perfquery\n" + perfquery(SymbolErrorCounter=65535, VL15Dropped=4, QP1Dropped=4))
    assert only_port(snapshot).tx_bytes == 400
    assert with_cause(audit(snapshot), "saturated").verdict == "fail"
    assert with_cause(audit(snapshot), "old-errors").details["values"] == {"VL15_dropped": 4}


def test_output_copied_from_a_web_page_or_a_coloured_terminal(load):
    text = perfquery(PortRcvErrors=3)
    assert load("\x1b[32m" + text.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "\x1b[0m\n")) == load(text)


def test_extended_perfquery_has_wide_counters_and_perhaps_no_errors(load):
    assert findings(audit(load(perfquery(extended=True)))) == {("unknown", "no-error-counters")}
    both = load(perfquery(PortXmitData=2**32 - 1) + perfquery(extended=True, PortXmitData=2**40))
    assert (only_port(both).tx_bytes, findings(audit(both))) == (2**42, set())
    wide = load(perfquery(extended=True, **dict.fromkeys(ERROR_NAMES, 0) | {"LinkDownedCounter": 255}))
    assert findings(audit(wide)) == {("warn", "old-errors")}


def test_half_of_perfquerys_output_does_not_pass(load):
    assert findings(audit(load("".join(perfquery().splitlines(True)[:8])))) == {("unknown", "unreadable")}


def test_one_timed_out_query_does_not_void_a_sweep(load):
    timeout = (
        "ibwarn: [77] mad_rpc: _do_madrpc failed; dport (Lid 6)\nperfquery: iberror: failed: classportinfo query\n"
    )
    results = audit(load(perfquery() + timeout + perfquery(lid=7)))
    assert {(r.device, r.verdict) for r in results} == {("lid5", "pass"), ("lid6", "unknown"), ("lid7", "pass")}


def test_growth_between_two_pastes_has_no_rate(load):
    before = load(perfquery())
    assert findings(audit(load(perfquery(SymbolErrorCounter=5)), before)) == {("unknown", "no-time")}
    assert findings(audit(load(perfquery(LinkDownedCounter=1)), before)) == {("fail", "link-flap")}
