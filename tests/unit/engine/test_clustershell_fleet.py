"""ClusterShell's fleet, over a stand-in for ssh that runs on this host and misbehaves by the host's name."""

import json
import os
import subprocess
import sys

import pytest

from rdmacheck.audit.sources.hosts import READ_HOST
from rdmacheck.engine import Target
from rdmacheck.engine.bundle import build_script
from rdmacheck.engine.fleet import UnreachableError
from rdmacheck.engine.reach import open_fleet
from tests.lab.processes import mentioning
from tests.lab.support import wait_until
from tests.unit.audit.support import card_files, write_tree

SSH = """\
#!/bin/sh
while [ "$1" != -- ]; do shift; done
echo "$2" >> "$0.logins"
case $2 in
    refused*) echo "ssh: connect to host $2 port 22: Connection refused" >&2; exit 255;;
    stuck) tail -f "$0" > /dev/null & wait;;
    flaky) [ -e "$0.up" ] || exit 255;;
    chatty) echo Welcome; printf 'no newline';;
esac
exec sh -c "$3"
"""
SUDO = '#!/bin/sh\n[ "$1" = -n ] && echo "sudo: a password is required" >&2; exit 1\n'


@pytest.fixture
def programs(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, text in {"ssh": SSH, "sudo": SUDO}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


def logins(programs):
    return sorted((programs / "ssh.logins").read_text().split())


def ask(fleet, tree, seconds=60):
    replies = fleet.run(READ_HOST, {host: {"sysfs_root": str(tree)} for host in fleet.hosts}, seconds)
    return {reply.host: reply.error for reply in replies}


def test_each_host_gets_its_own_arguments_and_trouble_stays_with_its_host(programs, tmp_path):
    hosts = ("a", "chatty", "refused", "z")
    requests = {host: {"sysfs_root": str(write_tree(tmp_path / host, card_files(f"{host}_0")))} for host in hosts}
    with open_fleet(Target(nodes=hosts, forks=2)) as fleet:
        replies = {reply.host: reply for reply in fleet.run(READ_HOST, requests)}
    refusal = replies.pop("refused").error
    assert isinstance(refusal, UnreachableError)
    assert str(refusal).endswith("Connection refused")
    devices = {host: list(reply.answer["host"]["devices"]) for host, reply in replies.items()}
    assert devices == {"a": ["a_0"], "chatty": ["chatty_0"], "z": ["z_0"]}


def test_a_silent_host_is_given_up_with_all_that_its_ssh_started(programs, tmp_path):
    with open_fleet(Target(nodes=("stuck",))) as fleet:
        assert str(ask(fleet, tmp_path, seconds=0.5)["stuck"]) == "no answer within 0.5 s"
    wait_until(lambda: not mentioning(programs), "ssh's children to end")


def test_open_connections_outnumber_the_fan_out_and_a_lost_host_is_tried_again(programs, tmp_path):
    with open_fleet(Target(nodes=("a", "b", "c", "flaky"), forks=1), keep_open=True) as fleet:
        assert [host for host, error in ask(fleet, tmp_path).items() if error] == ["flaky"]
        (programs / "ssh.up").touch()
        assert [*ask(fleet, tmp_path).values(), *ask(fleet, tmp_path).values()] == [None] * 8
    assert logins(programs) == ["a", "b", "c", "flaky", "flaky"]


def test_an_abandoned_call_does_not_hold_up_or_answer_the_next(programs, tmp_path):
    with open_fleet(Target(nodes=("a", "stuck", "b"), forks=2)) as fleet:
        next(fleet.run(READ_HOST, {host: {"sysfs_root": str(tmp_path)} for host in fleet.hosts}))
        (reply,) = fleet.run(READ_HOST, {"b": {"sysfs_root": str(tmp_path / "missing")}})
    assert "No such file" in str(reply.error)
    wait_until(lambda: not mentioning(programs), "ssh's children to end")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sudo": True}, "sudo: a password is required"),
        ({"extra_vars": ("ansible_python_interpreter=/no/python",)}, "name its Python with -e"),
    ],
)
def test_a_host_that_cannot_run_the_code_says_why_and_is_not_called_down(programs, tmp_path, options, complaint):
    with open_fleet(Target(nodes=("a",), **options)) as fleet:
        error = ask(fleet, tmp_path)["a"]
    assert complaint in str(error)
    assert not isinstance(error, UnreachableError)


@pytest.mark.parametrize("keep_open", [False, True])
def test_a_host_is_sent_bytecode_or_source_as_its_python_needs_and_not_both(programs, tmp_path, keep_open):
    def bytes_sent(cache_tag):
        code = f"import sys; sys.implementation.cache_tag = '{cache_tag}'; exec(eval(input()))"
        python = programs / "python"
        python.write_text(f'#!/bin/sh\ntee "$0.input" | {sys.executable} -c "{code}"\n')
        python.chmod(0o755)
        target = Target(nodes=("a",), extra_vars=(f"ansible_python_interpreter={python}",))
        with open_fleet(target, keep_open=keep_open) as fleet:
            assert ask(fleet, tmp_path) == {"a": None}
        return (programs / "python.input").stat().st_size

    both = len(build_script(READ_HOST.entry, {}, bytecode=True))
    assert bytes_sent("another") < bytes_sent(sys.implementation.cache_tag) < both


@pytest.mark.parametrize("command", ["audit", "counters", "validate --dry-run"])
def test_a_node_set_loads_no_ansible(programs, command):
    code = "import sys; sys.modules['ansible'] = None; from rdmacheck.cli.main import main; main()"
    arguments = [*command.split(), "-w", "refused[1-20]", "--format", "json"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["format"]) == (3, 1)
    assert "Connection refused" in done.stdout
    assert "Broken pipe" not in done.stderr
