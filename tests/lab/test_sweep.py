"""Sweeps of ibsim's subnet through the real libibumad, with ibnetdiscover and ibqueryerrors as the judges."""

import json
import lzma
import os
from pathlib import Path

import pytest

from rdmacheck.audit.subnet.judge import audit_sweep
from rdmacheck.evidence.sweep import decode_sweep, load_sweep
from rdmacheck.results import Verdict, hosts_with, overall
from tests.lab.subnets import (
    COMMAND,
    beside_ibsim,
    cables_by_ibnetdiscover,
    cables_of,
    errors_by_ibqueryerrors,
    errors_of,
    seen_by_relay,
    sweep_of,
)
from tests.lab.support import ansible_playbook, rdmacheck, start_lab

TOPOLOGIES = os.environ.get("RDMACHECK_IB_TOPOLOGIES")
UPLINK, HOST_CABLE = "leaf1/6 <-> spine2/1", "node2 mlx5_0/1 <-> leaf1/2"


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("lab"), provisioned=False, backend="ibsim", nodes=8) as lab:
        yield lab


@pytest.fixture
def lab(module_lab):
    yield module_lab
    module_lab.heal()


@pytest.fixture(scope="module")
def healthy(module_lab):
    return sweep_of(module_lab)


def findings(results):
    return [(each.verdict, each.cause, each.message.partition(": ")[0]) for each in results if each.verdict.is_problem]


def test_a_healthy_subnet_passes_and_a_repeat_asks_less(lab, healthy):
    again = sweep_of(lab, healthy, counter_device="ibsim0")
    assert cables_of(again) == cables_of(healthy) == cables_by_ibnetdiscover(lab)
    assert again.gets["smp"] < healthy.gets["smp"] / 2
    assert overall(audit_sweep(again, healthy, cabling=lab.subnet.wiring).results) is Verdict.PASS


@pytest.mark.parametrize(
    ("fault", "where", "expected", "drained"),
    [
        ("symbol-errors", {"node": "node2"}, [("fail", "growing", HOST_CABLE)], {"node2"}),
        ("loss", {"link": "leaf1,spine2"}, [("fail", "growing", UPLINK)], set()),
        ("saturated", {"link": "spine2,leaf1"}, [("fail", "saturated", UPLINK)], set()),
        ("link-flap", {"link": "leaf1,spine2"}, [("fail", "link-flap", UPLINK)], set()),
        ("congestion", {"node": "node2"}, [], set()),
        ("narrow-link", {"link": "leaf1,spine2"}, [("fail", "rate-fell", UPLINK)], set()),
        ("slow-link", {"node": "node2"}, [("fail", "rate-fell", HOST_CABLE)], {"node2"}),
        ("link-down", {"node": "node2"}, [("fail", "link-down", HOST_CABLE)], {"node2"}),
        ("link-down", {"switch": "leaf2"}, [("fail", "vanished", "leaf2")], set()),
        (
            "miscabled",
            {"link": "leaf1,spine2"},
            [("fail", "miscabled", "leaf1/5 <-> spine1/1"), ("fail", "miscabled", UPLINK)],
            set(),
        ),
        ("silent", {"node": "node2"}, [("unknown", "silent", HOST_CABLE)], set()),
    ],
)
def test_a_fault_is_named_exactly_by_a_full_sweep_and_by_a_repeat(lab, healthy, fault, where, expected, drained):
    lab.subnet.fault(fault, **where)
    for earlier in None, healthy:
        results = audit_sweep(sweep_of(lab, earlier), healthy).results
        assert (sorted(findings(results)), hosts_with(Verdict.FAIL, results)) == (expected, drained)


@pytest.mark.parametrize("fault", ["duplicate-lid", "duplicate-guid"])
def test_a_shared_address_names_both_holders_and_drains_neither(lab, healthy, fault):
    lab.subnet.fault(fault, "node2")
    for earlier in None, healthy:
        (finding,) = [each for each in audit_sweep(sweep_of(lab, earlier), healthy).results if each.verdict.is_problem]
        assert (finding.verdict, finding.cause, finding.host) == ("fail", fault, None)
        assert {port["host"] for port in finding.details["ports"]} == {"node2", "node3"}


def test_two_switches_with_one_guid_are_found(lab, healthy):
    guids = {node.description: node.guid for node in lab.subnet.wiring.nodes.values()}
    lab.subnet.simulator.tell(f'Guid "S-{guids["spine2"]}" 0x{guids["spine1"]}')
    try:
        results = audit_sweep(sweep_of(lab), healthy).results
    finally:
        lab.subnet.simulator.tell(f'Guid "S-{guids["spine2"]}" 0x{guids["spine2"]}')
    assert [(each.cause, each.host) for each in results if each.verdict.is_problem] == [("duplicate-guid", None)]


@pytest.mark.parametrize(("before", "after"), [(0, 1), (255, 255)])
def test_a_repeat_finds_a_new_card_that_has_the_old_lid(lab, before, after):
    guids = {node.description: node.guid for node in lab.subnet.wiring.nodes.values()}
    old, tell = guids["node2 mlx5_0"], lab.subnet.simulator.tell
    set_flaps = f'PerformanceSet "S-{guids["leaf1"]}"[2] PortCounters.LinkDownedCounter='
    try:
        tell(f"{set_flaps}{before}")
        earlier = sweep_of(lab)
        tell(f'Guid "H-{old}" 0x990000', f"{set_flaps}{after}")
        assert sweep_of(lab, earlier).nodes.keys() ^ earlier.nodes.keys() == {old, f"{0x990000:016x}"}
    finally:
        tell(f'Guid "H-{old}" 0x{old}', f"{set_flaps}0")


