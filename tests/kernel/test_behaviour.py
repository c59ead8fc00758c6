"""Each column of the table in docs/behaviour.md is measured, and must read as the page does."""

import re
from pathlib import Path

import pytest

from tests.kernel.support import PATIENCE_S, revive_qp1
from tests.lab.node_code import run_code, run_tasks
from tests.lab.support import play, provision, start_lab, wait_until

PAGE = Path(__file__).parents[2] / "docs/behaviour.md"
PROBE = Path(__file__).with_name("behaviour_probe.py").read_text()
AFTER_A_FLAP = "The same Get after the peer's link flaps"


def documented(column):
    lines = PAGE.read_text().partition("\n## ")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|"))
    return {row[0]: row[header.index(column)] for row in rows}


def measured(lab, node, peer):
    address = lab.node(peer).data_address
    (table,) = run_code(lab, node, f"{PROBE}\ngive(behaviour({address!r}))")
    state = "cat /sys/class/infiniband/*/ports/1/state"
    lab.fault("link-down", peer)
    wait_until(lambda: "DOWN" in lab.run(peer, state).stdout, "the port to go down", PATIENCE_S)
    lab.heal()
    wait_until(lambda: "ACTIVE" in lab.run(peer, state).stdout, "the port to come up", PATIENCE_S)
    (table[AFTER_A_FLAP],) = run_code(lab, node, f"{PROBE}\ngive(pma_get({address!r}, 'ud'))")
    return table


def test_the_newer_driver(new_lab):
    found, expected = measured(new_lab, "node1", "node2"), documented("Linux 7.3")
    revive_qp1(new_lab, "node2")
    if re.match(r"7\.3\.[0-4]\b", new_lab.run("node2", "uname -r").stdout):
        expected[AFTER_A_FLAP] = documented("`rxe-7.3`")[AFTER_A_FLAP]
    assert found == expected


def test_the_newer_profile(new_lab):
    assert measured(new_lab, "node5", "node6") == documented("`rxe-7.3`")


@pytest.mark.parametrize(
    ("column", "node", "peer"), [("Linux 6.12", "node2", "node3"), ("`rxe-6.12`", "node4", "node5")]
)
def test_the_older_driver_and_its_profile(old_lab, column, node, peer):
    assert measured(old_lab, node, peer) == documented(column)
    # The page's remedy for the flap.
    play(old_lab, "teardown", peer)
    provision(old_lab, peer)
    answers = run_code(old_lab, node, f"{PROBE}\ngive(pma_get({old_lab.node(peer).data_address!r}, 'ud'))")
    assert answers == ["refused"]


@pytest.mark.parametrize("profile", ["rxe-next", "erdma"])
def test_the_profiles_that_no_kernel_here_referees(tmp_path, profile):
    with start_lab(tmp_path, nodes=2, profile=profile) as lab:
        assert measured(lab, "node1", "node2") == documented(f"`{profile}`")


def test_netlink_lists_what_iproute2_does(new_lab):
    code = """
        from node.netlink.rdma import RdmaNetlink
        with RdmaNetlink(timeout=60) as netlink:
            give([[link.name, netlink.netdev(link.name)] for link in netlink.devices()])
            give(netlink.statistics("rxe0"))
            give([[counter.name, counter.optional] for counter in netlink.counter_status("rxe0")])
        give(json.loads(subprocess.check_output("rdma -j statistic show link rxe0/1", shell=True))[0])
    """
    devices, statistics, status, shown = run_code(new_lab, "node1", code)
    assert devices == [["rxe0", "data0"]]
    assert {"ifname": "rxe0", "port": 1, **statistics} == shown
    assert status == [[name, False] for name in statistics]


def test_the_module_reports_that_rxe_has_no_optional_counter(new_lab, tmp_path):
    tasks = {"listed": {"device": "rxe0"}, "enabled": {"device": "rxe0", "names": ["cc_rx_ce_pkts"]}}
    results = run_tasks(new_lab, "node1", "rdma_optional_counters", tmp_path, **tasks)
    assert (results["listed"]["supported"], results["listed"]["changed"]) == ([], False)
    assert (results["enabled"]["failed"], results["enabled"]["cause"]) == (True, "unsupported")


def test_perfquery_fails_where_our_get_is_answered(new_lab):
    assert new_lab.run("node1", "perfquery -C rxe0 -P 1", check=False).returncode not in (0, 127)
    peer = {"address": new_lab.node("node2").data_address6}
    code = f"""{PROBE}
with PmaClient(DEVICE, timeout=30) as client:
    give(client.get("port_counters_extended", Address({peer["address"]!r}, sysfs.choose_gid(PORT, 6)["index"])))
"""
    (answer,) = run_code(new_lab, "node1", code)
    assert (answer["route"], answer["status"], answer["defects"]) == ("ud", "ok", ["zeroed_mad_header"])
    assert answer["fields"]["port_rcv_packets"] > 0
