"""What goes wrong when counters are read in the field, from sysfs trees to verdicts."""

import os
import subprocess
import sys

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters import ethtool, sysfs
from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.snapshot import collect
from rdmacheck.audit import audit, parse_policy
from rdmacheck.engine.bundle import PYTHON_FLAGS, build_script, read_answer
from rdmacheck.errors import InputError
from rdmacheck.results import Verdict, overall
from tests.unit.audit.support import (
    EINVAL,
    STANDARD,
    STUCK,
    card_files,
    findings,
    only_port,
    read_tree,
    with_cause,
    write_tree,
)

DEVICE = "class/infiniband/mlx5_0"


def test_a_healthy_card_passes(tmp_path):
    assert [result.verdict for result in audit(read_tree(tmp_path, card_files()))] == [Verdict.PASS] * 2


def test_no_pma_is_unsupported_and_never_zero(tmp_path):
    snapshot = read_tree(tmp_path, card_files(standard=dict.fromkeys(STANDARD, "N/A (no PMA)"), own={}))
    port = only_port(snapshot)
    assert (port.tx_bytes, port.counters["counters"].values) == (None, {})
    assert set(port.counters["counters"].errors.values()) == {"unsupported"}
    assert overall(audit(snapshot)) is Verdict.UNKNOWN


@pytest.mark.parametrize(
    ("content", "reason"), [(EINVAL, "EINVAL"), ("", "invalid"), ("-1", "invalid"), (2**64, "invalid")]
)
def test_a_failing_file_keeps_its_reason_and_spoils_only_the_error_check(tmp_path, content, reason):
    snapshot = read_tree(tmp_path, card_files(symbol_error=content))
    assert only_port(snapshot).counters["counters"].errors == {"symbol_error": reason}
    assert only_port(snapshot).tx_bytes == 4000
    result = with_cause(audit(snapshot), "unreadable")
    assert result.verdict is Verdict.UNKNOWN
    assert f"1 counter cannot be read ({reason})" in result.message


def test_a_copy_that_left_out_the_unreadable_files_is_unknown(tmp_path):
    snapshot = read_tree(tmp_path, card_files(standard={"port_xmit_data": 1, "port_rcv_data": 1}))
    assert findings(audit(snapshot)) == {("unknown", "unreadable")}


def test_every_attribute_is_optional_and_one_device_never_spoils_another(tmp_path):
    files = card_files() | card_files("bare", standard={}, fw_ver=None, ports__1__rate=EINVAL)
    files |= {"class/infiniband/empty/node_type": "1: CA"}
    snapshot = read_tree(tmp_path, files)
    bare = snapshot.hosts["localhost"].devices["bare"]
    assert (bare.firmware, bare.board_id, bare.ports["1"].rate) == (None, None, None)
    verdicts = {name: overall(r for r in audit(snapshot) if r.device == name) for name in ("mlx5_0", "bare", "empty")}
    assert verdicts == {"mlx5_0": "pass", "bare": "pass", "empty": "unknown"}


@pytest.mark.parametrize(
    "selector", ["vf", "MLX5_1", "pci:0000:3b:00.*", "driver:mlx5_vf", "netdev:ens1v*", "guid:0002:*"]
)
def test_an_excluded_device_is_never_read(tmp_path, selector):
    function = {
        "device__uevent": "DRIVER=mlx5_vf\nPCI_SLOT_NAME=0000:3b:00.2",
        "device__physfn": "",
        "node_guid": "0002:1",
    }
    files = card_files() | card_files("mlx5_1", fw_ver=STUCK, device__net__ens1v0__mtu=1500, **function)
    host = read_tree(tmp_path, files, exclude=(selector,)).hosts["localhost"]
    assert (list(host.devices), host.excluded) == (["mlx5_0"], ["mlx5_1"])
    (tmp_path / "class/infiniband/mlx5_1/fw_ver").unlink()
    assert list(read_tree(tmp_path, include=(selector,)).hosts["localhost"].devices) == ["mlx5_1"]


def test_a_misspelt_selector_is_refused(tmp_path):
    with pytest.raises(InputError, match="'drver:mlx5' must be a name, vf, or start with"):
        read_tree(tmp_path, exclude=("drver:mlx5",))


def test_a_failed_read_is_not_retried(tmp_path, monkeypatch):
    write_tree(tmp_path, card_files(symbol_error=EINVAL))
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda path, flags: opened.append(path) or real_open(path, flags))
    sysfs.read_device("mlx5_0", str(tmp_path))
    assert sum(path.endswith("/symbol_error") for path in opened) == 1


