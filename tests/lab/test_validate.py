"""The main job on a healthy lab, through the command and through plain Ansible."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from ansible_collections.rdmacheck.fabric.plugins.modules import rdma_traffic
from rdmacheck.evidence.store import load_run
from rdmacheck.plan.workload import OPERATIONS
from tests.lab.node_code import run_code
from tests.lab.support import ansible_playbook, rdmacheck, wait_until
from tests.lab.validation import (
    NOTHING,
    findings,
    has_agent,
    packets_sent,
    plan_file,
    run_plan,
    validate,
    validate_nodes,
)

VALIDATE = "rdmacheck.fabric.validate"
SMALL = {**NOTHING, "workloads": [{"size": 64, "count": 128}]}


@pytest.mark.ansible_version
def test_the_default_plan_sends_what_a_dry_run_says_passes_on_every_node_and_leaves_no_agent(lab, tmp_path):
    def sent():
        return sum(packets_sent(lab, node) for node in lab.nodes)

    before = sent()
    status, dry_run = validate(lab, "--dry-run")
    checking = ansible_playbook(lab, VALIDATE, "--check")
    assert (status, checking.returncode, sent()) == (0, 0, before)
    assert "60 jobs would send" in checking.stdout

    status, document = validate(lab, "--save", tmp_path / "run.json.gz")
    assert (status, document["format"], findings(document["results"])) == (0, 1, [])
    # A busy machine can make RC resend, which is a warning.
    if document["verdict"] == "pass":
        assert sent() - before == sum(job["packets"] for job in dry_run["jobs"])
    checked = Counter((result["check"], result["host"]) for result in document["results"])
    due = {"accounting": 12, "multicast": 2, "pma": 1}
    assert checked.pop(("paths", None)) == 1
    assert checked == {(check, node): count for check, count in due.items() for node in lab.nodes}
    assert {result["emulated"] for result in document["results"]} == {"rxe-7.3"}
    assert list(load_run(tmp_path / "run.json.gz").hosts) == list(lab.nodes)
    assert not any(has_agent(lab, node) for node in lab.nodes)


def test_every_transport_and_operation_is_exact_at_the_boundaries_and_on_loopback(lab):
    workloads = [
        {
            "transport": transport,
            "op": op,
            "size": size,
            "count": 3,
            "mtu": 256,
            "ip": "both",
            "from": "node1",
            "to": to,
        }
        for to in ("node1", "node2")
        for transport, operations in OPERATIONS.items()
        for op in operations
        for size in (
            [8] if op in ("fetch_add", "cmp_swap") else [0, 3, 256] if transport == "ud" else [0, 66 * 256 + 1]
        )
    ]
    outcome = run_plan(lab, {**NOTHING, "workloads": workloads}).assert_passed()
    assert len(outcome.results) == 2 * len(workloads)


def test_long_transfers_go_in_batches(lab):
    workloads = [{"size": "24MiB", "count": 2, "op": "read"}, {"transport": "ud", "count": 500}]
    workloads += [{"op": "cmp_swap", "count": 300}, {"transport": "uc", "op": "write", "size": "1MiB", "count": 3}]
    plan = {**NOTHING, "workloads": [{**workload, "from": "node3", "to": "node4"} for workload in workloads]}
    outcome = run_plan(lab, plan, hosts=["node3", "node4"]).assert_passed()
    assert [result.details["verified_messages"] for result in outcome.results] == [2, 500, 300, 3]


@pytest.mark.ansible_version
def test_the_playbook_passes_with_one_fork_and_its_tasks_do_not_grow_with_the_plan(lab, tmp_path):
    pair = ("--limit", "node1,node2")
    whole = ansible_playbook(lab, VALIDATE, *pair, "--forks", "1")
    small = ansible_playbook(lab, VALIDATE, *pair, "-e", json.dumps({"rdmacheck_plan": SMALL}))
    assert (whole.returncode, small.returncode) == (0, 0), whole.stdout + small.stdout
    assert "PASS  multicast" in whole.stdout
    assert "PASS  multicast" not in small.stdout
    assert whole.stdout.count("TASK [") == small.stdout.count("TASK [")
    assert re.findall(r"changed=(\d+)", whole.stdout) == ["0", "0"]


@pytest.mark.ansible_version
def test_the_playbook_fails_when_a_check_fails(lab, tmp_path):
    lab.fault("loss", "node3")
    variables = {"rdmacheck_plan": str(plan_file(tmp_path, **SMALL)), "rdmacheck_validate_results": str(tmp_path / "r")}
    done = ansible_playbook(lab, VALIDATE, "-e", json.dumps(variables))
    assert done.returncode == 2
    assert "node3 rxe0/1 loses packets" in done.stdout
    assert re.findall(r"^fatal: \[(\w+)", done.stdout, re.MULTILINE) == ["node3"]
    assert findings(json.loads((tmp_path / "r").read_text())["results"]) == [("fail", "loss", "node3")]


@pytest.mark.ansible_version
def test_the_example_of_the_traffic_module_runs_as_documented(lab, tmp_path):
    check = {"ansible.builtin.assert": {"that": "traffic.done and traffic.records[0].completed == 10"}}
    play = {"hosts": "node1:node2", "gather_facts": False, "tasks": [*yaml.safe_load(rdma_traffic.EXAMPLES), check]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    done = ansible_playbook(lab, tmp_path / "play.yml", "--forks", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert not has_agent(lab, "node1")


def test_traffic_accounts_for_one_workload_as_predict_says(lab):
    workload = ["--op", "write_imm", "--size", "1MiB", "--count", "3", "--mtu", "2048", "--ip", "6"]
    status, document = validate_nodes(lab, "--from", "node2", "--to", "node4", *workload, command="traffic")
    (result,) = document["results"]
    predicted = json.loads(rdmacheck("predict", *workload, "--format", "json").stdout)
    assert (status, result["details"]["predicted"]) == (0, predicted)
    assert result["details"]["counted"]["responder"]["rx_bytes"] >= predicted["requester"]["bytes"] > 3 * 2**20


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["traffic", "--from", "node1", "--to", "node9"], "'node9' is not in the inventory"),
        (["traffic", "--from", "all", "--to", "all"], "'all' is not among the hosts"),
        (["traffic", "--from", "node1", "--to", "node2", "--transport", "ud", "--size", "5000"], "one packet"),
        (["validate", "--limit", "node1,nobody"], "host pattern, ignoring: nobody"),
        (["validate", "--plan", "missing.yml"], "missing.yml: cannot read it"),
        (["validate", "--save", "/dev/null/run.json"], "cannot write it"),
        (["validate", "-e", "rdmacheck_agent_port=http"], "rdmacheck_agent_port is 'http'"),
        (["validate", "-i", "missing.yml"], "no such inventory"),
    ],
)
@pytest.mark.ansible_version
def test_bad_input_exits_with_2_and_one_clear_message(lab, arguments, complaint):
    done = rdmacheck(*arguments, "-i", lab.inventory)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_hosts_with_no_device_are_unknown_and_not_a_pass(make_lab):
    status, document = validate_nodes(make_lab(nodes=2, provisioned=False))
    assert (status, document["verdict"]) == (3, "unknown")
    assert "rdmacheck provision" in document["results"][0]["message"]


def test_a_port_with_other_traffic_gets_the_bounded_rule(lab):
    noise = """
        import contextlib
        from node.verbs.devices import open_device
        from node.counters.sysfs import choose_gid, read_device
        from node.verbs.interface import Address, Destination, SendRequest
        gid = choose_gid(read_device("rxe0")["ports"]["1"], 4)
        device = open_device("rxe0")
        memory, queue_pair = device.register(64), device.create_queue_pair("ud", 8)
        queue_pair.activate()
        nobody = Destination(Address(gid["gid"], gid["index"]), 999999, 0)
        give_up = time.monotonic() + 120
        while time.monotonic() < give_up and not os.path.exists("/tmp/quiet"):
            queue_pair.post_send([SendRequest(0, "send", memory, 0, 64, destination=nobody)])
            while not queue_pair.poll(1):
                pass
            time.sleep(0.02)
        os.unlink("/tmp/quiet")
    """
    plan = {**NOTHING, "accounting": "bounded", "workloads": [{"from": "node1", "to": "node2", "size": "1MiB"}]}
    before = packets_sent(lab, "node1")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_code, lab, "node1", noise)
        try:
            wait_until(lambda: running.done() or packets_sent(lab, "node1") > before, "the other traffic")
            bounded = run_plan(lab, plan, hosts=["node1", "node2"])
            exact = run_plan(lab, {**plan, "accounting": "exact"}, hosts=["node1", "node2"])
        finally:
            lab.run("node1", "touch /tmp/quiet")
        running.result()
    assert "bounded rule: node1 rxe0/1 carries" in bounded.assert_passed().results[0].message
    assert findings(exact.results) == [("fail", "undetermined", "node1")]
