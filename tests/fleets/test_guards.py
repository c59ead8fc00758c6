"""What `--via slurm` and the lab's Slurm refuse."""

import contextlib
import os
import queue
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdmacheck.engine.slurm.queries import parse_cluster
from rdmacheck.engine.slurm.switchboard import Switchboard
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.lab import host
from rdmacheck.lab.api import LabSpec, up
from tests.lab.support import rdmacheck

IN_A_JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node1"}


@pytest.mark.parametrize(
    ("arguments", "variables", "complaint"),
    [
        ("audit --via slurm", {}, "needs a node set (-w), except inside a Slurm job"),
        ("audit --via slurm", {"SLURM_JOB_ID": "7"}, "SLURM_JOB_NODELIST does not name the nodes of job 7"),
        ("audit --via ssh", IN_A_JOB, "need a node set (-w)"),
        ("audit --via slurm -i hosts.yml", {}, "--via is for a node set"),
        ("validate --via slurm -w node1 --sudo", {}, "--ssh-config and --sudo are for ssh"),
        ("validate", IN_A_JOB, "Give an inventory (-i) or a node set (-w)"),
        ("account --via slurm -w node1 --sample 1 -- true", {}, "would hold the nodes that the command needs"),
        ("account -- true", IN_A_JOB, "needs Slurm's program srun"),
    ],
)
def test_what_cannot_work_is_refused_before_slurm_is_asked(tmp_path, arguments, variables, complaint):
    done = rdmacheck(*arguments.split(), env={"PATH": str(tmp_path), **variables}, cwd=tmp_path)
    assert (complaint in done.stderr, "Traceback" in done.stderr) == (True, False), done.stderr
    assert done.returncode == (3 if "program" in complaint else 2)


def test_only_an_invited_host_with_the_password_is_answered_and_only_once():
    def answer_to(line):
        with socket.create_connection(("127.0.0.1", board.port), 60) as caller:
            caller.sendall(line)
            with contextlib.suppress(ConnectionError):
                return caller.recv(100)
        return b""

    arrived = queue.SimpleQueue()
    with contextlib.closing(Switchboard(range(0), 1)) as board:
        invitation = board.invite(["a"], arrived.put)
        right, other_host = (f"{invitation.knock} {name} 10.0.0.1\n".encode() for name in "ab")
        assert [answer_to(line) for line in (b"guess a 10.0.0.1\n", other_host, b"\xff\n", b"x" * 70_000)] == [b""] * 4
        assert [answer_to(right), answer_to(right)] == [invitation.welcome, b""]
    assert (arrived.get(), arrived.empty()) == ("a", True)


@pytest.mark.parametrize(
    ("state", "is_free", "words"),
    [
        ("idle", True, "idle"),
        ("mixed-", True, "mixed"),
        ("idle*", False, "idle and not responding"),
        ("idle~", False, "idle and powered down"),
        ("reserved", False, "reserved"),
        ("new_state", False, "new_state"),
    ],
)
def test_which_states_take_a_job(state, is_free, words):
    node = parse_cluster(f"n1|batch*|up|{state}|none\n").nodes["n1"]
    assert (node.can_take_a_job(with_reservation=False), str(node)) == (is_free, words)


@given(st.text("n1|*~ \n\rupidle"))
def test_whatever_sinfo_prints_each_node_is_in_its_partitions(text):
    cluster = parse_cluster(text)
    assert all(name in cluster.partitions[each] for name, node in cluster.nodes.items() for each in node.partitions)


@pytest.mark.parametrize("backend", ["container", "vm", "ibsim"])
def test_only_namespace_nodes_run_slurm(tmp_path, backend):
    with pytest.raises(InputError, match="--slurm needs --backend namespace"):
        up(LabSpec(tmp_path, backend, slurm=True))


def test_a_missing_package_is_named_and_nothing_is_started(tmp_path, monkeypatch):
    which = host.shutil.which
    monkeypatch.setattr(host.shutil, "which", lambda name, **where: None if name == "munged" else which(name, **where))
    with pytest.raises(RdmacheckError, match=r"needs munged.*apt-get install munge$"):
        up(LabSpec(tmp_path, slurm=True))
    assert os.listdir(tmp_path) == []
