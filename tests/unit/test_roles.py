"""What the roles print and whom they fail, under real ansible-playbook. Each host is a folder on this machine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rdmacheck.actions.outcome import judged
from rdmacheck.reports.report import Report
from rdmacheck.results import Cause, HostPlace, LinkPlace, Result, Verdict
from tests.lab.support import ANSIBLE_PLAYBOOK, rdmacheck
from tests.unit.audit.support import card_files, write_tree

pytestmark = pytest.mark.ansible_version
AUDIT = "rdmacheck.fabric.audit"
PLAYBOOKS = Path(__file__).parents[2] / "playbooks"
LATER = {"ansible.builtin.debug": {"msg": "the play went on"}}


def playbook(*arguments, **environment):
    command = [*ANSIBLE_PLAYBOOK, *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "timeout": 200}
    return subprocess.run(command, text=True, env=os.environ | environment, **options)


def inventory(folder, bad=()):
    hosts = {}
    for name in ("node1", "node2", "node3"):
        tree = write_tree(folder / name, card_files(link_downed=255 if name in bad else 0))
        hosts[name] = {"rdmacheck_audit_sysfs_root": str(tree)}
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": local}}))
    return folder / "hosts.json"


def play(folder, *tasks):
    (folder / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    return folder / "play.yml"


def role(name, **variables):
    return {"ansible.builtin.import_role": {"name": name}, "vars": variables}


def charged(output):
    """The hosts in `fatal:` lines, and those that the recap counts a failure against."""
    return re.findall(r"^fatal: \[(\w+)", output, re.MULTILINE), re.findall(
        r"^(\w+) .* failed=[^0]", output, re.MULTILINE
    )


def bad_link():
    results = [
        Result("paths", Verdict.FAIL, "the link loses packets.", LinkPlace(("leaf1", "spine1")), Cause.LOSS),
        Result("accounting", Verdict.PASS, "all is well.", HostPlace("node1")),
    ]
    return judged("validation", Report({"validation": results}), {"strict": True})


def acting_on(outcome):
    """As a role ends, whose judging task was kept from failing."""
    registered = {"ansible.builtin.set_fact": {"rdmacheck_audit": outcome | {"failed": False}}}
    return {"block": [registered, role("rdmacheck.fabric.verdict", rdmacheck_verdict_in="rdmacheck_audit")]}


def holds(*conditions, **keywords):
    return {"ansible.builtin.assert": {"that": conditions, "quiet": True}, **keywords}


@pytest.mark.parametrize("bad", [(), ("node2",)], ids=["pass", "fail"])
def test_a_role_prints_the_commands_table_and_fails_only_the_host_at_fault(tmp_path, bad):
    tasks = play(tmp_path, role(AUDIT, rdmacheck_audit_snapshot=str(tmp_path / "s.json")), LATER)
    done = playbook("-i", inventory(tmp_path, bad), tasks)
    assert done.returncode == (2 if bad else 0), done.stdout
    assert rdmacheck("audit", tmp_path / "s.json", env=os.environ).stdout in done.stdout
    assert charged(done.stdout) == (list(bad), list(bad))
    assert ("the play went on" in done.stdout) == (not bad)
    assert max(len(line) for line in done.stdout.splitlines() if "node2" in line) < 160


def test_a_policy_that_is_given_to_the_role_applies(tmp_path):
    tasks = play(tmp_path, role(AUDIT, rdmacheck_policy={"expect": {"ports": 2}}))
    done = playbook("-i", inventory(tmp_path), "-l", "node3", tasks)
    assert (done.returncode, "FAIL node3: missing-ports" in done.stdout) == (2, True), done.stdout


def test_a_bad_link_fails_the_run_and_no_host_and_still_reaches_always_and_the_recap(tmp_path):
    last_words = {"ansible.builtin.debug": {"msg": "tidied up"}}
    tasks = play(tmp_path, {"block": [acting_on(bad_link())], "always": [last_words]}, LATER)
    done = playbook("-i", inventory(tmp_path), tasks)
    assert (done.returncode, charged(done.stdout)) == (2, ([], [])), done.stdout
    assert "No host is at fault" in done.stdout
    assert (done.stdout.count('"tidied up"'), done.stdout.count(" failed=0 ")) == (3, 3)
    assert "the play went on" not in done.stdout


@pytest.mark.parametrize("bad", [[], ["node1"], ["node2"]], ids=["no host", "the first", "another"])
def test_ignore_errors_and_rescue_see_the_failure_on_every_host(tmp_path, bad):
    failing = role(AUDIT) if bad else acting_on(bad_link())
    is_seen = holds("rdmacheck_audit is failed", "ansible_play_hosts | length == 3")
    is_handed_over = holds(f"ansible_failed_result.failed_hosts == {bad}", "ansible_failed_task.name > ''")
    rescued = {"block": [failing, LATER], "rescue": [is_seen, is_handed_over | {"run_once": True}, LATER]}
    ignored = failing | {"ignore_errors": "{{ true }}"}
    done = playbook("-i", inventory(tmp_path, bad), play(tmp_path, rescued, ignored, is_seen, LATER))
    assert (done.returncode, done.stdout.count('"msg": "the play went on"')) == (0, 6), done.stdout
    assert charged(done.stdout) == (bad * 2, [])


def test_findings_have_the_forms_of_the_first_release():
    result = Result("link", Verdict.FAIL, "node1: down.", HostPlace("node1"), Cause.LINK_DOWN, "rxe-7.3")

    def findings(**parts):
        return judged("run", Report(parts), {"strict": True})["findings"]

    assert findings(audit=[result]) == ["FAIL link node1: down. (emulated rxe-7.3)"]
    assert findings(validation=[result]) == ["FAIL link: node1: down. [link-down] (emulated rxe-7.3)"]
    assert findings(validation=[], audit=[result]) == findings(validation=[result])


def test_another_callback_gets_the_table_in_the_result(tmp_path):
    done = playbook("-i", inventory(tmp_path), "-l", "node1", AUDIT, ANSIBLE_STDOUT_CALLBACK="minimal")
    assert (done.returncode, '"PASS: 2 pass"' in done.stdout, "\nPASS" in done.stdout) == (0, True, False), done.stdout


def test_a_playbook_with_no_hosts_fails(tmp_path):
    (tmp_path / "empty.ini").write_text("[gpu]\n")
    done = playbook("-i", tmp_path / "empty.ini", AUDIT)
    assert (done.returncode, "The inventory has no hosts" in done.stdout) == (2, True), done.stdout
    patterns = {play["hosts"] for path in PLAYBOOKS.iterdir() for play in yaml.safe_load(path.read_text())}
    assert len(patterns) == 1, "every playbook chooses its hosts as this one does"
