"""Accounting for real jobs on a lab: by the command, in pytest and in a play."""

import json
import os
import shlex
import signal
import subprocess
import sys

import msgspec
import pytest
import testinfra
import yaml

from rdmacheck.nightly.saved import open_report
from rdmacheck.testing.cluster import Cluster
from tests.lab.support import ansible_playbook, rdmacheck

COMMAND = [sys.executable, "-m", "rdmacheck"]
WORKLOAD = ["--op", "write", "--size", "256KiB", "--mtu", "4096"]
COPIED = 4_000_000


def two_nodes(lab):
    return ["-w", "node[1-2]", "--ssh-config", str(lab.ssh_config)]


def traffic(lab):
    return [*COMMAND, "traffic", *two_nodes(lab), "--from", "node1", "--to", "node2", *WORKLOAD]


def tolerant_traffic(lab, folder):
    """Succeeds under loss, as a user's job does, and so spends no time on retests."""
    workload = {"from": "node1", "to": "node2", "op": "write", "size": "256KiB", "count": 1}
    plan = {"workloads": [workload], "multicast": [], "pma": False, "recovered_loss": "warn"}
    (folder / "plan.yml").write_text(yaml.dump(plan))
    return [*COMMAND, "validate", *two_nodes(lab), "--plan", str(folder / "plan.yml")]


def tcp_copy(lab):
    return ["ssh", "-F", str(lab.ssh_config), "node1", f"head -c {COPIED} /dev/urandom"]


def by_command(lab, folder, job):
    path = folder / "results.json"
    quiet = ["sh", "-c", '"$@" >/dev/null; echo its own words', "sh", *job]
    done = rdmacheck("account", *two_nodes(lab), "--min-bytes", "256KiB", "-o", path, "--", *quiet)
    document = json.loads(path.read_text())
    assert (done.stdout, done.returncode) == ("its own words\n", int(document["verdict"] == "fail")), done.stderr
    return document["verdict"], document["job"], " ".join(done.stderr.split())


def in_pytest(lab, folder, job):
    cluster = Cluster(testinfra.get_hosts(["ssh://node1", "ssh://node2"], ssh_config=str(lab.ssh_config)))
    with cluster.account(min_bytes="256KiB") as accounted:
        subprocess.run(job, capture_output=True, timeout=300)
    if accounted.verdict == "fail":
        with pytest.raises(AssertionError, match="The job's verdict is fail"):
            accounted.assert_passed()
    return accounted.verdict, msgspec.to_builtins(accounted.figures), " ".join(str(accounted).split())


def in_a_play(lab, folder, job):
    def step(name, **variables):
        return {"include_role": {"name": "rdmacheck.fabric.account", "tasks_from": name}, "vars": variables}

    own = {"shell": f"{shlex.join(job)} >/dev/null; true", "delegate_to": "localhost", "run_once": True}
    # Given to the start alone, which must not let the finish forget them.
    start = step("start", rdmacheck_account_min_bytes="256KiB", rdmacheck_account_save=str(folder / "job.json"))
    play = {"hosts": "node1,node2", "gather_facts": False, "tasks": [start, own, step("finish")]}
    (folder / "play.yml").write_text(yaml.dump([play]))
    done = ansible_playbook(lab, folder / "play.yml")
    report = open_report(folder / "job.json")
    assert (done.returncode != 0, "fatal:" in done.stdout) == (report.verdict == "fail", False), done.stdout
    return report.verdict, msgspec.to_builtins(report.job.figures), " ".join(done.stdout.split())


every_way = pytest.mark.parametrize("account", [by_command, in_pytest, in_a_play])


@every_way
def test_known_traffic_gives_the_predicted_bytes_exactly(lab, tmp_path, account):
    verdict, figures, shown = account(lab, tmp_path, traffic(lab))
    predicted = json.loads(rdmacheck("predict", *WORKLOAD, "--format", "json").stdout)
    out, back = predicted["requester"]["bytes"], predicted["responder"]["bytes"]
    moved = {name: (host["tx_bytes"], host["rx_bytes"]) for name, host in figures["hosts"].items()}
    assert moved == {"node1": (out, back), "node2": (back, out)}
    assert (verdict, figures["resends"], figures["ip_tx_bytes"] < out) == ("pass", 0, True), shown


@every_way
def test_loss_fails_and_names_the_resends_though_the_job_succeeds(lab, tmp_path, account):
    lab.fault("loss", "node2")
    verdict, figures, shown = account(lab, tmp_path, tolerant_traffic(lab, tmp_path))
    assert (verdict, figures["resends"] > 0) == ("fail", True)
    assert "FAIL resends The job had resends" in shown
    assert "completer_retry_err +" in shown


@every_way
def test_a_plain_tcp_copy_fails_min_bytes(lab, tmp_path, account):
    verdict, figures, shown = account(lab, tmp_path, tcp_copy(lab))
    assert (verdict, figures["rdma_bytes"]) == ("fail", 0)
    assert COPIED < figures["hosts"]["node1"]["interfaces"]["mgmt0"] < 1.2 * COPIED
    assert "At least 262,144 bytes had to go over RDMA" in shown


def test_after_ctrl_c_the_job_is_still_read_sampled_and_saved(lab, tmp_path):
    saved = tmp_path / "job.json"
    options = [*two_nodes(lab), "--sample", "0.1", "--save", saved, "--format", "json"]
    process = subprocess.Popen(
        [*COMMAND, "account", *options, "sh", "-c", "head -n 1; exec sleep 100"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdin.write(b"running\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"running\n"
    os.killpg(process.pid, signal.SIGINT)
    document = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, document["job"]["tx_bytes"]) == (130, 0)
    assert document["results"][0]["message"].endswith("was killed by SIGINT.")
    assert open_report(saved).job.record.spans


def test_a_command_that_cannot_start_fails(lab):
    done = rdmacheck("account", *two_nodes(lab), "--", "./no-such-job")
    assert (done.returncode, done.stdout) == (1, "")
    assert "`./no-such-job` could not be started: No such file" in done.stderr
