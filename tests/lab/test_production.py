"""Validation on labs that are shaped like production: rails, routers, cards' profiles, and other traffic."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.node_code import run_code
from tests.lab.support import rdmacheck, wait_until
from tests.lab.validation import (
    NOTHING,
    findings,
    node_set,
    packets_sent,
    plan_file,
    run_plan,
    validate,
    validate_nodes,
    wait_for_growth,
)

ONE_WRITE = {**NOTHING, "workloads": [{"op": "write", "size": 20_000, "count": 20}], "retry_count": 3}


@pytest.fixture(scope="module")
def routed(make_module_lab):
    return make_module_lab(nodes=4, rails=2, leaves=2, spines=2, profile="mlx5")


@pytest.fixture
def mlx5(routed):
    yield routed
    routed.heal()


def places(results):
    return [(each.verdict, each.cause, each.host, each.device) for each in results if each.verdict.is_problem]


def test_a_healthy_routed_lab_passes_the_default_plan_on_every_rail(mlx5):
    status, document = validate_nodes(mlx5)
    results = document["results"]
    assert (status, {result["verdict"] for result in results}) == (0, {"pass", "skip"})
    assert "MAD header" not in " ".join(result["message"] for result in results)
    for check in ("accounting", "multicast", "pma"):
        passed = {(r["host"], r["device"]) for r in results if (r["check"], r["verdict"]) == (check, "pass")}
        assert len(passed) == 8, check


def test_cards_that_lack_features_skip_them(make_lab, tmp_path):
    lab = make_lab(nodes=3, profile="irdma", profiles={"node3": "bnxt_re"})
    workloads = [{"op": "fetch_add"}, {"transport": "uc"}, {"op": "read", "from": "node2", "to": "node3"}]
    status, document = validate_nodes(lab, "--plan", plan_file(tmp_path, workloads=workloads))
    skipped = " ".join(result["message"] for result in document["results"] if result["verdict"] == "skip")
    assert (status, document["verdict"]) == (0, "pass")
    assert all(f"the device has no {feature}" in skipped for feature in ("atomics", "UC", "multicast"))
    lab.fault("counter-skew", "node2")
    outcome = run_plan(lab, ONE_WRITE, hosts=["node1", "node2"])
    assert [found[:2] for found in findings(outcome.results)] == [("fail", "counter-skew")], str(outcome)


@pytest.mark.parametrize(
    ("fault", "cause", "device"),
    [
        ("counter-skew", "counter-skew", "mlx5_1"),
        ("packet-skew", "counter-skew", "mlx5_1"),
        ("loss", "loss", "mlx5_1"),
        ("link-down", "link-down", "mlx5_1"),
        ("device-missing", "device-missing", None),
    ],
)
def test_a_fault_on_one_rail_names_that_port(mlx5, fault, cause, device):
    mlx5.fault(fault, "node3", rail=1)
    outcome = run_plan(mlx5, ONE_WRITE)
    assert places(outcome.results) == [("fail", cause, "node3", device)], str(outcome)


def test_a_host_without_its_first_adapter_is_paired_on_the_right_rail(mlx5):
    mlx5.fault("device-missing", "node2", rail=0)
    outcome = run_plan(mlx5, ONE_WRITE)
    assert places(outcome.results) == [("fail", "device-missing", "node2", None)], str(outcome)
    assert all(len({end.device for end in job.ends}) == 1 for job in outcome.run.jobs)


def test_a_dead_rail_fails_until_the_inventory_leaves_it_out(mlx5, tmp_path):
    for node in mlx5.nodes:
        mlx5.fault("link-down", node, rail=1)
    plan = plan_file(tmp_path, **ONE_WRITE)
    assert findings(run_plan(mlx5, ONE_WRITE).results) == [("fail", "link-down", None)]
    assert validate(mlx5, "--plan", plan, "-e", "rdmacheck_devices=mlx5_0")[0] == 0


def test_routed_multicast_fails_only_where_the_plan_demands_it_and_blames_no_host(mlx5):
    outcome = run_plan(mlx5, {**NOTHING, "multicast": [{"group": "239.1.1.1", "routed": True}]})
    assert findings(outcome.results) == [("fail", "multicast-drop", None)] * 2, str(outcome)
    assert "node[1-2] and node[3-4]" in outcome.results[0].message


def test_named_senders_reach_named_members(lab):
    group = {"group": "239.1.1.1", "senders": ["node4"], "members": ["node[1-2]"]}
    outcome = run_plan(lab, {**NOTHING, "multicast": [group]}).assert_passed(allow_warnings=False)
    got = {each.host: sum(cell["copies"] for cell in each.details["queue_pairs"]) for each in outcome.results}
    assert got == {"node1": 32, "node2": 32, "node3": 0, "node4": 0}
    lab.fault("multicast-drop", "node2")
    assert findings(run_plan(lab, {**NOTHING, "multicast": [group]}).results) == [("fail", "multicast-drop", "node2")]


def test_the_gid_is_chosen_by_subnet_and_a_choice_that_matches_none_is_unknown(make_lab, tmp_path):
    lab = make_lab(nodes=2)
    for number, node in enumerate(lab.nodes, 1):
        lab.run(node, f"ip address add 10.99.0.{number}/24 dev data0")
    plan, saved = plan_file(tmp_path, **ONE_WRITE), tmp_path / "run.json"

    def subnets(wanted):
        status, _ = validate_nodes(lab, "--plan", plan, "--save", saved, "-e", f"rdmacheck_gids={wanted}")
        gids = json.loads(saved.read_text())["hosts"]["node1"]["ports"][0].get("gids", {})
        return status, [gid["subnet"] for gid in gids.values()]

    assert subnets("10.99.0.0/16") == (0, ["10.99.0.0/24"])
    assert subnets("vlan7") == (3, [])
    done = rdmacheck("validate", *node_set(lab), "-e", "rdmacheck_gids=10.99/x")
    assert (done.returncode, "write a subnet like" in done.stderr) == (2, True)


POLL = """
from node.counters import sysfs
from node.pma.client import PmaClient
from node.verbs.interface import Address
source = sysfs.choose_gid(sysfs.read_device("rxe0")["ports"]["1"], 4)["index"]
give_up = time.monotonic() + 200
with PmaClient("rxe0") as client:
    while not os.path.exists("/tmp/enough") and time.monotonic() < give_up:
        client.get("port_counters", Address("::ffff:10.77.1.2", source))
        time.sleep(1 / {rate})
