"""Nightly runs, by plain ansible-playbook and by the command."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from rdmacheck.nightly.archive import Archive
from rdmacheck.nightly.saved import open_report
from tests.lab.support import ANSIBLE_PLAYBOOK, ansible_playbook, rdmacheck, wait_until
from tests.lab.validation import ENDLESS, NOTHING, findings, has_agent, node_set, packets_sent, plan_file
from tests.unit.reports.runs import history_of

EXAMPLES = Path(__file__).parents[2] / "examples"
PLAYBOOK = "rdmacheck.fabric.nightly"
QUICK = {**NOTHING, "workloads": [{"size": 64, "count": 128}]}


@pytest.fixture
def lab(make_lab):
    """A new one, because an audit remembers what other tests did to the counters."""
    return make_lab(nodes=3)


@pytest.fixture(scope="module")
def sound_lab(make_module_lab):
    """For the tests that plant no fault."""
    return make_module_lab(nodes=2)


def variables(folder, plan=QUICK, **options):
    named = {f"rdmacheck_nightly_{name}": value for name, value in {"dir": str(folder), **options}.items()}
    return "-e", json.dumps({"rdmacheck_plan": plan, **named})


def night(lab, folder, *arguments, **options):
    done = ansible_playbook(lab, PLAYBOOK, *variables(folder, **options), *arguments)
    return done.returncode, done.stdout + done.stderr


def night_of_nodes(lab, folder, *arguments):
    """By the command and with no Ansible, at half the cost."""
    done = rdmacheck(
        "nightly", *node_set(lab), "--dir", folder, "--plan", plan_file(lab.directory, **QUICK), *arguments
    )
    return done.returncode, done.stdout + done.stderr


def latest(folder):
    return json.loads((folder / "latest/results.json").read_text())


@pytest.mark.ansible_version
def test_a_fault_shows_and_is_told_on_its_night_alone_whichever_way_each_night_is_run(lab, tmp_path):
    folder, told = tmp_path / "nights", tmp_path / "told.json"
    status, output = night_of_nodes(lab, folder)
    assert (status, latest(folder)["verdict"]) == (0, "pass"), output

    lab.fault("loss", "node3")
    settings = variables(folder, on_change="echo no mail; exit 7")
    done = rdmacheck("nightly", "-i", lab.inventory, *settings, "--accept", "node[1-1]", "--format", "json")
    assert (done.returncode, findings(json.loads(done.stdout)["changes"]["new"])) == (1, [("fail", "loss", "node3")])
    assert findings(latest(folder)["results"]) == [("fail", "loss", "node3")]
    assert "loss on node3" in (folder / "latest/report.html").read_text()
    assert "no mail" in done.stderr
    assert "failed with status 7" in done.stderr

    lab.heal()
    status, output = night(lab, folder, on_change=f"cat > {told}", keep=2)
    assert (status, findings(latest(folder)["results"]), "Fixed: node3" in output) == (0, [], True), output
    news = json.loads(told.read_text())
    assert [(each["status"], each["host"]) for each in news["findings"]] == [("fixed", "node3")]
    assert [each["status"] for each in news["missed"][0]["findings"]] == ["new"]
    assert [run["verdict"] for run in latest(folder)["history"]["runs"]] == ["pass", "fail", "pass"]
    assert [path.name[:4] for path in sorted((folder / "runs").iterdir())] == ["0002", "0003"]

    status, output = night_of_nodes(lab, folder, "--on-change", f"touch {tmp_path}/again")
    assert (status, (tmp_path / "again").exists()) == (0, False), output


def test_ctrl_c_on_the_command_stops_the_agents_keeps_the_evidence_and_moves_nothing_on(make_lab, tmp_path):
    lab = make_lab(nodes=2)
    (tmp_path / "plan.json").write_text(
        json.dumps({**NOTHING, "workloads": [{**ENDLESS, "from": "node1", "to": "node2"}]})
    )
    command = [sys.executable, "-m", "rdmacheck", "nightly", "-w", "node[1-2]", "--ssh-config", lab.ssh_config]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([*command, "--dir", "nights", "--plan", "plan.json"], cwd=tmp_path, **quiet) as process:
        try:
            wait_until(lambda: packets_sent(lab, "node1") > 200, "traffic", 120)
        finally:
            process.send_signal(signal.SIGINT)
    archive = Archive(tmp_path / "nights")
    assert (process.returncode, open_report(archive.path).verdict) == (130, "unknown")
    assert (archive.lock_file.read_text(), archive.baseline_file.exists()) == ("", False)
    wait_until(lambda: not any(has_agent(lab, node) for node in lab.nodes), "the agents to exit")


def test_a_flap_between_nights_is_found_and_a_link_that_audit_and_validation_see_down_is_one_finding(lab, tmp_path):
    assert night_of_nodes(lab, tmp_path)[0] == 0
    lab.fault("link-down", "node3")
    lab.heal()
    lab.fault("link-down", "node2")
    assert night_of_nodes(lab, tmp_path)[0] == 1
    assert sorted(findings(open_report(tmp_path).folded)) == [
        ("fail", "link-down", "node2"),
        ("fail", "link-flap", "node3"),
    ]


@pytest.mark.ansible_version
def test_a_dead_first_host_does_not_stop_the_night(lab, tmp_path):
    lab.fault("host-down", "node1")
    assert night(lab, tmp_path)[0] != 0
    results = latest(tmp_path)["results"]
    assert {host for _, _, host in findings(results)} == {"node1"}
    assert {"accounting", "errors"} <= {result["check"] for result in results if result["verdict"] == "pass"}


def test_a_failed_night_is_charged_in_a_short_line_to_the_host_at_fault(lab, tmp_path):
    lab.fault("counter-skew", "node3")
    status, output = night(lab, tmp_path)
    (line,) = re.findall("^fatal: .*", output, re.MULTILINE)
    assert (status, line.startswith("fatal: [node3]"), len(line) < 200) == (2, True, True), output


def test_overlapping_runs_take_turns(sound_lab, tmp_path):
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(night, sound_lab, tmp_path)
        wait_until(lambda: playing.done() or any(tmp_path.glob("runs/*")), "the first to begin")
        outcomes = [night_of_nodes(sound_lab, tmp_path), playing.result()]
    assert [status for status, _ in outcomes] == [0, 0], outcomes
    first, second = (open_report(each.path) for each in Archive(tmp_path).nights())
    assert (first.verdict, second.verdict) == ("pass", "pass")
    assert (first.baseline is None, second.baseline is None) == (True, False)


@pytest.mark.parametrize(
    "ending", [pytest.param(signal.SIGINT, marks=pytest.mark.ansible_version), signal.SIGKILL], ids=["ctrl-c", "killed"]
)
def test_an_interrupted_night_keeps_its_evidence_and_makes_way_for_the_next(make_lab, tmp_path, ending):
    lab = make_lab(nodes=2)
    pair = {"from": "node1", "to": "node2"}
    plan = {**NOTHING, "workloads": [{**ENDLESS, **pair}], "deadline": 300}
    command = [*ANSIBLE_PLAYBOOK, "-i", lab.inventory, PLAYBOOK, *variables(tmp_path, plan)]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(command, start_new_session=True, **quiet) as process:
        try:
            wait_until(lambda: packets_sent(lab, "node1") > 200, "traffic", 120)
        finally:
            os.killpg(process.pid, ending)
    report = open_report(tmp_path)
    assert (report.verdict, set(report.snapshot.hosts)) == ("unknown", set(lab.nodes))
    folder = f"rdmacheck_validate_folder={report.path}/evidence"
    assert ansible_playbook(lab, "rdmacheck.fabric.abort", "-e", folder).returncode == 0
    wait_until(lambda: not any(has_agent(lab, node) for node in lab.nodes), "the agents to exit", 120)
    status, output = night_of_nodes(lab, tmp_path, "--wait", 0)
    assert status == 0, output
    assert history_of(tmp_path).runs[0].verdict == "unknown"


@pytest.mark.ansible_version
def test_check_mode_and_bad_options_start_no_run(sound_lab, tmp_path):
    folder, before = tmp_path / "nights", packets_sent(sound_lab, "node1")
    assert night(sound_lab, folder, "--check")[0] == 0
    status, output = night(sound_lab, folder, keep=-1)
    assert status != 0
    assert "rdmacheck_nightly_keep is -1" in output
    for mistake in (["--keep", "-1"], ["--policy", "absent.yml"], ["-o", folder / "nightly.json"]):
        done = rdmacheck("nightly", "-w", "node1", "--ssh-config", sound_lab.ssh_config, "--dir", folder, *mistake)
        assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert (folder.exists(), packets_sent(sound_lab, "node1")) == (False, before)


def run_example(script, folder, **variables):
    options = {"cwd": folder, "env": os.environ | variables, "stdin": subprocess.DEVNULL, "timeout": 300}
    return subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)


def test_the_command_of_the_example_service(sound_lab, tmp_path):
    unit = (EXAMPLES / "systemd/rdmacheck-nightly.service").read_text()
    command = re.search(r"ExecStart=(.*?[^\\])\n", unit, re.DOTALL)[1].replace("/opt/rdmacheck/bin/", "")
    command = command.replace("/etc/rdmacheck/hosts.yml", str(sound_lab.inventory))
    command = command.replace("/var/lib/rdmacheck", "nights")
    done = run_example(command, tmp_path)
    assert (done.returncode, latest(tmp_path / "nights")["verdict"]) == (0, "pass"), done.stdout


def test_the_example_ci_job_fails_on_a_fault_and_still_has_its_artifacts(make_lab, tmp_path):
    lab = make_lab(nodes=2)
    job = yaml.safe_load((EXAMPLES / "ci/gitlab-ci.yml").read_text())["rdma-nightly"]
    lab.fault("multicast-drop", "node2")
    done = run_example("\n".join(job["script"]).replace("hosts.yml", str(lab.inventory)), tmp_path, NIGHTS="nights")
    assert done.returncode == 1, done.stdout
    for artifact in (*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]):
        assert "multicast-drop" in (tmp_path / artifact).read_text()
