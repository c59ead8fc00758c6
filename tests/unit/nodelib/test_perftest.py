"""Starting, bounding and ending the tools. A real measurement needs a real device: see tests/kernel."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic import perftest
from tests.lab.support import wait_until

LISTENER = """
import os, socket, sys, time
open(sys.argv[0] + ".pid", "w").write(str(os.getpid()))
time.sleep(0.2)
server = socket.create_server(("127.0.0.1", int(sys.argv[-1].partition("=")[2])))
time.sleep(300)
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(code, name="ib_write_bw"):
        (tmp_path / name).write_text(f"#!{sys.executable} -S\n{code}")
        (tmp_path / name).chmod(0o755)
        return tmp_path / f"{name}.pid"

    return install


def client(kind="bandwidth", timeout=60):
    return perftest.run_client(kind, "absent0", 1, 1, "127.0.0.1", 18515, 4096, 100, timeout)


def has_ended(pid_file):
    try:
        return Path(f"/proc/{pid_file.read_text()}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.skipif(not shutil.which("ib_write_bw"), reason="needs perftest")
@pytest.mark.parametrize("kind", ["bandwidth", "latency"])
def test_the_real_tools_take_our_options_and_their_complaint_is_passed_on(kind):
    assert perftest.available()
    with pytest.raises(perftest.PerftestError, match=r"failed with status 1: .*(IB device|Infiniband/RoCE device)"):
        perftest.Server(kind, "absent0", 1, 1, 4096, 100).__enter__()


def test_the_plans_path_and_port_reach_the_tool(stand_in, tmp_path):
    stand_in(f"import sys; open({str(tmp_path / 'seen')!r}, 'w').write(' '.join(sys.argv))\n{LISTENER}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    with perftest.Server("bandwidth", "absent0", 1, 1, 4096, 100, path=perftest.Path(106, 3, 1), tcp_port=free):
        assert (tmp_path / "seen").read_text().endswith(f"--tclass=106 --sl=3 --pkey_index=1 --port={free}")


@pytest.mark.skipif(not shutil.which("ib_write_bw"), reason="needs perftest")
def test_the_real_tool_takes_the_options_of_a_path():
    with pytest.raises(perftest.PerftestError, match=r"failed with status 1: .*(IB device|Infiniband/RoCE device)"):
        perftest.Server("bandwidth", "absent0", 1, 1, 4096, 100, path=perftest.Path(106, 3, 1)).__enter__()


def test_a_perftest_too_old_for_ipv6_says_what_to_upgrade(stand_in):
    def over_ipv6():
        return perftest.run_client("bandwidth", "absent0", 1, 1, "::1", 18515, 4096, 100)

    stand_in("print('--ipv6 Use IPv6 GID')")
    with pytest.raises(perftest.PerftestError, match=r"upgrade it to 23\.07"):
        over_ipv6()
    stand_in("print('--ipv6-addr'); print(9.5)")
    assert over_ipv6() == {"gbps": 9.5}


def test_a_missing_tool_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert not perftest.available()
    with pytest.raises(perftest.PerftestError, match="install the perftest package"):
        client()


def test_the_figure_is_found_among_warnings(stand_in):
    stand_in("print('Conflicting CPU frequency values'); print('1.93'); print('done')", "ib_send_lat")

    assert client("latency") == {"latency_us": 1.93}


@pytest.mark.parametrize("code", ["print('inf')", "print('-nan')", "print('0.000000')", "", "print(9.5); 1 / 0"])
def test_no_figure_is_made_of_a_failed_run(stand_in, code):
    stand_in(code)

    with pytest.raises(perftest.PerftestError, match=r"no usable figure|failed with status 1"):
        client()


def test_a_client_that_hangs_is_stopped(stand_in):
    stand_in("import time; time.sleep(300)")

    with pytest.raises(perftest.PerftestError, match=r"did not finish within 0\.2 s"):
        client(timeout=0.2)


def test_a_server_listens_once_entered_and_ends_with_the_block(stand_in):
    pid_file = stand_in(LISTENER)

    with perftest.Server("bandwidth", "absent0", 1, 1, 4096, 100) as server:
        socket.create_connection(("127.0.0.1", server.tcp_port)).close()
        assert not has_ended(pid_file)
    assert has_ended(pid_file)


def test_a_server_dies_with_a_caller_that_is_killed(stand_in):
    pid_file = stand_in(LISTENER)
    code = f"""
import os
from {perftest.__name__} import Server
with Server("bandwidth", "absent0", 1, 1, 4096, 100):
    os.kill(os.getpid(), 9)
"""

    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == -9
    wait_until(lambda: has_ended(pid_file), "the server to end")
