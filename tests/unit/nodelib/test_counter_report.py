"""The rdma_counters module's reading of sysfs trees."""

import os
import shutil

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma.counter_report import report
from ansible_collections.rdmacheck.fabric.plugins.modules.rdma_counters import ARGUMENTS

NARROW = {"symbol_error": 3, "port_xmit_data": 1000, "port_rcv_data": 7, "port_xmit_packets": 9, "port_rcv_packets": 2}
WIDE = {**NARROW, "unicast_xmit_packets": 9}


@pytest.fixture
def read(tmp_path):
    """Make port 1 of mlx5_0 from folders of files, and read it. A file of None fails on read."""

    def read(folders=None, check_mode=False, **options):
        for folder, files in (folders or {}).items():
            directory = tmp_path / "class/infiniband/mlx5_0/ports/1" / folder
            directory.mkdir(parents=True, exist_ok=True)
            for name, value in files.items():
                (directory / name).mkdir() if value is None else (directory / name).write_text(f"{value}\n")
        defaults = {name: argument.get("default") for name, argument in ARGUMENTS.items()}
        if "peer" in options:
            options["peer"] = {"lid": None, "port": 1, "gid_index": None, "route": "auto", **options["peer"]}
        devices = report({**defaults, "sysfs_root": str(tmp_path), **options}, check_mode)
        return devices["mlx5_0"]["ports"]["1"] if folders else devices

    return read


def statuses(port):
    return [answer["status"] for answer in port["pma"].values()]


def test_a_host_with_no_rdma_gives_no_devices(read):
    assert read() == {}


def test_bytes_are_four_times_the_raw_value_and_packets_are_not(read):
    port = read({"counters": WIDE})

    assert statuses(port) == ["ok", "ok", "ok"]
    assert port["traffic"]["tx_bytes"] == {
        "value": 4000,
        "raw": 1000,
        "saturated": False,
        "counter": "port_xmit_data",
        "attribute": "port_counters_extended",
        "route": "sysfs",
    }
    assert port["traffic"]["tx_packets"]["value"] == 9
    assert port["pma"]["port_counters"]["fields"] == {"symbol_error": 3}


def test_a_stuck_32_bit_counter_gives_no_bytes(read):
    port = read({"counters": {**NARROW, "port_xmit_data": 2**32 - 1, "symbol_error": 65535}})

    assert port["pma"]["port_counters"]["saturated"] == ["symbol_error", "port_xmit_data"]
    assert [port["traffic"]["tx_bytes"][key] for key in ("value", "raw", "saturated")] == [None, 2**32 - 1, True]
    assert port["traffic"]["rx_bytes"]["value"] == 28


@pytest.mark.parametrize("files", [WIDE, {**NARROW, "port_rcv_data": 2**32}])
def test_a_64_bit_counter_passing_the_32_bit_maximum_is_not_stuck(read, files):
    port = read({"counters": {**files, "port_xmit_data": 2**32 - 1}})

    assert port["traffic"]["tx_bytes"]["value"] == 4 * (2**32 - 1)


def test_the_64_bit_files_of_old_mlx4_are_preferred(read):
    wide = {"port_xmit_data_64": 2**40, "port_unicast_xmit_packets": 5}
    port = read({"counters": {**NARROW, "port_xmit_data": 2**32 - 1}, "counters_ext": wide})

    assert port["pma"]["port_counters_extended"]["fields"] == {"port_xmit_data": 2**40, "unicast_xmit_packets": 5}
    assert port["traffic"]["tx_bytes"]["value"] == 2**42


@pytest.mark.parametrize(
    ("folders", "status"),
    [
        ({"counters": dict.fromkeys(NARROW, "N/A (no PMA)")}, "unsupported"),
        ({"hw_counters": {"sent_pkts": 1}}, "unsupported"),
        ({"counters": dict.fromkeys(NARROW)}, "error"),
        ({"gids": {}}, "unavailable"),
    ],
)
def test_counters_that_cannot_be_read_are_never_zero(read, folders, status):
    port = read(folders)

    assert statuses(port) == [status] * 3
    assert {figure["value"] for figure in port["traffic"].values()} == {None}


def test_one_unreadable_file_spoils_no_other(read):
    port = read({"counters": {**WIDE, "link_downed": None}, "hw_counters": {"a": 1, "b": None, "lifespan": 10}})

    answer = port["pma"]["port_counters"]
    assert (answer["fields"], answer["unreadable"]) == ({"symbol_error": 3}, {"link_downed": "EISDIR"})
    assert (port["hw_counters"]["fields"], port["hw_counters"]["unreadable"]) == ({"a": 1}, {"b": "EISDIR"})


def test_a_read_that_never_returns_loses_only_what_follows_it(read, tmp_path):
    read({"counters": WIDE, "hw_counters": {"out_of_buffer": 4}})
    healthy = tmp_path / "class/infiniband/mlx5_1"
    shutil.copytree(healthy.with_name("mlx5_0"), healthy)
    os.mkfifo(healthy.with_name("mlx5_0") / "ports/1/counters/link_downed")

    stuck, other = read(device_timeout=2).values()

    assert stuck["error"] == "a read did not return within 2 s"
    assert stuck["ports"]["1"]["hw_counters"]["fields"] == {"out_of_buffer": 4}
    assert (other["error"], other["ports"]["1"]["traffic"]["tx_bytes"]["value"]) == (None, 4000)


GIDS = {
    "gids": {
        "0": "fe80:0000:0000:0000:0000:0000:0000:0001",
        "1": "0000:0000:0000:0000:0000:ffff:c000:0201",
    }
}


def test_check_mode_asks_no_peer(read):
    peer = read(GIDS, check_mode=True, peer={"address": "192.0.2.2"})["peer"]

    assert peer["gid"] == "::ffff:192.0.2.2"
    assert {answer["reason"] for answer in peer["pma"].values()} == {"check mode sends nothing to a peer"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "rxe*"}, r"no RDMA device matches rxe\* \(devices here: mlx5_0\)"),
        ({"port": 2}, "no port 2 on mlx5_0"),
        ({"device_timeout": -1}, "device_timeout must be above 0"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"peer": {"address": "node2"}}, "no IP address or GID"),
        ({"peer": {"address": "239.1.1.1"}}, "not the address of one port"),
        ({"peer": {"address": "192.0.2.2", "gid_index": 9}}, "no GID at index 9"),
    ],
)
def test_bad_options_are_named(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(GIDS, check_mode=True, **options)
