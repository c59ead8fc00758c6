"""Optional counters over the emulator's netlink socket. node1 runs rxe-next; node2 has no optional counters."""

import pytest

from tests.lab.node_code import run_code, run_tasks
from tests.lab.support import wait_until

MARKS, RECEIVED, SENT = "cc_rx_ce_pkts", "cc_rx_cnp_pkts", "cc_tx_cnp_pkts"
IMPORTS = "from node.counters.optional_counters import *\n"


@pytest.fixture(scope="module")
def module_lab(make_module_lab):
    return make_module_lab(profiles={"node1": "rxe-next"})


@pytest.fixture
def lab(module_lab):
    yield module_lab
    run(module_lab, "change('rxe0', disable=status('rxe0'))")


def run(lab, code, node="node1", **options):
    return run_code(lab, node, IMPORTS + code, **options)


def enabled(lab):
    return sorted(run(lab, "give(read('rxe0'))")[0])


@pytest.mark.ansible_version
def test_the_module_switches_only_what_it_is_told_to(lab, tmp_path):
    rxe0 = {"device": "rxe0"}
    results = run_tasks(
        lab,
        "node1",
        "rdma_optional_counters",
        tmp_path,
        checked={**rxe0, "names": [SENT], "_keywords": {"check_mode": True, "diff": True}},
        listed=rxe0,
        first={**rxe0, "names": [MARKS]},
        second={**rxe0, "names": [RECEIVED], "_keywords": {"diff": True}},
        again={**rxe0, "names": [RECEIVED]},
        disabled={**rxe0, "names": [MARKS], "state": "disabled"},
        misspelt={**rxe0, "names": [SENT, "cc_rx_ce_pkt"]},
    )
    misspelt = results.pop("misspelt")

    assert {name: (result["changed"], result["enabled"]) for name, result in results.items()} == {
        "checked": (True, [SENT]),
        "listed": (False, []),
        "first": (True, [MARKS]),
        "second": (True, [MARKS, RECEIVED]),
        "again": (False, [MARKS, RECEIVED]),
        "disabled": (True, [RECEIVED]),
    }
    assert results["listed"]["supported"] == [MARKS, RECEIVED, SENT]
    assert results["second"]["diff"] == {"before": {"enabled": [MARKS]}, "after": {"enabled": [MARKS, RECEIVED]}}
    assert results["disabled"]["counters"] == {RECEIVED: 0}
    assert (misspelt["failed"], misspelt["cause"]) == (True, "unknown_name")
    assert enabled(lab) == [RECEIVED]


@pytest.mark.parametrize(
    ("node", "arguments", "without", "kind", "message"),
    [
        ("node2", f"'rxe0', 1, ['{MARKS}']", None, "unsupported", "rxe0/1 does not support optional counters"),
        ("node1", "'rxe0', 1, ['sent_pkts']", None, "not_optional", "sent_pkts is not optional on rxe0/1"),
        ("node1", "'rxe0', 1, ['CC_RX_CE_PKTS']", None, "unknown_name", f"did you mean {MARKS}?"),
        ("node1", "'rxe0', 1, [], ['typo']", None, "unknown_name", f"its optional counters are {MARKS}, "),
        ("node1", f"'rxe0', 1, ['{MARKS}']", "net_admin", "no_permission", "CAP_NET_ADMIN"),
        ("node1", f"'rxe0', 2, ['{MARKS}']", None, "no_device", "rxe0 has no port 2"),
        ("node1", f"'absent0', 1, ['{MARKS}']", None, "no_device", "no RDMA device is named absent0"),
    ],
)
def test_each_refusal_has_its_own_message(module_lab, node, arguments, without, kind, message):
    code = f"try:\n    change({arguments})\nexcept OptionalCounterError as error:\n    give([error.kind, str(error)])"

    (refusal,) = run(module_lab, code, node, without=without)

    assert refusal[0] == kind
    assert message in refusal[1]


def test_a_counter_keeps_its_value_while_others_change_and_restarts_when_enabled_again(lab):
    marked_get = f"""
from node.pma import client as pma
from node.counters import sysfs
from node.verbs import interface as verbs
source = sysfs.choose_gid(sysfs.read_device("rxe0")["ports"]["1"], 4)["index"]
congested = verbs.Address("::ffff:{lab.node("node1").data_address}", source, traffic_class=0b11)
give(pma.PmaClient("rxe0", timeout=30, retries=0).get("port_counters", congested)["status"])
"""
    run(lab, f"change('rxe0', enable=['{MARKS}'])")
    assert run(lab, marked_get, "node2") == ["ok"]

    steps = [f"enable=['{SENT}']", f"disable=['{MARKS}']", f"enable=['{MARKS}']"]
    readings = run(lab, "\n".join(f"change('rxe0', {step}); give(read('rxe0'))" for step in steps))

    assert readings == [{MARKS: 1, SENT: 0}, {SENT: 0}, {MARKS: 0, SENT: 0}]


def test_a_run_restores_what_it_changed_and_nothing_else(lab):
    code = f"""
change("rxe0", enable=["{MARKS}"])
try:
    with enabled_for_run("rxe0", 1, ["{MARKS}", "{RECEIVED}"]) as added:
        give([added, sorted(read("rxe0"))])
        change("rxe0", enable=["{SENT}"])
        raise KeyboardInterrupt
except KeyboardInterrupt:
    give(sorted(read("rxe0")))
"""
    assert run(lab, code) == [[[RECEIVED], [MARKS, RECEIVED]], [MARKS, SENT]]


def test_a_run_that_is_killed_is_undone(lab):
    code = f"""
change("rxe0", enable=["{MARKS}"])
with enabled_for_run("rxe0", 1, ["{SENT}"]):
    give(sorted(read("rxe0")))
    os.kill(os.getpid(), 9)
"""
    assert run(lab, code, check=False) == [[MARKS, SENT]]
    wait_until(lambda: enabled(lab) == [MARKS], "the guard to disable the counter")


def test_changes_at_the_same_time_do_not_undo_each_other(lab):
    code = """
from concurrent.futures import ThreadPoolExecutor
names = list(status("rxe0"))
with ThreadPoolExecutor(3) as threads:
    for _ in range(5):
        change("rxe0", disable=names)
        list(threads.map(lambda name: change("rxe0", enable=[name]), names))
        give(len(read("rxe0")))
"""
    assert run(lab, code) == [3] * 5
