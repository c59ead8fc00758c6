"""Things that happen while traffic is flowing: to a link, a device, a host or the controller."""

import json
import os
import signal
import subprocess
import time

import pytest

from rdmacheck.evidence.store import load_run
from tests.lab.node_code import run_code
from tests.lab.support import play, provision, wait_until
from tests.lab.validation import (
    ENDLESS,
    NOTHING,
    cluster,
    findings,
    has_agent,
    packets_sent,
    plan_file,
    validate,
    validating,
)

FIRST_PAIR = {"from": "node1", "to": "node2"}
OTHER_PAIR = {"from": "node3", "to": "node4"}


def flap(lab):
    lab.fault("link-down", "node2")
    lab.heal()


def recreate_device(lab):
    assert not play(lab, "teardown", "node2").failed
    provision(lab, "node2")


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (flap, "link-flap"),
        (lambda lab: lab.fault("link-down", "node2"), "link-down"),
        (recreate_device, "device-reset"),
        (lambda lab: lab.fault("host-down", "node2"), "host-down"),
    ],
    ids=["link-flap", "link-down", "device-reset", "host-down"],
)
def test_an_event_in_mid_run_is_named_and_the_other_nodes_are_still_judged(make_lab, tmp_path, event, cause):
    lab = make_lab(nodes=4)
    # The run must outlast a link that comes straight back, so that link's traffic is ended by the deadline.
    workloads = [{**ENDLESS, **FIRST_PAIR}, OTHER_PAIR]
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": workloads, "deadline": 15, "retry_count": 2})
    with validating(lab, plan, "node1") as process:
        event(lab)
        results = json.loads(process.communicate(timeout=240)[0])["results"]
    assert (process.returncode, findings(results)) == (1, [("fail", cause, "node2")])
    assert results[-1]["details"]["from"] == "node3"


def test_ctrl_c_stops_the_traffic_and_keeps_the_evidence_however_often_it_is_pressed(make_lab, tmp_path):
    lab = make_lab(nodes=2, profile="rxe-6.12")
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": [FIRST_PAIR, {**ENDLESS, **FIRST_PAIR}], "nftables": True})

    def have_rules():
        return [bool(lab.run(node, "nft list ruleset").stdout) for node in lab.nodes]

    with validating(lab, plan, "node1", stderr=subprocess.PIPE) as process:
        assert have_rules() == [True, True]
        for _ in range(10):
            process.send_signal(signal.SIGINT)
            time.sleep(0.1)
        output, progress = process.communicate(timeout=120)
    document = json.loads(output)
    assert "rdmacheck: cleaning up; " in progress
    assert "Traceback" not in progress
    assert (process.returncode, document["verdict"]) == (130, "unknown")
    assert document["results"][-1]["details"]["verified_messages"] == 10
    (saved,) = tmp_path.glob("rdmacheck-interrupted-*.json")
    assert load_run(saved).finished is None
    assert not any(has_agent(lab, node) for node in lab.nodes)
    assert have_rules() == [False, False]


def test_a_second_run_is_refused_while_the_first_lives_and_takes_over_once_it_is_dead(lab, tmp_path):
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": [{**ENDLESS, **FIRST_PAIR}], "deadline": 120})
    with validating(lab, plan, "node1", env={**os.environ, "TMPDIR": str(tmp_path)}):
        status, document = validate(lab, "--limit", "node1,node3")
        assert status == 3
        assert "another rdmacheck run is using it" in document["results"][0]["message"]
    assert has_agent(lab, "node1")
    wait_until(lambda: cluster(lab).validate({**NOTHING, "workloads": [{}]}), "the dead run to make way")
    assert not any(has_agent(lab, node) for node in lab.nodes)


def test_after_a_killed_controller_traffic_and_settings_end_at_the_deadline(make_lab, tmp_path):
    lab = make_lab(nodes=2, profile="rxe-next")
    wanted = {"workloads": [{**ENDLESS, **FIRST_PAIR}], "deadline": 8, "optional_counters": ["cc_rx_ce_pkts"]}

    def enabled():
        return run_code(lab, "node2", "from node.counters import optional_counters as c; give(list(c.read('rxe0')))")[0]

    plan, environment = plan_file(tmp_path, **NOTHING | wanted), {**os.environ, "TMPDIR": str(tmp_path)}
    with validating(lab, plan, "node1", env=environment, stderr=subprocess.PIPE) as process:
        assert enabled() == ["cc_rx_ce_pkts"]
        process.kill()
        assert "Agents may still be running on node[1-2]. By " in process.communicate(timeout=120)[1]
    wait_until(lambda: not enabled(), "the counter to be disabled again")
    sent = packets_sent(lab, "node1")
    wait_until(lambda: not any(has_agent(lab, node) for node in lab.nodes), "the agents to exit", 90)
    assert packets_sent(lab, "node1") == sent
    (saved,) = tmp_path.glob("rdmacheck-*")
    assert saved.name.startswith("rdmacheck-interrupted-")
    assert load_run(saved).hosts["node2"].ports[0].emulated == "rxe-next"
