"""Labs start, coexist and go away, whatever happened to them."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.lab import namespace
from rdmacheck.lab.api import Lab, LabSpec, up
from tests.lab.datagrams import assert_healthy
from tests.lab.processes import in_network, mentioning, runtime_of, supervisor_of
from tests.lab.support import rdmacheck, wait_until


class Traces:
    """All that a running lab has on the host. Opens an ssh master and starts a daemon on a node."""

    def __init__(self, lab):
        self.runtime = runtime_of(lab.directory)
        self._network = lab.run("node1", "setsid sleep 600 >/dev/null 2>&1 & readlink /proc/self/ns/net").stdout.strip()
        # While this is open, no other namespace can be given the same number.
        self._pin = os.open(f"/proc/{in_network(self._network)[0]}/ns/net", os.O_RDONLY)
        assert any("[mux]" in line for line in mentioning(self.runtime).values())

    def assert_gone(self):
        wait_until(lambda: not mentioning(self.runtime) and not in_network(self._network), "the lab's processes to end")
        os.close(self._pin)
        assert not self.runtime.exists()


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "lab"
    if lab := Lab.find(tmp_path / "lab"):
        lab.down()


def test_up_status_and_down_in_the_default_directory(tmp_path):
    assert rdmacheck("lab", "up", "--nodes", 2, "--profile", "erdma", cwd=tmp_path).returncode == 0
    with Lab.open(tmp_path / ".rdmacheck/lab") as lab:
        traces = Traces(lab)
        status = json.loads(rdmacheck("lab", "status", "--format", "json", cwd=tmp_path).stdout)
        assert [(node["profile"], node["reachable"]) for node in status["nodes"]] == [("erdma", True)] * 2
        assert rdmacheck("lab", "down", cwd=tmp_path).returncode == 0
        traces.assert_gone()
        assert not lab.directory.exists()
    assert rdmacheck("lab", "status", cwd=tmp_path).returncode == 3


def test_two_labs_are_strangers(make_lab):
    first, second = make_lab(provisioned=False), make_lab(provisioned=False)
    first.run("node1", "touch /tmp/first")
    first.fault("blocked-port", "node2")
    assert second.run("node1", "ls /tmp").stdout == ""
    assert_healthy(second, "node1", "node2")
    first.down()
    assert second.run("node1", "hostname").stdout == "node1\n"


def test_a_directory_holds_one_lab(make_lab):
    lab = make_lab(1, provisioned=False)
    with pytest.raises(InputError, match="already running"):
        up(LabSpec(lab.directory, tied=True))
    assert lab.answers("node1")


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_down_clears_up_after_a_crash_or_a_hang(make_lab, mishap):
    lab = make_lab(1, provisioned=False)
    traces = Traces(lab)
    os.kill(supervisor_of(traces.runtime), mishap)
    assert rdmacheck("lab", "down", "--dir", lab.directory).returncode == 0
    traces.assert_gone()
    assert not lab.inventory.exists()


def test_a_crashed_lab_says_so_and_can_be_started_again(make_lab):
    lab = make_lab(1, provisioned=False)
    os.kill(supervisor_of(runtime_of(lab.directory)), signal.SIGKILL)
    wait_until(lambda: not lab.running(), "the crash")
    status = rdmacheck("lab", "status", "--dir", lab.directory)
    assert status.returncode == 3
    assert "crashed" in status.stdout
    with up(LabSpec(lab.directory, nodes=1, tied=True)) as again:
        lab.down()
        assert again.run("node1", "hostname").stdout == "node1\n"


def test_a_tied_lab_ends_when_its_maker_is_killed(directory):
    script = "import sys; from rdmacheck.lab.api import *; up(LabSpec(sys.argv[1], nodes=1, tied=True)); input('up\\n')"
    command = [sys.executable, "-uc", script, directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as maker:
        assert maker.stdout.readline() == b"up\n"
        traces = Traces(Lab.open(directory))
        maker.kill()
    traces.assert_gone()


def test_deleting_the_directory_ends_the_lab(make_lab):
    lab = make_lab(1, provisioned=False)
    traces = Traces(lab)
    shutil.rmtree(lab.directory)
    traces.assert_gone()


def test_a_node_that_fails_to_boot_is_named_and_nothing_is_left(directory, tmp_path, monkeypatch):
    (tmp_path / "sshd_config").write_text("NoSuchOption yes\n")
    monkeypatch.setattr(namespace, "_SSHD_CONFIG", tmp_path / "sshd_config")
    with pytest.raises(RdmacheckError, match=r"(?s)node1 ended with status 255 while starting.*NoSuchOption"):
        up(LabSpec(directory, nodes=1))
    wait_until(lambda: not mentioning(directory), "the fabric to end")
    assert Lab.find(directory) is None


def test_a_kernel_panic_ends_the_wait_at_once(directory, monkeypatch):
    console = ["/bin/sh", "-c", "echo no root; echo Kernel panic - not syncing; seq 99; sleep 600"]
    system = namespace._system
    monkeypatch.setattr(namespace, "_system", lambda *arguments: {**system(*arguments), "command": console})
    with pytest.raises(RdmacheckError, match=r"node1 had a kernel panic.*\nno root\nKernel panic - not syncing$"):
        up(LabSpec(directory, nodes=1))


def test_down_keeps_what_is_not_the_labs(make_lab):
    lab = make_lab(1, provisioned=False)
    (lab.directory / "notes.txt").write_text("mine")
    lab.down()
    assert [path.name for path in lab.directory.iterdir()] == ["notes.txt"]


def test_someone_elses_inventory_is_neither_overwritten_nor_removed(tmp_path):
    (tmp_path / "inventory.yml").write_text("mine")
    refused = rdmacheck("lab", "up", "--dir", tmp_path)
    assert refused.returncode == 2
    assert "is not a lab's" in refused.stderr
    assert "There is no lab" in rdmacheck("lab", "down", "--dir", tmp_path).stdout
    assert (tmp_path / "inventory.yml").read_text() == "mine"


@pytest.mark.parametrize("record", ["", "[]", '{"name": "x"}', '{"format": 1, "rdmacheck_lab": "../x", "spec": {}}'])
def test_a_record_that_is_not_a_labs_is_left_alone(tmp_path, record):
    (tmp_path / "lab.json").write_text(record)
    with pytest.raises(InputError, match="not the record of a lab"):
        Lab.open(tmp_path)


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"nodes": 251}, "1 to 250 nodes"),
        ({"mtu": 1000}, "MTU must be 1280 to 9216"),
        ({"profile": "kernel"}, "needs --backend vm"),
        ({"kernel": "7.3"}, "--kernel needs --backend vm"),
        ({"profiles": {"node4": "erdma"}}, "the nodes end at node3"),
    ],
)
def test_an_impossible_lab_is_refused_before_anything_is_made(directory, wishes, message):
    with pytest.raises(InputError, match=message):
        up(LabSpec(directory, **wishes))
    assert not directory.exists()


def test_a_large_lab_does_not_depend_on_the_kernels_table_of_learnt_neighbours(make_lab):
    lab = make_lab(36, provisioned=False)
    assert_healthy(lab, "node36", "node1")
    neighbours = json.loads(lab.run("node36", "ip -json neighbour").stdout)
    assert [entry["state"] for entry in neighbours] == [["PERMANENT"]] * (35 * 3 + 1)
