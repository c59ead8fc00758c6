"""`-w` through ClusterShell's gateways, over real ssh. node1 and node2 are the gateways."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rdmacheck.audit.sources.hosts import READ_HOST
from rdmacheck.engine import Target
from rdmacheck.engine.clustershell import channel, gateways
from rdmacheck.engine.fleet import NodeError, NodeFunction, UnreachableError
from rdmacheck.engine.reach import open_fleet
from tests.lab.gateways import RELAY_PYTHON, through_gateways
from tests.lab.processes import mentioning
from tests.lab.support import rdmacheck, wait_until
from tests.lab.test_node_sets import own_config, running
from tests.lab.validation import ENDLESS, NOTHING, findings, has_agent, packets_sent, plan_file

HOSTS = ("node3", "node4")
ONE_EACH = ["HERE: node[1-2]", "node1: node3", "node2: node4"]
ONLY_NODE1 = ["HERE: node1", "node1: node[3-4]"]
TWO_LEVELS = ["HERE: node1", "node1: node2", "node2: node[3-4]"]
#: A host's Python that keeps what it is sent, and starts only once /tmp/gate/open exists.
GATED = """\
touch /tmp/gate/reached
until [ -e /tmp/gate/open ]; do [ -d /tmp/gate ] || exit; sleep 0.1; done
tee -a /tmp/gate/input | python3 "$@"
"""


class Site:
    def __init__(self, lab, folder, monkeypatch):
        self.lab, self.folder, self._monkeypatch = lab, folder, monkeypatch
        self.config = own_config(lab, folder)
        self.variables = ()
        self.route(None)

    def route(self, routes):
        for name, value in through_gateways(self.lab, self.folder, routes=routes)[0].items():
            self._monkeypatch.setenv(name, value)

    def install(self, node, path, script):
        self.lab.run(node, f"mkdir -p $(dirname {path}); cat > {path}; chmod +x {path}", input=f"#!/bin/sh\n{script}\n")

    def use_relay(self, script):
        self.install("node1", "/tmp/relay/other", script)
        self._monkeypatch.setenv("CLUSTERSHELL_GW_PYTHON_EXECUTABLE", "/tmp/relay/other")

    def forbid_direct_logins(self, proxy="false"):
        own_config(self.lab, self.folder, "Host node3 node4", f"ProxyCommand {proxy}", "Host *")

    def gate(self, *, opened=()):
        for host in HOSTS:
            self.install(host, "/tmp/gate/python", GATED)
        self.open_gate(*opened)
        self.variables = ("ansible_python_interpreter=/tmp/gate/python",)

    def open_gate(self, *hosts):
        for host in hosts:
            self.lab.run(host, "touch /tmp/gate/open")

    def wait_at_gate(self, host):
        wait_until(lambda: "reached" in self.lab.run(host, "ls /tmp/gate").stdout, f"a login to {host}")

    def logins(self):
        return set((self.folder / "logins").read_text().split())

    def fleet(self, hosts=HOSTS, **options):
        return open_fleet(Target(nodes=hosts, ssh_config=self.config, extra_vars=self.variables, **options))

    def command(self, name, *arguments, hosts="node[3-4]"):
        return (name, "-w", hosts, "--ssh-config", self.config, "--format", "json", *arguments)

    def relays(self, node):
        return self.processes(node, "ClusterShell.Gateway")

    def processes(self, node, text):
        listing = self.lab.run(node, "grep -a '' /proc/[0-9]*/cmdline || true").stdout
        return [line.split("/")[2] for line in listing.splitlines() if text in line]

    def assert_nothing_is_left(self, nodes):
        assert not mentioning(self.config)
        for node in nodes:
            wait_until(lambda node=node: not self.relays(node) + self.processes(node, "eval(input"), f"quiet on {node}")


@pytest.fixture
def site(lab, tmp_path, monkeypatch):
    site = Site(lab, tmp_path, monkeypatch)
    yield site
    lab.heal()
    if site.variables:
        for host in HOSTS:
            lab.run(host, "rm -r /tmp/gate")


def errors(fleet, function=READ_HOST, seconds=120):
    replies = fleet.run(function, {host: {} for host in fleet.hosts}, seconds)
    return {reply.host: reply.error for reply in replies if reply.error}


def test_a_validation_connects_only_to_the_gateways_and_leaves_nothing(site):
    plan = plan_file(site.folder, **{**NOTHING, "workloads": [{"from": "node3", "to": "node4"}]})
    done = rdmacheck(*site.command("validate", "--plan", plan))
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "pass"), done.stdout + done.stderr
    assert site.logins() == {"node1", "node2"}
    site.assert_nothing_is_left(site.lab.nodes)
    assert "gw.log" not in site.lab.run("node1", "ls /tmp").stdout


@pytest.mark.parametrize("routes", [ONLY_NODE1, TWO_LEVELS], ids=["one level", "two levels"])
def test_each_host_is_sent_its_own_request_and_no_other(site, routes):
    site.route(routes)
    site.gate(opened=HOSTS)
    with site.fleet() as fleet:
        replies = list(fleet.run(READ_HOST, {host: {"sysfs_root": f"/for-{host}"} for host in HOSTS}))
    assert {reply.host for reply in replies if f"/for-{reply.host}" in str(reply.error)} == set(HOSTS)
    received = [site.lab.run(host, "grep -c binascii /tmp/gate/input").stdout for host in HOSTS]
    assert (received, site.logins()) == (["1\n", "1\n"], {"node1"})


def test_a_relay_that_has_run_its_share_of_commands_is_replaced(site, monkeypatch):
    site.route(ONLY_NODE1)
    monkeypatch.setattr(channel, "_MOST_COMMANDS", 1)
    with site.fleet(forks=1) as fleet:
        assert errors(fleet) == {}
    assert (site.folder / "logins").read_text().split() == ["node1", "node1"]


def test_a_host_outside_the_tree_is_reached_directly_and_a_dead_one_within_it_is_down(site):
    site.route(["HERE: node1", "node1: node[2-3]"])
    site.lab.fault("host-down", "node3")
    site.lab.run("node1", "ip route add unreachable " + site.lab.node("node3").management_address)
    try:
        done = rdmacheck(*site.command("audit", hosts="node[2-4]"))
    finally:
        site.lab.run("node1", "ip route del unreachable " + site.lab.node("node3").management_address)
    assert findings(json.loads(done.stdout)["results"]) == [("unknown", "host-down", "node3")]
    assert site.logins() == {"node1", "node4"}


def test_a_gateway_checks_host_keys_whatever_its_configuration_says(site):
    site.route(ONLY_NODE1)
    lax = "Host node3\nHostKeyAlias stranger\nStrictHostKeyChecking no\nHost *\n"
    site.lab.run("node1", "mkdir -p /tmp/relay/lax && cat - ~/.ssh/config > /tmp/relay/lax/config", input=lax)
    site.install("node1", "/tmp/relay/lax/ssh", 'exec /usr/bin/ssh -F /tmp/relay/lax/config "$@"')
    site.use_relay(f'PATH=/tmp/relay/lax:$PATH exec {RELAY_PYTHON} "$@"')
    with site.fleet() as fleet:
        refused = errors(fleet)
    assert list(refused) == ["node3"]
    assert "on its gateway node1: Host key verification failed: its host key is not known" in str(refused["node3"])


def test_the_hosts_of_a_gateway_that_dies_mid_read_are_read_through_the_other(site):
    site.gate()
    with site.fleet() as fleet, ThreadPoolExecutor() as pool:
        reading = pool.submit(errors, fleet)
        for host in HOSTS:
            site.wait_at_gate(host)
        site.lab.fault("host-down", "node1")
        site.open_gate(*HOSTS)
        assert reading.result(120) == {}
    assert site.logins() == {"node1", "node2"}


def test_a_validation_outlives_a_gateway_and_ctrl_c_still_stops_its_agents(site):
    pair = {"from": "node3", "to": "node4"}
    plan = plan_file(site.folder, **{**NOTHING, "workloads": [pair, {**ENDLESS, **pair}]})
    before = packets_sent(site.lab, "node3")
    with running(*site.command("validate", "--plan", plan), cwd=site.folder, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if "Collect the evidence" in line)
        wait_until(lambda: packets_sent(site.lab, "node3") > before + 100, "traffic", 120)
        site.lab.fault("host-down", "node1")
        next(line for line in process.stderr if "Going without a gateway: node1 failed" in line)
        os.killpg(process.pid, signal.SIGINT)
        results = json.loads(process.communicate(timeout=120)[0])["results"]
    assert results[-1]["details"]["verified_messages"] == 10
    assert [result for result in results if result["verdict"] == "fail" or result["check"] == "host"] == []
    assert not any(has_agent(site.lab, host) for host in HOSTS)
    assert site.logins() == {"node1", "node2"}
    site.assert_nothing_is_left(["node2", "node4"])


@pytest.mark.parametrize("command", ["audit", "validate"])
def test_with_no_other_way_the_hosts_of_a_dead_gateway_are_unknown_and_not_down(site, command):
    site.route(ONE_EACH)
    site.forbid_direct_logins()
    site.lab.fault("host-down", "node1")
    done = rdmacheck(*site.command(command))
    results = json.loads(done.stdout)["results"]
    (unread,) = (result for result in results if result["check"] == "host")
    assert (done.returncode, findings([unread])) == (3, [("unknown", "undetermined", "node3")])
    assert "its gateway node1 failed" in unread["message"]


def test_the_hosts_of_a_gateway_without_clustershell_are_read_directly(site, caplog):
    site.route(ONLY_NODE1)
    site.use_relay('exec python3 -I -S "$@"')
    with site.fleet() as fleet:
        assert errors(fleet) == errors(fleet) == {}
    assert "No module named 'ClusterShell'" in caplog.text
    assert (site.folder / "logins").read_text().split().count("node1") == 1


def test_a_gateway_that_reaches_none_of_its_hosts_is_at_fault_and_they_are_not(site, caplog):
    site.route(ONLY_NODE1)
    addresses = [site.lab.node(host).management_address for host in HOSTS]
    site.lab.run("node1", "; ".join(f"ip route add unreachable {address}" for address in addresses))
    try:
        with site.fleet() as fleet:
            assert errors(fleet) == {}
    finally:
        site.lab.run("node1", "; ".join(f"ip route del unreachable {address}" for address in addresses))
    assert "node1 failed: it reached none of its hosts" in caplog.text


def test_a_gateway_that_hangs_is_given_up_once_and_so_is_a_direct_way_that_hangs(site, monkeypatch):
    site.route(ONLY_NODE1)
    site.forbid_direct_logins(proxy="sleep 600")
    site.gate()
    monkeypatch.setattr(gateways, "DETOUR_SECONDS", 0.5)
    with site.fleet() as fleet, ThreadPoolExecutor() as pool:
        reading = pool.submit(errors, fleet)
        site.wait_at_gate("node3")
        relay = " ".join(site.relays("node1"))
        site.lab.run("node1", f"kill -STOP {relay}")
        try:
            monkeypatch.setattr(channel, "SILENT_SECONDS", 0)
            lost = reading.result(120)
            assert errors(fleet) == lost
        finally:
            site.lab.run("node1", f"kill -CONT {relay}")
    reason = "its gateway node1 failed: no answer within 0 s; and directly: no login within 0.5 s"
    assert {host: str(error) for host, error in lost.items()} == dict.fromkeys(HOSTS, reason)
    assert not any(isinstance(error, UnreachableError) for error in lost.values())
    site.assert_nothing_is_left(["node1"])


@pytest.mark.parametrize(("routes", "dying"), [(ONLY_NODE1, "node1"), (TWO_LEVELS, "node2")], ids=["first", "second"])
def test_a_call_that_a_host_must_not_run_twice_is_not_repeated_when_a_relay_is_killed(site, routes, dying):
    site.route(routes)
    site.gate()
    with site.fleet(("node3",)) as fleet, ThreadPoolExecutor() as pool:
        calling = pool.submit(errors, fleet, NodeFunction(READ_HOST.entry, "changes_things"))
        site.wait_at_gate("node3")
        site.lab.run(dying, f"kill -KILL {' '.join(site.relays(dying))}")
        error = calling.result(120)["node3"]
    assert "its gateway node1" in str(error)
    assert (isinstance(error, UnreachableError), site.logins()) == (False, {"node1"})


def test_a_second_level_that_hangs_is_waited_for_once_and_not_for_each_host(site, monkeypatch):
    site.route(TWO_LEVELS)
    site.install("node1", "/tmp/relay/stuck/ssh", 'touch "$0.used"; exec sleep 600')
    site.use_relay(f'PATH=/tmp/relay/stuck:$PATH exec {RELAY_PYTHON} "$@"')
    with site.fleet(forks=1) as fleet, ThreadPoolExecutor() as pool:
        reading = pool.submit(errors, fleet)
        wait_until(lambda: "used" in site.lab.run("node1", "ls /tmp/relay/stuck").stdout, "a login to node2")
        monkeypatch.setattr(channel, "SILENT_SECONDS", 2)
        assert reading.result(120) == errors(fleet) == {}
    assert (site.folder / "logins").read_text().split().count("node1") == 1


def test_a_host_whose_python_is_killed_is_not_called_down_by_either_way(site):
    site.route(["HERE: node1", "node1: node3"])
    site.gate()
    for host in HOSTS:
        site.install(host, "/tmp/gate/python", "kill -KILL $$")
    with site.fleet() as fleet:
        assert {host: type(error) for host, error in errors(fleet).items()} == dict.fromkeys(HOSTS, NodeError)


def test_a_silent_host_has_its_seconds_and_an_abandoned_call_does_not_hold_up_the_next(site):
    site.route(ONLY_NODE1)
    site.gate(opened=["node4"])
    with site.fleet() as fleet:
        assert next(fleet.run(READ_HOST, {host: {} for host in HOSTS}, 600)).host == "node4"
        (reply,) = fleet.run(READ_HOST, {"node3": {}}, 0.5)
    assert (type(reply.error), str(reply.error)) == (UnreachableError, "no answer within 0.5 s")
    site.assert_nothing_is_left(["node1"])
