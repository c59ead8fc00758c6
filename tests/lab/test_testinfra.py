"""The pytest plugin, as a user runs it: in another pytest, over each back end."""

import re
import subprocess
import sys

import pytest

USER_TEST = """\
def test_a_megabyte_is_accounted_for(rdma_cluster):
    outcome = rdma_cluster.transfer("node1", "node2", op="write", size="1MiB", count=1)
    outcome.assert_passed()
"""
HOST_TEST = """\
def test_the_port(rdma):
    (port,) = rdma.ports()
    assert (port.is_active, port.driver.name, port.survey.active_mtu) == (True, "rxe", 4096)
    assert rdma.counters()["hw_counters/send_err"] == 0
    rdma.assert_healthy()
"""


@pytest.fixture(scope="module")
def pair_lab(make_module_lab):
    return make_module_lab(nodes=2)


def run_pytest(lab, backend, directory, *arguments, source=USER_TEST, ssh_config=None):
    (directory / "test_mine.py").write_text(source)
    if backend == "ansible":
        hosts = ["--hosts=ansible://all", f"--ansible-inventory={lab.inventory}"]
    else:
        hosts = [f"--hosts={backend}://node1,{backend}://node2", f"--ssh-config={ssh_config or lab.ssh_config}"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-rA",
        "-p",
        "no:cacheprovider",
        *hosts,
        "test_mine.py",
        *arguments,
    ]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=400, stdin=subprocess.DEVNULL)


# The manual's pages run the shipped suite over the other two.
@pytest.mark.parametrize(
    ("backend", "suite", "passed"), [("ansible", ["rdmacheck.suite"], 10), ("ssh", [], 3), ("paramiko", [], 3)]
)
def test_the_shipped_suite_and_a_users_tests_pass(pair_lab, tmp_path, backend, suite, passed):
    done = run_pytest(pair_lab, backend, tmp_path, "--pyargs", *suite, source=USER_TEST + HOST_TEST)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{passed} passed in" in done.stdout


@pytest.mark.parametrize(
    ("backend", "chosen", "failed"),
    [("ssh", "megabyte or (accounted and node1)", 3), ("ansible", "megabyte", 1), ("paramiko", "megabyte", 1)],
    ids=["the suite and a user's test over ssh", "ansible", "paramiko"],
)
def test_packet_loss_fails_a_test_and_shows_the_evidence(pair_lab, tmp_path, backend, chosen, failed):
    pair_lab.fault("loss", "node2")
    try:
        done = run_pytest(pair_lab, backend, tmp_path, "--pyargs", "rdmacheck.suite", "-k", chosen)
    finally:
        pair_lab.heal()
    assert (done.returncode, f"{failed} failed" in done.stdout) == (1, True), done.stdout + done.stderr
    assert re.search(r"node2 rxe0/1 received [\d,]+ of [\d,]+ bytes; \d+ packets were lost", done.stdout)
    assert "requester node1 was due to send 256 packets, 1,059,856 bytes" in done.stdout


@pytest.mark.parametrize("backend", ["ssh", "paramiko"])
@pytest.mark.parametrize("known", ["no key", "another key"])
def test_a_host_key_that_is_not_the_known_one_is_refused(pair_lab, tmp_path, backend, known):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "other"], check=True)
    (tmp_path / "known_hosts").write_text("* " + (tmp_path / "other.pub").read_text() if known == "another key" else "")
    # The first value wins. paramiko would crash on any GSSAPI line.
    first = f"Host *\n UserKnownHostsFile {tmp_path}/known_hosts\n ControlPath none\n GSSAPIAuthentication no\n"
    (tmp_path / "config").write_text(first + pair_lab.ssh_config.read_text())
    done = run_pytest(pair_lab, backend, tmp_path, ssh_config=tmp_path / "config")
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r"UNKNOWN host: node1: .*(Host key verification failed|does not match)", done.stdout), done.stdout


def test_the_suite_will_not_take_this_machine_for_the_cluster(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--pyargs", "rdmacheck.suite"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    assert "name the hosts to test with --hosts" in done.stdout + done.stderr


def test_a_misspelt_host_is_refused_though_another_matches(pair_lab, tmp_path):
    done = run_pytest(pair_lab, "ansible", tmp_path, "--hosts=ansible://node1,ansible://nod2")
    assert done.returncode != 0
    assert "no host matches ansible://nod2" in done.stdout + done.stderr