def test_a_read_that_blocks_for_ever_costs_only_its_device(tmp_path):
    files = card_files() | card_files("mlx5_1", symbol_error=STUCK) | card_files("mlx5_2", fw_ver=STUCK)
    snapshot = read_tree(tmp_path, files, timeout=4)
    assert snapshot.hosts["localhost"].devices["mlx5_1"].firmware == "28.41.1000"
    results = audit(snapshot)
    assert {(r.device, r.verdict) for r in results} == {
        ("mlx5_0", "pass"),
        ("mlx5_1", "unknown"),
        ("mlx5_2", "unknown"),
    }
    assert "a read did not return within 2 s" in results[0].message


def test_any_counter_name_is_accepted_at_both_levels(tmp_path):
    odd = {"hw_counters__Pio Reserved 31": 2, "hw_counters__CceSdmaInt,32": 9}
    snapshot = read_tree(tmp_path, card_files("x", {}, {"RcQacks": 5, "SwLinkDown,32": 3}, **odd))
    errors = {result.port: result.details["values"] for result in audit(snapshot) if result.cause == "old-errors"}
    assert errors == {None: {"Pio Reserved 31": 2}, 1: {"SwLinkDown,32": 3}}


def test_a_name_that_is_not_utf8_is_kept_as_text(tmp_path):
    snapshot = read_tree(tmp_path, card_files(os.fsdecode(b"ib\xff")))
    assert list(snapshot.hosts["localhost"].devices) == ["ib\\udcff"]


def test_a_host_without_rdma_fails_only_where_devices_were_expected(tmp_path):
    snapshot = read_tree(tmp_path)
    assert snapshot.hosts["localhost"].devices == {}
    assert [(result.verdict, result.cause) for result in audit(snapshot)] == [("skip", "no-devices")]
    assert findings(audit(snapshot, policy=parse_policy({"expect": {"ports": 1}}))) == {("fail", "missing-ports")}
    assert findings(audit(snapshot, policy=parse_policy({"expect": {"rate": 100}}))) == {("fail", "missing-ports")}


@pytest.mark.parametrize(("text", "rate"), [("2.5 Gb/sec (1X SDR)", 2.5), ("400 Gb/sec (4X NDR)", 400), ("soon", None)])
def test_rates_keep_their_decimals(tmp_path, text, rate):
    assert only_port(read_tree(tmp_path, card_files(ports__1__rate=text))).rate == rate


@pytest.mark.parametrize("rate", ["10 Gb/sec (1X QDR)", "120 Gb/sec (12X QDR)"])
def test_pma_data_is_times_four_whatever_the_lanes_and_the_raw_value_is_kept(tmp_path, rate):
    port = only_port(read_tree(tmp_path, card_files(port_xmit_data=7, ports__1__rate=rate)))
    assert (port.tx_bytes, port.counters["counters"].values["port_xmit_data"]) == (28, 7)
    assert port.sources["tx_bytes"] == "counters/port_xmit_data x 4"


@pytest.mark.parametrize(
    ("driver", "counters", "sent"),
    [
        ("efa", {"tx_bytes": 900, "send_bytes": 500, "rdma_write_bytes": 400, "send_wrs": 1}, 900),
        ("bnxt_re", {"tx_bytes": 900, "tx_roce_only_bytes": 800, "active_qps": 1}, 900),
        ("ionic", {"tx_rdma_ucast_bytes": 900, "tx_rdma_mcast_bytes": 50, "tx_rdma_retx_bytes": 7}, 950),
        ("irdma", {"ip4OutOctets": 900, "ip6OutOctets": 50, "ip4OutMcastOctets": 7, "cnpHandled": 0}, 950),
        ("irdma", {"ip4OutOctets": 900, "ip6OutOctets": EINVAL, "cnpHandled": 0}, None),
        ("erdma", {"tx_bytes_cnt": 900}, 900),
        ("erdma", {"hw_tx_bytes_cnt": 900}, 900),
        ("mana", {"tx_bytes": 900, "requester_timeout": 0}, 900),
        ("hfi1", {"TxWords": 900, "DcXmitFlits": 450}, 3600),
        ("rxe", {"sent_bytes": 900, "ack_deferred": 3}, 900),
        ("ionic", {"tx_rdma_ucast_bytes": 2**64 - 1, "tx_rdma_mcast_bytes": 0}, None),
    ],
)
def test_each_drivers_bytes_are_counted_once(tmp_path, driver, counters, sent):
    snapshot = read_tree(tmp_path, card_files("renamed", {}, counters))
    assert snapshot.hosts["localhost"].devices["renamed"].catalogue == driver
    assert only_port(snapshot).tx_bytes == sent


def test_bytes_from_a_stuck_counter_are_unknown_and_64_bits_are_preferred(tmp_path):
    snapshot = read_tree(tmp_path, card_files(port_xmit_data=2**32 - 1))
    assert only_port(snapshot).tx_bytes is None
    assert findings(audit(snapshot)) == {("warn", "saturated")}
    wide = read_tree(tmp_path, {f"{DEVICE}/ports/1/counters_ext/port_xmit_data_64": 2**40})
    assert only_port(wide).tx_bytes == 2**42


