"""Nodes that freeze for good, and nodes that are only starved."""

import contextlib
import json
import subprocess

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.engine import Target, bundle
from rdmacheck.engine.fleet import NodeError, Reply
from rdmacheck.engine.node_set_fleet import NodeSetFleet
from rdmacheck.lab.api import EMULATOR
from rdmacheck.plan import parse_plan
from rdmacheck.validation import shares
from rdmacheck.validation.play import gather
from tests.lab.support import wait_until
from tests.lab.validation import ENDLESS, NOTHING, findings, has_agent, plan_file, validating


def emulator_of(lab, node):
    return json.loads(lab.run(node, f"python3 {EMULATOR} status").stdout)["pid"]


@contextlib.contextmanager
def frozen(lab, node, pid):
    lab.run(node, f"kill -STOP {pid}")
    try:
        yield
    finally:
        lab.run(node, f"kill -CONT {pid} || true")


@pytest.fixture
def in_agents(monkeypatch):
    """Adds code to the end of the module that keeps agents in step."""

    def add(code):
        def with_code(module):
            name, sources = "rdmacheck_node.traffic.rendezvous", plain(module)
            return sources | {name: sources[name] + code} if name in sources else sources

        monkeypatch.setattr(bundle, "_sources", with_code)
        bundle._packed.cache_clear()

    plain = bundle._sources
    yield add
    bundle._packed.cache_clear()


def gathered(lab, plan):
    """The run, and what the user was told meanwhile."""
    events = []
    run = gather(Target(nodes=tuple(lab.nodes), ssh_config=lab.ssh_config), parse_plan(plan), on_event=events.append)
    return run, [event.message for event in events if event.kind == "notice"]


def failures_of(run, host):
    return [record.failure for record in run.hosts[host].records if record.failure]


@pytest.mark.ansible_version
def test_a_frozen_device_is_given_up_once_and_progress_names_it(lab, tmp_path):
    workloads = [{**ENDLESS, "from": "node1", "to": "node2"}, {}, {"op": "read"}, {"transport": "ud"}]
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": workloads})
    pid = emulator_of(lab, "node2")
    with validating(lab, plan, "node1", stderr=subprocess.PIPE) as process, frozen(lab, "node2", pid):
        output, progress = process.communicate(timeout=240)
    results = json.loads(output)["results"]
    assert (process.returncode, findings(results)) == (3, [("unknown", "undetermined", "node2")])
    assert "it stopped answering, and its remaining jobs were given up" in results[0]["message"]
    assert "Waiting for an answer from node2 rxe0/1" in progress
    # One wait, and not one for each job: the emulator's client would report those.
    assert "did not answer within" not in output
    passed = {(each["details"]["from"], each["details"]["to"]) for each in results if each["verdict"] == "pass"}
    assert passed >= {("node3", "node4"), ("node4", "node1")}


FREEZE_AGENT = """
import os, signal
def exchange(self, value=None, plain=Party.exchange):
    if self._job["ends"][self.index]["host"] == "node2":
        Party.exchange = plain
        with open("{mark}", "w") as mark:
            mark.write(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return plain(self, value)
Party.exchange = exchange
"""


def test_a_frozen_agent_is_unknown_and_its_peers_go_on(lab, in_agents, monkeypatch):
    mark = "/tmp/frozen-agent"
    in_agents(FREEZE_AGENT.format(mark=mark))
    monkeypatch.setattr(shares, "PEER_TIMEOUT_SECONDS", 20)
    pairs = ["12", "13", "32", "34", "42"]
    workloads = [{"from": f"node{source}", "to": f"node{destination}"} for source, destination in pairs]
    try:
        run, notices = gathered(lab, {**NOTHING, "workloads": workloads})
    finally:
        lab.run("node2", f"kill -CONT $(cat {mark}); rm {mark}")
    assert findings(judge(run).results) == [("unknown", "undetermined", "node2")]
    assert "its agent has stopped answering" in run.hosts["node2"].problem.message
    assert "Waiting for an answer from node2" in notices
    assert notices[-1].startswith("Agents may still be running on node2. By ")
    assert [each.peer for host in ("node1", "node3", "node4") for each in failures_of(run, host)] == ["node2"] * 3
    # It was told to stop, and does once it runs again.
    wait_until(lambda: not has_agent(lab, "node2"), "the agent to exit")


def test_a_host_that_its_jobs_never_reach_does_not_hold_its_peers_until_the_deadline(lab, monkeypatch):
    def run(fleet, function, requests, seconds, plain=NodeSetFleet.run):
        if requests.get("node2", {}).get("state") == "scheduled":
            yield Reply("node2", error=NodeError("its gateway died"))
            requests = {host: request for host, request in requests.items() if host != "node2"}
        yield from plain(fleet, function, requests, seconds)

    monkeypatch.setattr(NodeSetFleet, "run", run)
    evidence, _ = gathered(lab, {**NOTHING, "workloads": [{}]})
    assert findings(judge(evidence).results) == [("unknown", "undetermined", "node2")]
    assert {each.message for each in failures_of(evidence, "node1")} == {
        "no answer from node2 (its jobs did not reach it)"
    }
    assert not has_agent(lab, "node2")


STARVE = """
import os, signal, subprocess, sys
paused = set()
def exchange(self, value=None, plain=Party.exchange):
    caller = sys._getframe(1)
    step = caller.f_code.co_name
    phase = (step, self._job.get("transport"), getattr(caller.f_locals.get("self"), "_phase", None))
    if self._job["ends"][self.index]["host"] != "node2" or step not in {steps} or phase in paused:
        return plain(self, value)
    paused.add(phase)
    # The device stops before the sender is let go, and the agent straight after.
    os.kill({emulator}, signal.SIGSTOP)
    touch, self.while_waiting = self.while_waiting, lambda: None
    try:
        return plain(self, value)
    finally:
        self.while_waiting = touch
        subprocess.run("kill -STOP $PPID; sleep {seconds}; kill -CONT $PPID {emulator}", shell=True)
Party.exchange = exchange
"""


def test_a_receiver_that_is_paused_in_each_phase_loses_nothing(lab, in_agents):
    steps = ("move", "_run_phase", "_call_roll", "_let_target_catch_up")
    in_agents(STARVE.format(emulator=emulator_of(lab, "node2"), steps=steps, seconds=3.2))
    workloads = [{"from": "node1", "to": "node2", "transport": transport} for transport in ("rc", "uc", "ud")]
    run, _ = gathered(lab, {"workloads": workloads, "multicast": [{"group": "239.1.2.3"}]})
    results = judge(run).results
    assert findings(results) == []
    # RC's timer and the PMA's may have run out, which warns. Nothing else has one.
    assert {each.check for each in results if each.verdict == "warn"} <= {"accounting", "pma"}
    assert sum(record.stood_still >= 3 for record in run.hosts["node2"].records) >= 5


def test_a_pause_that_outlasts_the_retries_blames_nobody_and_the_transfer_is_repeated(lab, in_agents):
    in_agents(STARVE.format(emulator=emulator_of(lab, "node2"), steps=("move",), seconds=8))
    workloads = [{"from": "node1", "to": "node2", "op": op, "count": 300} for op in ("send", "write")]
    run, _ = gathered(lab, {**NOTHING, "workloads": workloads, "retry_count": 1})
    warning, *others = judge(run).results
    assert run.hosts["node1"].records[0].errors["retry_exc_err"] == 1
    assert (warning.verdict, warning.host) == ("warn", None)
    assert warning.message.startswith("node2 rxe0/1 stood still for ")
    assert [each.verdict for each in others] == ["pass", "pass"]
