"""The rdma_counters module under plain ansible-playbook."""

import pytest

from tests.lab.node_code import run_tasks


@pytest.fixture(scope="module")
def results(session_lab, tmp_path_factory):
    peer = session_lab.node("node2")
    return run_tasks(
        session_lab,
        "node1",
        "rdma_counters",
        tmp_path_factory.mktemp("play"),
        wire={"peer": {"address": peer.data_address}, "timeout": 30},
        wire6={"peer": {"address": peer.data_address6}, "timeout": 30, "pma": ["port_counters"]},
        checked={"peer": {"address": peer.data_address}, "_keywords": {"check_mode": True}},
        files={"device": "rxe*", "hw_counters_route": "sysfs"},
        bare={"sysfs_root": "/var/empty"},
        misnamed={"device": "mlx5_0"},
    )


def port(result):
    assert not result["changed"]
    return result["devices"]["rxe0"]["ports"]["1"]


@pytest.mark.ansible_version
def test_each_value_names_its_route(results):
    wire = port(results["wire"])

    assert results["wire"]["devices"]["rxe0"]["emulated"] == "rxe-7.3"
    assert wire["hw_counters"]["route"] == "netlink"
    assert port(results["files"])["hw_counters"]["route"] == "sysfs"
    assert [(answer["route"], answer["status"]) for answer in wire["pma"].values()] == [("sysfs", "ok")] * 3
    assert [(answer["route"], answer["status"]) for answer in wire["peer"]["pma"].values()] == [("ud", "ok")] * 3


def test_bytes_from_the_pma_equal_the_drivers_own(results):
    files = port(results["files"])

    assert files["traffic"]["tx_bytes"]["value"] == files["hw_counters"]["fields"]["sent_bytes"] // 4 * 4 > 0
    assert files["traffic"]["tx_bytes"]["raw"] * 4 == files["traffic"]["tx_bytes"]["value"]
    assert port(results["wire"])["peer"]["traffic"]["rx_bytes"]["value"] >= 3 * 308


@pytest.mark.ansible_version
def test_the_gets_are_sent_but_not_in_check_mode(results):
    sent = [port(results[name])["hw_counters"]["fields"]["sent_bytes"] for name in ("wire", "checked", "files")]

    assert [sent[1] - sent[0], sent[2] - sent[1]] == [3 * 308 + 328, 0]


def test_the_zeros_that_rxe_leaves_in_port_counters_are_not_taken_for_traffic(results):
    peer = port(results["wire6"])["peer"]

    assert peer["pma"]["port_counters"]["fields"]["port_rcv_data"] == 0
    assert peer["traffic"]["rx_bytes"]["value"] is None


@pytest.mark.ansible_version
def test_no_rdma_is_empty_and_a_missing_device_fails(results):
    assert (results["bare"]["devices"], results["bare"]["failed"]) == ({}, False)
    assert results["misnamed"]["msg"] == "no RDMA device matches mlx5_0 (devices here: rxe0)"
