"""Large transfers at path MTU 4096, into the small socket buffer that most unprivileged labs have."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.emulator import EmulatedDevice
from tests.lab.emulator_bed import Bed
from tests.lab.support import wait_until
from tests.unit.emulator.traffic import Pair, moved, statuses, wait_for

MIB, GIB = 1 << 20, 1 << 30
ORDINARY = {"sent_pkts", "sent_bytes", "rcvd_pkts", "rcvd_bytes", "ack_deferred", "rdma_sends", "rdma_recvs"}


@pytest.fixture(scope="module")
def bed():
    with Bed(*["rxe-7.3"] * 3, mtu=9000) as bed:
        yield bed


@contextlib.contextmanager
def nothing_lost(bed):
    before = [node.counters() for node in bed]
    yield
    changes = [moved(old, node.counters()) for old, node in zip(before, bed, strict=True)]
    assert {name for change in changes for name in change if "/" not in name} <= ORDINARY
    sent, received = (sum(change.get(name, 0) for change in changes) for name in ("sent_bytes", "rcvd_bytes"))
    assert sent == received > 0


@pytest.mark.parametrize(("transport", "op", "ip"), [("rc", "send", 4), ("uc", "send", 6), ("uc", "write", 4)])
def test_nothing_is_lost_while_the_receiver_is_off_the_cpu(bed, transport, op, ip):
    source, target, _ = bed
    pair = Pair(source, target, transport, size=4 * MIB, ip=ip, mtu=4096)
    pair.expect()
    with nothing_lost(bed):
        before = source.counters()
        target.run(f"kill -STOP {target.pid}")
        try:
            pair.sender.post_send([pair.request(op)])
            wait_until(lambda: moved(before, source.counters()), "the first packets")
            assert pair.sender.poll(0.2) == []
        finally:
            target.run(f"kill -CONT {target.pid}")
        assert statuses(wait_for(pair.sender, 1)) == ["success"]
    assert pair.arrived()


def test_nothing_is_lost_when_two_nodes_answer_long_reads_at_once(bed):
    reader, *sources = bed
    pairs = [Pair(reader, source, size=16 * MIB, mtu=4096) for source in sources]
    with nothing_lost(bed):
        for pair in pairs:
            pair.sender.post_send([pair.request("read")])
        assert [statuses(wait_for(pair.sender, 1)) for pair in pairs] == [["success"]] * 2
    assert all(pair.arrived() for pair in pairs)


@pytest.mark.parametrize(("op", "size"), [("read", GIB), ("write", MIB)])
def test_memory_stays_flat_over_a_gibibyte(op, size):
    with Bed("rxe-7.3", "rxe-7.3", mtu=9000) as bed:
        before = [node.process_status("VmRSS") for node in bed]
        pair = Pair(*bed, size=size, mtu=4096, fill=False)
        origin, copy = (pair.remote, pair.local) if op == "read" else (pair.local, pair.remote)
        origin.buffer[size - 4 : size] = b"last"
        with nothing_lost(bed):
            pair.sender.post_send([pair.request(op)] * (GIB // size))
            done = []
            while len(done) < GIB // size and (more := pair.sender.poll(500)):
                done += more
        assert statuses(done) == ["success"] * (GIB // size)
        assert copy.buffer[size - 4 : size] == b"last"
        peaks = [node.process_status("VmHWM") for node in bed]
        assert max(peak - start for peak, start in zip(peaks, before, strict=True)) < 20 << 10


def test_clients_that_come_and_go_leave_nothing_behind(bed):
    node = bed.nodes["n1"]

    def held():
        node.counters()
        return node.run(f"ls /proc/{node.pid}/fd | wc -l; grep -c memfd /proc/{node.pid}/maps || true").stdout

    before = held()
    for _ in range(50):
        with contextlib.closing(EmulatedDevice(node.verbs_socket)) as client:
            client.register(MIB)
            client.create_queue_pair("rc", 1)
    wait_until(lambda: held() == before, "the daemon to let go")


def test_an_idle_daemon_does_not_wake(bed):
    source, target, _ = bed
    Pair(source, target).do("write")

    def sleeps_on():
        before = source.process_status("voluntary_ctxt_switches"), source.run(f"cat /proc/{source.pid}/stat").stdout
        source.run("sleep 0.5")
        return before == (
            source.process_status("voluntary_ctxt_switches"),
            source.run(f"cat /proc/{source.pid}/stat").stdout,
        )

    wait_until(sleeps_on, "half a second in which the daemon does nothing")


def test_the_benchmark_measures_every_workload():
    script = Path(__file__).parents[2] / "benchmarks" / "emulator_rate.py"
    command = [sys.executable, script, "--packets", "1024", "--rounds", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stderr == ""
    assert len(re.findall(r"(?m)^\w+ \d+ KiB +[\d,]+ +[\d,]+ +\d+%", done.stdout)) == 5
    assert done.stdout.endswith("met\n" if done.returncode == 0 else "missed\n")
