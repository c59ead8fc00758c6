"""Each fault, with real packets: one finding, with the right cause, on the right node."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rdmacheck.lab.api import EMULATOR
from tests.lab.support import ansible_playbook
from tests.lab.validation import NOTHING, findings, plan_file, run_plan, validate

#: The default plan, but quicker to give up on a dead path.
IMPATIENT = {"retry_count": 3}


@pytest.mark.parametrize(
    ("fault", "node"),
    [
        ("blocked-port", "node1"),
        ("loss", "node2"),
        ("mtu-mismatch", "node3"),
        ("link-down", "node4"),
        ("host-down", "node1"),
        ("multicast-drop", "node4"),
        ("multicast-duplicate", "node1"),
        ("counter-skew", "node3"),
    ],
)
def test_a_fault_is_named_and_no_healthy_node_is_blamed(lab, fault, node):
    lab.fault(fault, node)
    outcome = run_plan(lab, IMPATIENT)
    assert (outcome.verdict, findings(outcome.results)) == ("fail", [("fail", fault, node)]), str(outcome)
    assert outcome.results[0].host == node
    assert {result.host for result in outcome.results if result.verdict == "pass"} >= set(lab.nodes) - {node}


@pytest.mark.parametrize(
    ("fault", "plan", "check", "cause", "words"),
    [
        ("corrupt-payload", {"workloads": [{"op": "send"}]}, "accounting", "undetermined", "corrupt"),
        ("corrupt-payload", {"workloads": [{"op": "write"}]}, "accounting", "undetermined", "corrupt"),
        ("corrupt-payload", {"workloads": [{"op": "read", "size": 1}]}, "accounting", "undetermined", "corrupt"),
        ("corrupt-payload", {"multicast": [{"group": "239.1.1.1"}]}, "multicast", "undetermined", "corrupt"),
        ("packet-skew", {"workloads": [{}]}, "accounting", "counter-skew", "counted 20 packets"),
        ("counter-skew", {"multicast": [{"group": "ff05::1:1"}]}, "multicast", "counter-skew", "delivery was right"),
        ("multicast-leak", {"multicast": [{"group": "239.1.1.1"}]}, "multicast", "undetermined", "a non-member got"),
        ("pma-skew", {"pma": True}, "pma", "counter-skew", "the wire gives"),
        ("loss", {"workloads": [{"transport": "ud", "count": 50}]}, "accounting", "loss", "got 49 of 50 messages"),
        ("loss", {"workloads": [{"count": 60}], "accounting": "bounded"}, "accounting", "loss", "RC recovered"),
    ],
)
def test_each_check_fails_for_its_own_reason(lab, fault, plan, check, cause, words):
    lab.fault(fault, "node2")
    outcome = run_plan(lab, {**NOTHING, **plan}, hosts=["node1", "node2", "node3"])
    assert findings(outcome.results) == [("fail", cause, "node2")], str(outcome)
    assert outcome.results[0].check == check
    assert words in outcome.results[0].message


@pytest.mark.parametrize(
    "faults",
    [{"node2": "blocked-port", "node4": "loss"}, {"node1": "multicast-drop", "node4": "multicast-duplicate"}],
    ids=lambda faults: " and ".join(faults.values()),
)
def test_two_bad_nodes_each_get_their_own_cause(lab, faults):
    for node, fault in faults.items():
        lab.fault(fault, node)
    outcome = run_plan(lab, IMPATIENT)
    assert sorted(findings(outcome.results)) == [("fail", fault, node) for node, fault in faults.items()], str(outcome)


def test_a_node_that_cannot_send_multicast_is_found_though_it_sends_in_no_phase(lab):
    rule = "iifname d3 ip daddr 239.0.0.0/8 drop"
    lab.run_in_fabric(["nft", f"table bridge mute {{ chain in {{ type filter hook forward priority 0; {rule}; }}; }}"])
    try:
        outcome = run_plan(lab, {**NOTHING, "multicast": [{"group": "239.1.1.1"}]})
    finally:
        lab.run_in_fabric(["nft", "delete table bridge mute"])
    assert findings(outcome.results) == [("fail", "multicast-drop", "node3")], str(outcome)


def test_a_named_device_that_is_not_there_is_unknown(lab, tmp_path):
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": [{}]})
    devices = "{rdmacheck_devices: [rxe0/1, mlx5_1, 'ionic_*']}"
    status, document = validate(lab, "--plan", plan, "--limit", "node1", "-e", devices)
    assert (status, findings(document["results"])) == (3, [("unknown", "undetermined", "node1")])
    assert "it has no mlx5_1, which" in document["results"][0]["message"]


def test_a_play_in_batches_is_refused_since_no_traffic_would_cross_them(lab, tmp_path):
    play = [{"hosts": "all", "gather_facts": False, "serial": 1, "roles": ["rdmacheck.fabric.validate"]}]
    (tmp_path / "play.yml").write_text(json.dumps(play))
    done = ansible_playbook(lab, tmp_path / "play.yml")
    assert (done.returncode, "remove `serial`" in done.stdout) == (2, True)


def test_a_resend_with_nothing_lost_is_only_a_warning(lab):
    # The receiver is stopped again and again for longer than the ACK timeout of 0.27 s.
    workload = {"from": "node1", "to": "node2", "size": "512KiB", "count": 16}
    pid = json.loads(lab.run("node2", ["python3", EMULATOR, "status"]).stdout)["pid"]
    pause = f"kill -STOP {pid}; sleep 0.4; kill -CONT {pid}; sleep 0.02"
    stall = f"for i in $(seq 400); do [ -e /tmp/calm ] && break; {pause}; done"
    with ThreadPoolExecutor() as pool:
        stalling = pool.submit(lab.run, "node2", f"{stall}; rm -f /tmp/calm", timeout=200)
        try:
            outcome = run_plan(lab, {**NOTHING, "workloads": [workload], "ack_timeout": 16}, hosts=["node1", "node2"])
        finally:
            lab.run("node2", "touch /tmp/calm")
        stalling.result()
    (result,) = outcome.results
    assert (result.verdict, result.details["lost_packets"]) == ("warn", 0), str(outcome)
    assert result.details["breakdown"]["resends"] > 0
