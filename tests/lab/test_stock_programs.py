"""Unmodified programs on emulated nodes. One lab serves them all: each node has two rails, and so two devices."""

import json
import re
import shlex
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from rdmacheck.lab.api import EMULATOR
from rdmacheck.lab.emulator.stock.line import OPEN_CM
from rdmacheck.lab.emulator.stock.service import Served
from tests.lab.rdma_core_suite import RECORDING, run_suite
from tests.lab.stock_programs import AT_REST, LISTENING, between_nodes, counters, offering, running
from tests.lab.support import rdmacheck, wait_until
from tests.lab.validation import NOTHING, run_plan

SOURCES = Path(__file__).with_name("stock")
PAGE = Path(__file__).parents[2] / "docs/stock-programs.md"
DAEMON = f"$(python3 {EMULATOR} status | grep -Po '(?<=\"pid\": )\\d+')"


@pytest.fixture(scope="module")
def stock_lab(make_module_lab):
    lab = make_module_lab(nodes=2, rails=2)
    for source in SOURCES.glob("*.c"):
        lab.run("node1", f"gcc -w -x c - -o /tmp/{source.stem} -libverbs -lrdmacm", input=source.read_text())
    return lab


@pytest.fixture
def lab(stock_lab):
    yield stock_lab
    if stock_lab.faults():
        stock_lab.heal()
    assert stock_lab.run("node1", "cat /run/rdmacheck*/emulator.log").stdout == ""


def findings(lab, case):
    return dict(line.split(": ") for line in lab.run("node1", f"with-rdma /tmp/verbs {case}").stdout.splitlines())


def descriptors(lab, node):
    return int(lab.run(node, f"ls /proc/{DAEMON}/fd | wc -l").stdout)


# Finding the devices


def test_the_tools_list_every_device_by_name_in_a_login_shell(lab):
    shown = lab.run("node1", "bash -lc 'ibv_devinfo -v; rdma link; rdma statistic show link rxe1/1'").stdout
    assert re.findall(r"hca_id:\s+(\w+)", shown) == ["rxe0", "rxe1"]
    assert re.findall(r"active_mtu:\s+(\d+)", shown) == ["4096", "4096"]
    assert f"::ffff:{lab.node('node1').ports[1].end.addresses[0]}, RoCE v2" in shown
    assert re.findall(r"link (\S+) state ACTIVE physical_state LINK_UP netdev (\w+)", shown) == [
        ("rxe0/1", "data0"),
        ("rxe1/1", "data1"),
    ]
    assert re.findall(r"link (\S+) sent_pkts \d+", shown) == ["rxe1/1"]


def test_every_example_in_debians_packages_has_a_stand_in(lab):
    listed = subprocess.getoutput("dpkg -L ibverbs-utils rdmacm-utils perftest")
    # perftest's two scripts start its programs by name.
    programs = set(re.findall(r"^/usr/bin/(?!run_perftest)(.+)", listed, re.MULTILINE))
    assert programs <= set(lab.run("node1", "ls $(dirname $(command -v with-rdma))").stdout.split())


def test_they_work_in_ansibles_logins(lab):
    command = [sys.executable, "-m", "ansible.cli.adhoc", "node2", "-i", lab.inventory, "-a", "ibv_devices"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120)
    assert re.findall(r"rxe\d", done.stdout) == ["rxe0", "rxe1"], done.stdout + done.stderr


# The wrapper


def test_only_a_wrapped_program_is_under_the_filter(lab):
    filters = "grep Seccomp_filters /proc/self/status"
    shown = lab.run("node1", f"{filters}; with-rdma {filters}; with-rdma with-rdma {filters}; /tmp/verbs data; true")
    outside, *inside = map(int, re.findall(r"\d+", shown.stdout))
    assert inside == [outside + 1] * 2
    assert shown.stdout.endswith("no device\n")


