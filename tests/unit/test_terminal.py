"""The command at a terminal: help, wrapping, progress and completion."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

from rdmacheck.cli import progress
from rdmacheck.cli.main import rdmacheck as root_command
from rdmacheck.engine import Event
from tests.lab.support import rdmacheck
from tests.unit.reports.runs import FAULTY
from tests.unit.terminal import on_a_terminal, without_escapes
from tests.unit.test_roles import inventory

COMMAND = Path(sys.executable).with_name("rdmacheck")
ERASE_LINE, HIDE_CURSOR, SHOW_CURSOR = "\x1b[2K", "\x1b[?25l", "\x1b[?25h"


def test_help_groups_every_command_by_job_and_imports_none():
    done = subprocess.run([sys.executable, "-X", "importtime", COMMAND, "--help"], capture_output=True, text=True)
    jobs = dict(re.findall(r"^([A-Z].*):\n((?:  .*\n)+)", done.stdout, re.MULTILINE))
    assert "  audit " in jobs["Read counters, and send nothing"]
    assert "  validate " in jobs["Test with known traffic"]
    assert not re.search(r"\| +(ansible|pydantic|rich|rdmacheck\.cli\.audit)$", done.stderr, re.MULTILINE)


def test_the_table_wraps_to_the_terminal():
    with on_a_terminal([COMMAND, "report", FAULTY], columns=64) as terminal:
        text = terminal.read_until()
    assert 55 < max(map(len, without_escapes(text).splitlines())) <= 64
    assert "\x1b[1;31mFAIL" in text


@pytest.mark.ansible_version
def test_a_terminal_gets_a_bar_that_is_gone_before_the_results(tmp_path):
    with on_a_terminal([COMMAND, "audit", "-i", inventory(tmp_path)]) as terminal:
        bar, _, results = terminal.read_until().rpartition(ERASE_LINE)
    assert re.search(r"\d/3 hosts .* Read the RDMA devices", without_escapes(bar))
    assert bar.rindex(SHOW_CURSOR) > bar.rindex(HIDE_CURSOR)
    assert without_escapes(results).startswith("PASS  errors")


def test_a_pipe_gets_plain_lines(tmp_path):
    done = rdmacheck("audit", "-i", inventory(tmp_path))
    assert re.match(r"\[ *[\d.]+s\] Read the RDMA devices\n", done.stderr)
    assert "\x1b" not in done.stderr + done.stdout


def test_a_slow_step_says_now_and_again_how_many_hosts_have_done_it(monkeypatch, capsys):
    on_event = progress.PlayProgress()
    on_event(Event("begin", "", total=5))
    on_event(Event("task", "Send the traffic"))
    for host, second in enumerate((0, 1, 11, 12, 13)):
        monkeypatch.setattr(progress.time, "monotonic", lambda second=second: second)
        on_event(Event("ok", "", f"node{host}"))
    lines = [line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["Send the traffic", "Send the traffic: 3 of 5 hosts"]


def test_tab_completes_in_bash(tmp_path):
    (tmp_path / "cluster-hosts.yml").touch()
    typed = {
        "val\t--form\tju\t-i clu\t": "validate --format junit -i cluster-hosts.yml",
        "lab fault multicast-du\t": "lab fault multicast-duplicate",
    }
    path = f"{COMMAND.parent}:{os.environ['PATH']}"
    with on_a_terminal(["bash", "--norc", "-i"], 200, tmp_path, PATH=path, HISTFILE="/dev/null") as terminal:
        terminal.type('eval "$(_RDMACHECK_COMPLETE=bash_source rdmacheck)"; echo $((6 * 7))ready\n')
        terminal.read_until("42ready")
        # Ctrl-A goes back to put `echo` first, so that the completed line is shown and not run.
        for keys, line in typed.items():
            terminal.type(f"rdmacheck {keys}\x01echo $((6 * 7)) \n")
            terminal.read_until(f"42 rdmacheck {line}")


def offered(line):
    *words, begun = line.split(" ")
    return ShellComplete(root_command, {}, "rdmacheck", "").get_completions(words, begun)


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("aud", ["audit"]),
        ("lab up --profile ml", ["mlx5"]),
        ("counters --name port_xmit_wa", ["port_xmit_wait"]),
        ("explain link-fl", ["link-flap"]),
        ("lab fault loss --dir /nowhere --node ", []),
    ],
)
def test_values_complete(line, values):
    assert [item.value for item in offered(line)] == values


@pytest.mark.parametrize("line", ["report ", "audit ", "audit --policy ", "validate --plan ", "validate -o "])
def test_paths_complete(line):
    assert [item.type for item in offered(line)] == ["file"]


def test_every_command_in_the_help_exists():
    context = click.Context(root_command)
    for name in root_command.list_commands(context):
        assert root_command.get_command(context, name).name == name
