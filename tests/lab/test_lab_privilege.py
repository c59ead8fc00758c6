"""Labs for an ordinary user, and what a machine that cannot run one says."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import rdmacheck
from rdmacheck.errors import RdmacheckError
from rdmacheck.lab import host
from rdmacheck.lab.api import LabSpec, up

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="run by an ordinary user, every lab test covers this")


@pytest.fixture
def as_nobody():
    """Runs rdmacheck as `nobody`, in a folder of that user's."""
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    os.chown(home, NOBODY, NOBODY)
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(rdmacheck.__file__).parents[1]), *sys.path[1:]])

    def run(*command):
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 300}
        return subprocess.run(command, cwd=home, env=environment, **identity, **options)

    def usable(python):
        try:
            return run(python, "-c", "import msgspec, rdmacheck.cli.lab").returncode == 0
        except OSError:
            return False

    # A virtualenv's Python may live in root's home.
    python = next(filter(usable, [sys.executable, "/usr/bin/python3"]), None)
    try:
        if python is None:
            pytest.skip("no other user can read this installation")
        yield lambda *arguments: run(python, "-c", "from rdmacheck.cli.main import main; main()", *arguments)
    finally:
        shutil.rmtree(home)


@needs_root
def test_an_ordinary_user_runs_provisions_and_breaks_a_lab(as_nobody):
    started = as_nobody("lab", "up", "--nodes", "2")
    if "keeps user namespaces from ordinary users" in started.stderr:
        pytest.skip("this machine needs sudo for a lab, and `nobody` has none")
    assert started.returncode == 0, started.stderr
    provisioned = as_nobody("provision", "-i", ".rdmacheck/lab/inventory.yml")
    assert provisioned.returncode == 0, provisioned.stdout + provisioned.stderr
    for fault in "multicast-duplicate", "loss", "link-down", "counter-skew":
        assert as_nobody("lab", "fault", fault, "--node", "node2").returncode == 0
    assert as_nobody("lab", "heal").returncode == 0
    inside = as_nobody("lab", "ssh", "node1", "id -u; cat /sys/class/infiniband/rxe0/ports/1/state")
    assert inside.stdout == f"{NOBODY}\n4: ACTIVE\n"
    pingpong = "ibv_rc_pingpong -g 1 -c -e -n 5"
    both_ends = f"{pingpong} & until ss -ltn | grep -q :18515; do sleep 0.1; done; {pingpong} node1 && wait $!"
    stock = as_nobody("lab", "ssh", "node1", "--", "timeout", "60", "sh", "-c", shlex.quote(both_ends))
    assert (stock.returncode, stock.stdout.count("5 iters in")) == (0, 2), stock.stderr
    assert as_nobody("lab", "down").stdout == "The lab is down.\n"


@needs_root
def test_an_ordinary_user_runs_a_routed_lab(as_nobody):
    started = as_nobody("lab", "up", "--nodes", "2", "--rails", "2", "--leaves", "2", "--spines", "2")
    if "keeps user namespaces from ordinary users" in started.stderr:
        pytest.skip("this machine needs sudo for a lab, and `nobody` has none")
    assert started.returncode == 0, started.stderr
    for command in (
        "provision -i .rdmacheck/lab/inventory.yml",
        "lab fault link-down --switch spine1",
        "lab fault loss --link leaf1,spine2",
        "lab background start --seconds 120",
    ):
        done = as_nobody(*command.split())
        assert done.returncode == 0, done.stdout + done.stderr
    captured = as_nobody("lab", "capture", "--link", "leaf3,spine2", "--count", "40", "-o", "link.pcap")
    assert captured.stdout == "Wrote 40 frames to link.pcap.\n", captured.stderr
    assert as_nobody("lab", "heal").returncode == 0
    assert as_nobody("lab", "down").stdout == "The lab is down.\n"


@pytest.fixture
def restricted(tmp_path, monkeypatch):
    """Stands in for Ubuntu 24.04: an unshare that refuses whoever has not come through sudo."""
    setting = tmp_path / "kernel/apparmor_restrict_unprivileged_userns"
    setting.parent.mkdir()
    setting.write_text("1\n")
    refusal = "echo 'unshare: write failed /proc/self/uid_map: Operation not permitted' >&2; exit 1"
    unshare = tmp_path / "unshare"
    unshare.write_text(f'#!/bin/sh\n[ "$THROUGH_SUDO" ] || {{ {refusal}; }}\n')
    unshare.chmod(0o755)
    monkeypatch.setattr(host, "_SYSCTL_ROOT", tmp_path)
    monkeypatch.setattr(host, "_SYSTEM_PATH", f"{tmp_path}:{host._SYSTEM_PATH}")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def set_sudo(script):
        (tmp_path / "sudo").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "sudo").chmod(0o755)

    return set_sudo


def test_where_user_namespaces_are_restricted_sudo_lends_one_capability_and_says_so(restricted):
    restricted('while [ "${1##*/}" != unshare ]; do shift; done; THROUGH_SUDO=1 exec "$@"')
    said = []
    launcher = host.fabric_launcher(None, said.append)
    assert launcher[0] == "sudo"
    assert {f"--reuid={os.getuid()}", "--ambient-caps=+sys_admin", "--user"} <= set(launcher)
    assert said == [
        "kernel.apparmor_restrict_unprivileged_userns is 1 on this machine, so sudo will make the lab's user namespace"
    ]


def test_without_sudo_the_restriction_is_named_with_a_remedy(restricted):
    restricted("echo 'sudo: a password is required' >&2; exit 1")
    with pytest.raises(RdmacheckError, match=r"(?s)password is required.*apparmor_restrict.*sudo -v"):
        host.fabric_launcher(None, print)


@needs_root
def test_what_sudo_runs_gives_a_fabric_with_no_privilege_on_the_host(tmp_path):
    command = [*host.with_right_to_unshare(NOBODY, NOBODY), "unshare", *host._NAMESPACES, *host._AS_ORDINARY_USER]
    script = "ip link add probe type bridge && cat /proc/self/uid_map && ! test -r /etc/shadow"
    done = subprocess.run([*command, "sh", "-c", script], capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [str(NOBODY), str(NOBODY), "1"]


@needs_root
def test_root_without_the_right_to_make_namespaces_is_told_why(tmp_path):
    rdmacheck = [sys.executable, "-c", "from rdmacheck.cli.main import main; main()"]
    command = ["setpriv", "--bounding-set=-sys_admin", *rdmacheck, "lab", "up", "--dir", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    assert "this machine cannot run a lab: unshare" in done.stderr
    assert "needs CAP_SYS_ADMIN" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_missing_program_is_named_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_SYSTEM_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RdmacheckError, match="sudo apt-get install iproute2"):
        up(LabSpec(tmp_path / "lab"))