def test_the_wrapper_leaves_the_command_its_id_input_environment_signals_and_status(lab):
    look = shlex.quote("echo $$; env; grep ^Sig[IB] /proc/self/status; ls /proc/$$/fd; cat; exit 7")
    script = (
        f"sh -c {look} <<<in; echo $?; echo ---; sh -c 'echo $$; exec \"$@\"' - with-rdma sh -c {look} <<<in; echo $?"
    )
    plain, wrapped = (part.splitlines() for part in lab.run("node1", script).stdout.split("---\n"))
    assert wrapped[0] == wrapped[1]
    assert sorted(wrapped[2:]) == sorted(plain[1:])
    assert plain[-2:] == ["in", "7"]


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("with-rdma", 2, "usage: with-rdma COMMAND"),
        ("with-rdma nonesuch", 127, "with-rdma: nonesuch: No such file or directory"),
        ("ulimit -n 500; ibv_devinfo", 126, "cannot use the emulator here: that needs a limit of 1024 open files"),
        ("setarch i686 ibv_devinfo", 126, "cannot use the emulator here: that needs x86-64, and this machine is i686"),
    ],
)
def test_the_wrapper_says_why_it_cannot_run_a_command(lab, command, status, complaint):
    done = lab.run("node1", command, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr


@pytest.mark.parametrize(("arguments", "status"), [("", 2), ("--", 2), ("--help", 0), ("-- sh -c 'exit 7'", 7)])
def test_the_wrapper_takes_the_same_arguments_before_a_node_is_provisioned(lab, arguments, status):
    bare = "sed s/emulator.pyz/absent/ $(command -v with-rdma) | sh -s --"
    assert lab.run("node1", f"{bare} {arguments}", check=False).returncode == status


# Traffic


@pytest.mark.parametrize(
    "command",
    [
        "ibv_rc_pingpong -d rxe1 -g 2 -N",
        "ibv_uc_pingpong -d rxe0 -g 1",
        "ibv_ud_pingpong -d rxe0 -g 1",
        "ibv_srq_pingpong -d rxe0 -g 1 -q 4",
    ],
)
def test_the_pingpong_examples_deliver_their_data(lab, command):
    for printed in between_nodes(lab, f"{command} -c -e -n 8"):
        assert "8 iters in" in printed
        assert "invalid data" not in printed


@pytest.mark.parametrize("tool", ["ib_read_bw", "ib_atomic_bw"])
def test_perftest_fetches(lab, tool):
    assert float(between_nodes(lab, f"{tool} -d rxe0 -F -n 20 --output=message_rate")[1].split()[-1]) > 0


def test_account_balances_ib_write_bw_to_the_byte(lab, tmp_path):
    # With perftest's own ACK timeout of 67 ms, a busy machine would make it resend.
    tool = "ib_write_bw -d rxe0 -x 1 -F -s 65536 -n 20 -m 4096 -u 22"
    ssh = shlex.join(lab.ssh_command("node1")[:-1])
    job = f"{ssh} node1 {tool} & {ssh} node1 '{LISTENING}' && {ssh} node2 {tool} node1 && wait $!"
    target = ["-w", "node[1-2]", "--ssh-config", lab.ssh_config, "--include", "rxe0"]
    done = rdmacheck("account", *target, "-o", tmp_path / "job.json", "--", "sh", "-c", job)
    report = json.loads((tmp_path / "job.json").read_text())
    workload = ["--op", "write", "--size", "65536", "--count", "20", "--mtu", "4096"]
    predicted = json.loads(rdmacheck("predict", *workload, "--format", "json").stdout)
    out, back = predicted["requester"]["bytes"], predicted["responder"]["bytes"]
    moved = {name: (host["tx_bytes"], host["rx_bytes"]) for name, host in report["job"]["hosts"].items()}
    assert (report["verdict"], moved) == ("pass", {"node2": (out, back), "node1": (back, out)}), done.stderr


def test_a_plans_floors_are_measured_with_perftest(lab):
    floors = {"bandwidth_gbps": 1000, "latency_us": 10**7, "iterations": 5}
    results = run_plan(lab, {**NOTHING, "floors": floors, "topology": "sample", "sample": 1}).results
    verdicts = {(result.check, result.verdict) for result in results if result.check in ("bandwidth", "latency")}
    assert verdicts == {("bandwidth", "fail"), ("latency", "pass")}, [result.message for result in results]


def test_their_packets_meet_the_labs_faults(lab):
    before = counters(lab, "node2")
    lab.fault("loss", "node1")
    between_nodes(lab, "ib_write_bw -d rxe0 -F -s 65536 -n 20")
    assert counters(lab, "node2")["completer_retry_err"] > before["completer_retry_err"]


def test_a_launcher_on_one_node_starts_a_job_on_both(lab):
    pingpong = "timeout 60 ibv_rc_pingpong -d rxe0 -g 1 -c -e -n 8"
    launcher = f"ssh node2 {pingpong} & ssh node2 '{LISTENING}' && {pingpong} node2 && wait $!"
    assert lab.run("node1", launcher).stdout.count("8 iters in") == 2


# rdma_cm


def address(lab, node, rail=0, version=4):
    return lab.node(node).ports[rail].end.addresses[version == 6]


@pytest.mark.parametrize(("rail", "version", "listen_on"), [(1, 4, "0.0.0.0"), (0, 6, "::")])
def test_rping_connects_on_the_rail_of_its_address_and_verifies_its_data(lab, rail, version, listen_on):
    before = counters(lab, "node2", f"rxe{rail}")["rdma_recvs"]
    server, client = f"rping -s -V -C 5 -a {listen_on}", f"rping -c -Vv -C 5 -a {address(lab, 'node1', rail, version)}"
    assert between_nodes(lab, server, client, offering(7174))[1].count("ping data: rdma-ping-") == 5
    assert counters(lab, "node2", f"rxe{rail}")["rdma_recvs"] >= before + 10


@pytest.mark.parametrize(
    ("server", "client", "port", "success"),
    [
        ("ib_write_bw -d rxe0 -F -R -n 5", "ib_write_bw -d rxe0 -F -R -n 5 {}", 18515, "BW average"),
        ("rdma_server", "rdma_client -s {}", 7471, "rdma_client: end 0"),
        ("ucmatose -c 3 -C 2 -m", "ucmatose -c 3 -C 2 -m -s {}", 7471, "return status 0"),
        ("udaddy -C 2", "udaddy -C 2 -s {}", 7174, "return status 0"),
    ],
    ids=["perftest", "without an event channel", "moving to another channel", "UD"],
)
def test_other_programs_connect_through_rdma_cm(lab, server, client, port, success):
    assert success in between_nodes(lab, server, client.format(address(lab, "node1")), offering(port))[1]


def test_a_group_is_joined_through_rdma_cm(lab):
    member, sender = (f"mckey -m 239.1.2.3 -C 3 -b {address(lab, node)}" for node in ("node1", "node2"))
    heard, _ = between_nodes(lab, member, f"{sender} -s", "until ip maddr | grep -q 239.1.2.3; do sleep 0.05; done")
    assert "return status 0" in heard


def test_a_port_that_nobody_listens_on_rejects_and_one_that_is_taken_cannot_be_bound(lab):
    refused = lab.run("node2", f"rping -c -a {address(lab, 'node1')}", check=False)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in refused.stderr
    with running(lab, "node1", "rping -s -p 7175"):
        lab.run("node1", offering(7175))
        second = lab.run("node1", f"rping -s -p 7175 -a {address(lab, 'node1')}", check=False)
    assert "Address already in use" in second.stderr


def test_a_lost_request_is_repeated_and_a_killed_client_is_disconnected(lab):
    before = counters(lab, "node2")["sent_pkts"]
    lab.fault("blocked-port", "node1")
    with running(lab, "node1", "rping -s -p 7176") as server:
        lab.run("node1", offering(7176))
        endless = f"stdbuf -oL rping -c -v -p 7176 -a {address(lab, 'node1')}"
        with running(lab, "node2", f"sh -c 'echo $$; exec {endless}'") as client:
            victim = client.stdout.readline()
            wait_until(lambda: counters(lab, "node2")["sent_pkts"] > before, "the first request")
            lab.heal()
            assert client.stdout.readline().startswith("ping data")
            # With a read under way, the server could end on that read's error before it hears of the client's end.
            lab.run("node2", f"kill -STOP {victim}")
            lab.run_in_fabric(["sh", "-c", AT_REST])
        assert "DISCONNECT EVENT" in server.communicate(timeout=100)[0]


def test_a_listener_on_every_address_hears_a_device_that_has_come_back(lab):
    client = f"timeout 60 rping -c -C 1 -p 7178 -a {address(lab, 'node1')}"
    with running(lab, "node1", "rping -s -C 1 -p 7178"):
        lab.run("node1", offering(7178))
        lab.fault("device-missing", "node1")
        lab.heal()
        wait_until(lambda: lab.run("node2", client, check=False).returncode == 0, "a connection")


def test_a_signal_ends_a_wait_for_an_event(lab):
    script = """if True:
        import ctypes, errno, signal
        cm = ctypes.CDLL("librdmacm.so.1", use_errno=True)
        cm.rdma_create_event_channel.restype = ctypes.c_void_p
        channel, event = ctypes.c_void_p(cm.rdma_create_event_channel()), ctypes.c_void_p()
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        print(cm.rdma_get_cm_event(channel, ctypes.byref(event)), errno.errorcode[ctypes.get_errno()])
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert lab.run("node1", "timeout 60 with-rdma python3 -", input=script).stdout == "-1 EINTR\n"


def test_a_program_whose_second_thread_waits_for_an_event_can_be_stopped_and_continued(lab):
    with running(lab, "node1", "sh -c 'echo $$; exec rping -s -C 1 -p 7177'") as server:
        pid = int(server.stdout.readline())
        lab.run("node1", f"{offering(7177)}; kill -STOP {pid}")
        states = f"grep -h ^State /proc/{pid}/task/*/status"
        wait_until(lambda: lab.run("node1", states).stdout.count("stopped") == 2, "both threads to stop")
        lab.run("node1", f"kill -CONT {pid}")
        lab.run("node2", f"timeout 60 rping -c -C 1 -p 7177 -a {address(lab, 'node1')}")


# rdma-core's own tests


def test_none_of_rdma_cores_tests_fails_and_the_manual_counts_them(lab):
    # The tests of rdma_cm look for the interface where a PCI card has it. On rxe they skip.
    lab.run("node2", "mkdir -p /sys/class/infiniband/rxe0/device/net/data0")
    try:
        emulated = run_suite(lab, "node2", "with-rdma")
    finally:
        lab.run("node2", "rm -r /sys/class/infiniband/rxe0/device")
    real = json.loads(RECORDING.read_text())["outcomes"]
    assert emulated.keys() == real.keys()
    assert {name: outcome for name, outcome in emulated.items() if outcome.startswith("fail")} == {}
    counts = Counter((real[name][:4], emulated[name][:4]) for name in real)
    rows = re.findall(r"^\| (pass|skip) \| (pass|skip) \| (\d+) \|", PAGE.read_text(), re.MULTILINE)
    assert counts == sum((Counter({(on_rxe, here): int(number)}) for on_rxe, here, number in rows), Counter())


# A user's own program


def test_lists_inline_data_offsets_and_events(lab):
    assert findings(lab, "data") == {
        "scattered": "id 77, 3500 bytes, immediate 1234, right",
        "inline": "hello",
        "read at an offset": "hello",
        "events when solicited is 0": "0",
        "events when solicited is 1": "1",
        "destroying a queue with an unread event": "0, 0 left",
    }


def test_mistakes_get_errors(lab):
    assert findings(lab, "mistakes") == {
        "unmapped memory": "EFAULT",
        "read-only memory": "EFAULT",
        "beside a file with an odd name": "made",
        "wrong local key": "Work Request Flushed Error",
        "past the local end": "Work Request Flushed Error",
        "past the remote end": "remote access error",
        "no right to write": "remote access error",
        "writing to memory that has gone": "remote operation error",
        "reading memory that has gone": "remote access error",
        "sending memory that has gone": "Work Request Flushed Error",
        "reading into memory that has gone": "local protection error",
        "deregistered": "remote access error",
        "a domain in use": "EBUSY",
        "a step back": "EINVAL",
        "a raw queue pair": "EOPNOTSUPP",
        "paging on demand": "EOPNOTSUPP",
        "after all that": "success",
    }


def test_programs_that_crash_or_are_killed_leave_nothing_behind(lab):
    def is_tidy(node):
        return descriptors(lab, node) <= before[node] and "emulator.pyz exec" not in lab.run(node, "ps axww").stdout

    before = {node: descriptors(lab, node) for node in lab.nodes}
    crashed = lab.run("node1", "ulimit -c 0; with-rdma /tmp/verbs crash; echo $?")
    assert crashed.stdout == "shrinking the device: refused\na command at a bad address: EFAULT\n134\n"

    endless, received = "ib_write_bw -d rxe0 -F -D 90", counters(lab, "node1")["rcvd_pkts"]
    with running(lab, "node1", f"sh -c 'echo $$; exec {endless}'") as server:
        victim = server.stdout.readline()
        lab.run("node1", LISTENING)
        # The client may never notice: perftest asks for 7 retries, which to rxe means without end.
        with running(lab, "node2", f"{endless} node1"):
            wait_until(lambda: counters(lab, "node1")["rcvd_pkts"] > received + 100, "traffic")
            lab.run("node1", f"kill -KILL {victim}")
            wait_until(lambda: is_tidy("node1"), "the server's broker to end, and its daemon to free what it had")
    wait_until(lambda: is_tidy("node2"), "the same of the client")
    assert findings(lab, "data")["inline"] == "hello"


def test_a_fault_in_serving_one_line_ends_only_that_line(capsys):
    handlers = {}
    daemon = SimpleNamespace(watch=handlers.__setitem__, unwatch=handlers.pop, switchboard=None)
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        Served(daemon, theirs)
        ours.send(bytes([OPEN_CM]))
        handlers[theirs.fileno()]()
        assert (ours.recv(1), handlers) == (b"", {})
    assert "AttributeError" in capsys.readouterr().err


def test_a_broker_outlives_the_file_that_it_was_started_from(lab):
    script = f"ibv_devices; : >/tmp/old.pyz; rping -c -a {address(lab, 'node2')}; ibv_devices"
    shown = lab.run("node1", f"cp {EMULATOR} /tmp/old.pyz; python3 -IS /tmp/old.pyz exec sh -c '{script}'").stdout
    assert shown.count("rxe0") == 2


def test_a_program_hears_of_its_port_and_outlives_its_device(lab):
    with running(lab, "node1", "with-rdma /tmp/verbs events") as program:
        assert program.stdout.readline() == "ready\n"
        lab.fault("link-down", "node1")
        assert program.stdout.readline() == "port error\n"
        lab.heal()
        assert program.stdout.readline() == "port active\n"
        lab.fault("device-missing", "node1")
        assert program.stdout.read() == "then a command: EIO\n"
    assert re.findall(r"rxe\d", lab.run("node1", "ibv_devices; ls /dev/infiniband").stdout) == ["rxe1", "rxe1"]
    lab.heal()
    assert re.findall(r"rxe\d", lab.run("node1", "rdma link").stdout) == ["rxe0", "rxe1"]
