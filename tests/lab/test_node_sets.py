"""`-w`, over real ssh."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

from rdmacheck.evidence.store import load_run
from tests.lab.processes import mentioning, runtime_of
from tests.lab.support import rdmacheck, wait_until
from tests.lab.validation import ENDLESS, NOTHING, has_agent, packets_sent, plan_file

PAIR = {"from": "node1", "to": "node2"}


def own_config(lab, folder, *settings):
    """The lab's, beneath these settings, and with no shared connections. Each login adds a line to `logins`."""
    own = ["ControlPath none", "PermitLocalCommand yes", f"LocalCommand echo %h >> {folder}/logins", *settings]
    (folder / "ssh_config").write_text("\n".join([*own, lab.ssh_config.read_text()]))
    return folder / "ssh_config"


@contextlib.contextmanager
def running(*arguments, **options):
    """In a process group of its own, to which Ctrl-C goes as it does on a terminal."""
    command = [sys.executable, "-m", "rdmacheck", *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_counters_show_the_bytes_that_traffic_sent(lab, tmp_path):
    nodes = ("-w", "node[1-3]", "--ssh-config", lab.ssh_config)
    assert rdmacheck("snapshot", *nodes, "-o", tmp_path / "before.json").returncode == 0
    sent = rdmacheck("traffic", *nodes, "--from", "node1", "--to", "node2", "--size", 4096, "--mtu", 4096)
    assert sent.returncode == 0, sent.stdout + sent.stderr
    assert "Send the traffic" in sent.stderr
    done = rdmacheck("counters", *nodes, "--since", tmp_path / "before.json", "-n", "tx_bytes", "--format", "json")
    growth = {row["host"]: row["growth"] for row in json.loads(done.stdout)["counters"]}
    assert (done.returncode, growth) == (0, {"node1": 4140, "node2": 48, "node3": 0})


def test_unknown_and_changed_host_keys_are_refused_whatever_the_configuration_says(lab, tmp_path):
    pinned = (runtime_of(lab.ssh_config.parent) / "known_hosts").read_text()
    keys = dict(line.split(" ", 1) for line in pinned.splitlines(keepends=True))
    known = f"node1 {keys['node1']}node2 {keys['node1']}"
    (tmp_path / "known_hosts").write_text(known)
    config = own_config(lab, tmp_path, f"UserKnownHostsFile {tmp_path}/known_hosts", "StrictHostKeyChecking no")
    done = rdmacheck("audit", "-w", "node[1-3]", "--ssh-config", config, "--format", "json")
    unknown = {row["host"]: row for row in json.loads(done.stdout)["results"] if row["verdict"] == "unknown"}
    assert {host: row["cause"] for host, row in unknown.items()} == {"node2": "undetermined", "node3": "undetermined"}
    assert "its host key has changed" in unknown["node2"]["message"]
    assert "its host key is not known" in unknown["node3"]["message"]
    assert (tmp_path / "known_hosts").read_text() == known


def test_ctrl_c_stops_the_agents_of_a_node_set_and_keeps_the_evidence_so_far(lab, tmp_path):
    plan = plan_file(tmp_path, **{**NOTHING, "workloads": [PAIR, {**ENDLESS, **PAIR}]})
    config, before = own_config(lab, tmp_path), packets_sent(lab, "node1")
    arguments = ("validate", "-w", "node[1-2]", "--ssh-config", config, "--plan", plan, "--format", "json")
    with running(*arguments, cwd=tmp_path) as process:
        wait_until(lambda: packets_sent(lab, "node1") > before + 2000, "traffic", 120)
        os.killpg(process.pid, signal.SIGINT)
        document = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, document["verdict"]) == (130, "unknown")
    assert document["results"][-1]["details"]["verified_messages"] == 10
    (saved,) = tmp_path.glob("rdmacheck-interrupted-*.json")
    assert load_run(saved).finished is None
    assert not any(has_agent(lab, node) for node in ("node1", "node2"))
    assert not mentioning(config)


def test_a_watch_logs_in_once_and_leaves_nothing_after_ctrl_c(lab, tmp_path):
    config = own_config(lab, tmp_path)
    arguments = ("counters", "-w", "node[1-2]", "--ssh-config", config, "-n", "tx_bytes", "--format", "json")
    with running(*arguments, "--watch", "--interval", 0.1, "--timeout", 60) as process:
        rounds = [json.loads(process.stdout.readline()) for _ in range(3)]
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert [[row["growth"] for row in each["counters"]] for each in rounds] == [[0, 0]] * 3
    assert sorted((tmp_path / "logins").read_text().split()) == ["node1", "node2"]
    assert (process.returncode, mentioning(config)) == (130, {})
    wait_until(lambda: "eval(input" not in lab.run("node1", "cat /proc/[0-9]*/cmdline || true").stdout, "Python to end")


def test_a_watch_redraws_a_terminal_and_gives_its_cursor_back(lab):
    screen, terminal = pty.openpty()
    arguments = ("counters", "-w", "node1", "--ssh-config", lab.ssh_config, "-n", "tx_bytes", "--watch", "--rounds", 2)
    with running(*arguments, "--interval", 0.1, stdout=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        assert process.wait(60) == 0
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    erase_line, show_cursor = "\x1b[2K", "\x1b[?25h"
    assert "tx_bytes" in shown.partition("tx_bytes")[2].partition(erase_line)[2]
    assert show_cursor in shown.rpartition("tx_bytes")[2]
