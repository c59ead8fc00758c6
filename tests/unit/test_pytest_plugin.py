"""The pytest plugin, where there are no hosts or they do not answer."""

import socket
import subprocess
import sys
import threading

import pytest

TESTS = {
    "fixture": "def test_it(rdma):\n    rdma.ports()\n",
    "assertion": "from rdmacheck.testing.audit import assert_healthy\ndef test_it(host):\n    assert_healthy([host])\n",
    "cluster": "def test_it(rdma_cluster):\n    rdma_cluster.assert_healthy()\n",
}


def run_pytest(folder, modules, *options):
    for name, text in modules.items():
        (folder / f"test_{name}.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--continue-on-collection-errors", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("hosts", ["[gpu]\n", "[gpu]\n[cpu]\nnever-contacted.invalid\n"], ids=["none", "others"])
def test_a_run_with_no_hosts_fails(tmp_path, hosts):
    (tmp_path / "hosts.ini").write_text(hosts)
    done = run_pytest(tmp_path, TESTS, "--hosts=ansible://gpu", "--ansible-inventory=hosts.ini")
    assert (done.returncode, "3 errors" in done.stdout) == (1, True), done.stdout
    assert done.stdout.count("\nno host matches ansible://gpu") == 3, done.stdout


def test_a_test_that_has_nothing_to_do_with_us_is_left_alone(tmp_path):
    done = run_pytest(tmp_path, {"other": "testinfra_hosts = []\ndef test_it(host):\n    pass\n"})
    assert (done.returncode, "1 skipped" in done.stdout) == (0, True), done.stdout


@pytest.fixture
def server_that_hangs_up():
    def hang_up():
        for _ in TESTS:
            server.accept()[0].close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up, daemon=True).start()
        yield server.getsockname()[1]


def test_a_failure_of_paramiko_names_the_host_and_gives_no_traceback(tmp_path, server_that_hangs_up):
    (tmp_path / "config").write_text(f"Host node1\n HostName 127.0.0.1\n Port {server_that_hangs_up}\n")
    done = run_pytest(tmp_path, TESTS, "--hosts=paramiko://node1", "--ssh-config=config")
    assert "3 failed" in done.stdout
    assert "node1 could not be read: " in done.stdout
    assert [word for word in ("Traceback", "transport.py", "fleet.py") if word in done.stdout + done.stderr] == []