"""


@contextlib.contextmanager
def monitored(lab, rate):
    """node3 keeps asking the PMA of node2."""
    with ThreadPoolExecutor() as pool:
        before = packets_sent(lab, "node2")
        polling = pool.submit(run_code, lab, "node3", POLL.format(rate=rate))
        try:
            wait_until(lambda: packets_sent(lab, "node2") > before, "the first Get")
            yield
        finally:
            lab.run("node3", "touch /tmp/enough")
            polling.result()
            lab.run("node3", "rm /tmp/enough")


@pytest.mark.parametrize("rate", [3, 470])
def test_a_monitor_never_fails_a_sound_port_and_never_hides_a_miscounting_one(lab, rate):
    plan, pair = {"workloads": [{"size": 64, "count": 500}], "multicast": [{"group": "239.1.1.1"}]}, ["node1", "node2"]
    with monitored(lab, rate):
        outcome = run_plan(lab, plan, hosts=pair)
        assert findings(outcome.results) == [], str(outcome)
        for fault in ("counter-skew", "packet-skew"):
            lab.fault(fault, "node2")
            outcome = run_plan(lab, {**plan, "pma": False}, hosts=pair)
            lab.heal()
            assert "pass" not in {each.verdict for each in outcome.results if each.check == "accounting"}, str(outcome)


def test_background_traffic_on_every_port_gives_no_fail_and_no_unknown(mlx5):
    mlx5.start_background(seconds=200)
    try:
        # It comes in bursts, between which any one job may fit, so the results need not mention it.
        wait_for_growth(mlx5, "rx_write_requests", 1)
        outcome = run_plan(mlx5, {**ONE_WRITE, "pma": True, "multicast": [{"group": "239.1.1.1"}]})
        wait_for_growth(mlx5, "rx_write_requests", 1)
    finally:
        mlx5.stop_background()
    assert findings(outcome.results) == [], str(outcome)