def test_a_device_in_another_namespace_says_so_with_the_mode(tmp_path):
    files = card_files(standard={}, own={}) | {"module/ib_core/parameters/netns_mode": "Y"}
    result = with_cause(audit(read_tree(tmp_path, files)), "no-counters")
    assert result.verdict is Verdict.UNKNOWN
    assert "another network namespace (the RDMA namespace mode is shared)" in result.message


def test_a_missing_sysfs_is_not_a_host_without_rdma(tmp_path):
    with pytest.raises(FileNotFoundError):
        collect({"sysfs_root": str(tmp_path / "absent")})


def test_a_sosreport_gives_its_hosts_name_and_boot(tmp_path):
    write_tree(tmp_path / "sys", card_files())
    snapshot = read_tree(tmp_path, {"proc/sys/kernel/hostname": "gpu7", "proc/sys/kernel/random/boot_id": "b1"})
    assert (snapshot.hosts["gpu7"].boot_id, list(snapshot.hosts["gpu7"].devices)) == ("b1", ["mlx5_0"])
    with pytest.raises(InputError, match="give the folder that holds class/infiniband"):
        read_tree(tmp_path / "sys/class/infiniband")


def test_identity_comes_from_the_bus_links(tmp_path):
    bus = write_tree(tmp_path / "devices/0000:5e:00.1", {"net/ib0/dev_port": 0})
    (bus / "driver").symlink_to("../../bus/pci/drivers/mlx5_core")
    write_tree(tmp_path, card_files("rocep94s0f1", own={}) | {"class/net/ib0/mtu": 4092})
    (tmp_path / "class/infiniband/rocep94s0f1/device").symlink_to(bus)
    device = read_tree(tmp_path).hosts["localhost"].devices["rocep94s0f1"]
    assert (device.catalogue, device.pci) == ("mlx5", "0000:5e:00.1")
    assert (device.ports["1"].netdev, device.ports["1"].mtu) == ("ib0", 4092)


LINK_LOCAL = "fe80:0000:0000:0000:0000:0000:0000:0001"
IPV4 = "0000:0000:0000:0000:0000:ffff:c000:0201"
IPV6 = "2001:0db8:0000:0000:0000:0000:0000:0001"


@pytest.mark.parametrize(
    ("layer", "table", "version", "index"),
    [
        ("Ethernet", {0: (LINK_LOCAL, 2), 2: (IPV4, 1), 3: (IPV4, 2), 200: (IPV6, 2)}, 4, 3),
        ("Ethernet", {0: (LINK_LOCAL, 2), 3: (IPV4, 2), 200: (IPV6, 2)}, 6, 200),
        ("Ethernet", {0: (LINK_LOCAL, 2), 1: ("0000:" * 7 + "0000", 2), 5: (IPV6, 2)}, None, 5),
        ("Ethernet", {0: (LINK_LOCAL, 1), 1: (LINK_LOCAL, 2)}, 6, 1),
        ("Ethernet", {0: (LINK_LOCAL, 2)}, 4, None),
        ("InfiniBand", {0: (LINK_LOCAL, 1), 1: (IPV6, 1)}, 4, 0),
    ],
)
def test_the_gid_to_send_from(tmp_path, layer, table, version, index):
    files = card_files(ports__1__link_layer=layer)
    for number, (gid, roce) in table.items():
        files[f"{DEVICE}/ports/1/gids/{number}"] = gid
        files[f"{DEVICE}/ports/1/gid_attrs/types/{number}"] = "RoCE v2" if roce == 2 else "IB/RoCE v1"
    port = sysfs.read_device("mlx5_0", str(write_tree(tmp_path, files)))["ports"]["1"]
    assert (sysfs.choose_gid(port, version) or {}).get("index") == index


def test_the_script_for_nodes_avoids_slow_imports_and_gives_the_same_record(tmp_path):
    arguments = {"sysfs_root": str(write_tree(tmp_path, card_files("caf\xe9", port_xmit_data=2**63)))}
    for bytecode in (True, False):
        script = build_script("counters.snapshot:collect", arguments, bytecode=bytecode)
        command = [sys.executable, "-X", "importtime", *PYTHON_FLAGS.split(), "-"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=60)
        assert read_answer(done.stdout, "")["host"]["devices"] == collect(arguments)["host"]["devices"]
        slow = {"json", "re", "typing", "enum", "collections"}
        assert {line.split()[-1] for line in done.stderr.splitlines()}.isdisjoint(slow)


def test_only_flow_control_statistics_are_kept():
    kept = {"rx_prio3_pause": 1, "tx_pfc_ena_frames_pri3": 2, "link_xoff_rx.nic": 3}
    assert ethtool.flow_control_only({"rx_packets": 9, **kept}) == kept