def test_a_sweep_that_meets_its_deadline_is_unknown_and_calls_no_cable_gone(lab, healthy, tmp_path):
    beside_ibsim(lab, tmp_path, [*COMMAND, "sweep", "-o", "part.json", "--deadline", "0.25"], ["--delay", "0.02"])
    assert overall(audit_sweep(load_sweep(tmp_path / "part.json"), healthy).results) is Verdict.UNKNOWN


def test_a_silent_switch_hides_nothing_else_and_a_repeat_finds_a_cable_that_came_back(lab, healthy):
    lab.subnet.fault("link-down", "node6")
    lab.subnet.fault("silent", switch="spine1")
    lab.subnet.fault("symbol-errors", "node7")
    broken = sweep_of(lab)
    results = audit_sweep(broken, healthy).results
    assert hosts_with(Verdict.FAIL, results) == {"node6", "node7"}
    assert ("unknown", "silent", "spine1") in findings(results)
    lab.heal()
    assert cables_of(sweep_of(lab, broken)) == cables_of(healthy)


def test_a_sweep_sends_only_gets_in_small_windows_and_sees_through_busy_and_redirect(lab, healthy, tmp_path):
    lab.subnet.fault("symbol-errors", link="leaf1,spine2")
    relay, key = ["--delay", "0.002", "--busy", "--redirect", "--m-key", "0xfeedfacecafe"], "0xfeedfacecafe"
    command = [*COMMAND, "sweep", "-o", "sweep.json", "--pma-window", "3"]
    done = beside_ibsim(lab, tmp_path, command, relay, RDMACHECK_M_KEY=key)
    assert done.returncode == 0, done.stderr
    seen, sweep = seen_by_relay(done), load_sweep(tmp_path / "sweep.json")
    assert (seen["methods"], seen["peaks"]["smp"] <= 2, seen["peaks"]["pma"] <= 3) == ([1], True, True)
    assert (seen["seen"]["busy"] > 0, seen["seen"]["redirect"]) == (True, len(healthy.nodes))
    assert errors_of(sweep) == errors_by_ibqueryerrors(lab) != {}
    saved = (tmp_path / "sweep.json").read_text()
    assert key[2:] not in saved
    assert str(int(key, 16)) not in saved
    refused = beside_ibsim(lab, tmp_path, command, relay)
    assert (refused.returncode, "M_Key" in refused.stderr, seen_by_relay(refused)["seen"]) == (3, True, {"smp": 5})


def test_nights_keep_a_finding_until_it_is_repaired(lab, tmp_path):
    def night():
        target = ["-w", "node1", "--ssh-config", lab.ssh_config]
        done = rdmacheck("nightly", *target, "--sweep", "only", "--dir", tmp_path, "--format", "json")
        changes = json.loads(done.stdout)["changes"]
        return {status: [each["cause"] for each in found] for status, found in changes.items() if found}

    assert night() == {}
    lab.subnet.fault("link-down", link="leaf1,spine2")
    assert [night(), night()] == [{"new": ["link-down"]}, {"continuing": ["link-down"]}]
    assert "leaf1/6 &lt;-&gt; spine2/1" in (tmp_path / "latest/report.html").read_text()
    lab.heal()
    assert night() == {"fixed": ["link-down"]}


@pytest.mark.ansible_version
def test_a_play_sweeps_audits_and_runs_a_night(lab, tmp_path):
    lab.subnet.fault("narrow-link", "node2")
    tasks = [
        {"rdmacheck.fabric.rdma_sweep": {"dest": f"{tmp_path}/sweep.json"}},
        {"rdmacheck.fabric.rdma_audit": {"sweep": f"{tmp_path}/sweep.json", "strict": False}, "register": "audit"},
        {"ansible.builtin.assert": {"that": "audit.failed_hosts == ['node2']"}},
        {"ansible.builtin.import_role": {"name": "rdmacheck.fabric.nightly"}},
    ]
    variables = {"rdmacheck_nightly_dir": f"{tmp_path}/nights", "rdmacheck_nightly_strict": False}
    play = [{"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}]
    (tmp_path / "play.yml").write_text(json.dumps(play))
    done = ansible_playbook(lab, tmp_path / "play.yml")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "nights/latest/hosts.drain").read_text() == "node2\n"


def test_the_module_sweeps_with_no_action_plugin(lab, healthy, tmp_path):
    (tmp_path / "arguments").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": {"smp_window": 1}}))
    module = [COMMAND[0], "-m", "ansible_collections.rdmacheck.fabric.plugins.modules.rdma_sweep", "arguments"]
    returned = json.loads(beside_ibsim(lab, tmp_path, module).stdout)["sweep"]
    assert cables_of(decode_sweep(json.dumps(returned), "the module")) == cables_of(healthy)


@pytest.mark.skipif(not TOPOLOGIES, reason="RDMACHECK_IB_TOPOLOGIES names no folder of ibnetdiscover files")
@pytest.mark.parametrize("name", ["ufm-small_topo_file", "loginoff-topo"])
def test_a_public_topology_is_found_as_the_stock_tools_find_it(name, tmp_path):
    path = tmp_path / "topology"
    path.write_bytes(lzma.decompress(Path(TOPOLOGIES, f"{name}.txt.xz").read_bytes()))
    with start_lab(tmp_path / "lab", provisioned=False, backend="ibsim", cabling=str(path)) as lab:
        sweep = sweep_of(lab)
        assert cables_of(sweep) == cables_by_ibnetdiscover(lab)
        assert overall(audit_sweep(sweep, cabling=lab.subnet.wiring).results) is Verdict.PASS
        lab.subnet.fault("link-flap", f"0x{lab.subnet.wiring.origin}")
        assert errors_of(sweep_of(lab)) == errors_by_ibqueryerrors(lab) != {}
