"""The daemon's commands, its sysfs tree, and its clients."""

import contextlib
import errno
import hashlib
import json
import os
import random
import socket
import struct
import sys

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import emulator as verbs_emulator
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.emulator import EmulatedDevice
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import ReceiveRequest, VerbsError
from rdmacheck.lab.emulator import control, protocol
from rdmacheck.lab.emulator.errors import EmulatorError
from rdmacheck.lab.emulator.runtime import RunDirectory
from tests.lab.emulator_bed import Bed
from tests.lab.support import wait_until
from tests.unit.emulator.traffic import GSI_QKEY, Pair, moved, statuses

NOBODY = 65534


@pytest.fixture(scope="module")
def bed():
    with Bed("rxe-7.3", "rxe-7.3") as bed:
        yield bed


@pytest.fixture
def node():
    """A node of its own, with no daemon yet."""
    with Bed(None) as bed:
        yield bed.nodes["n1"]


def complaint(node, *arguments, status=1):
    done = node.emulator(*arguments, check=False)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    return done.stderr


def refusal(call, *arguments):
    with pytest.raises(VerbsError) as caught:
        call(*arguments)
    return caught.value.errno


def text(path):
    return path.read_text().rstrip("\n")


def test_start_status_and_stop(node):
    assert node.status() == {"running": False}
    node.emulator("stop")
    node.start("rxe-6.12", "--device", "soft7")
    status = node.status()
    assert status["sha256"] == hashlib.sha256(node.bed.zipapp.read_bytes()).hexdigest()
    assert (status["settings"]["profile"], node.device.name) == ("rxe-6.12", "soft7")
    assert "already running" in complaint(node, "start")
    assert node.verbs.query_port().active
    node.emulator("stop")
    assert list(node.sysfs.iterdir()) == []
    assert refusal(node.verbs.query_port) == errno.ENODEV
    assert "no emulator is running" in complaint(node, "heal")


def test_a_start_that_cannot_work_says_why_and_leaves_nothing(node):
    assert "no network interface 'eth9'; this node has lo, eth0" in complaint(node, "start", "--netdev", "eth9")
    assert "not a writable folder" in complaint(node, "start", "--sysfs", node.sysfs / "missing")
    assert "belong to the erdma profile" in complaint(node, "start", "--tx-pps", 5)
    assert "is not a name" in complaint(node, "start", "--device", "../escape", status=2)
    without_privilege = node.run(f"setpriv --bounding-set -net_raw {node.command('start')}", check=False)
    assert "CAP_NET_RAW" in without_privilege.stderr
    with node.socket(socket.AF_INET, socket.SOCK_DGRAM) as holder:
        holder.bind(("", 4791))
        assert "UDP port 4791 is held by the kernel's rdma_rxe module" in complaint(node, "start")
    (node.sysfs / "rxe0").mkdir()
    assert "is not an emulated device" in complaint(node, "start")
    assert [path.name for path in node.sysfs.rglob("*")] == ["rxe0"]
    assert node.status() == {"running": False}


def test_run_tells_systemd_that_it_is_ready_and_ends_on_sigterm(node):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.bed.directory / "notify"))
        systemd.settimeout(60)
        node.run(f"NOTIFY_SOCKET={systemd.getsockname()} {node.command('run')} >/dev/null 2>&1 &")
        assert systemd.recv(64) == b"READY=1"
    assert (node.sysfs / "rxe0").is_dir()
    node.run(f"kill {node.status()['pid']}")
    wait_until(lambda: not any(node.sysfs.iterdir()), "the device to go")


@pytest.mark.parametrize("successor", ["start", "stop"])
def test_a_killed_daemon_fails_its_clients_and_is_tidied_up_after(node, successor):
    node.start()
    queue_pair = node.verbs.create_queue_pair("ud", 1)
    node.run(f"kill -KILL {node.pid}")
    assert refusal(queue_pair.poll, 60) == errno.ENODEV
    assert refusal(node.verbs.register, 1) == errno.ENODEV
    wait_until(lambda: "zombie" in node.run(f"cat /proc/{node.pid}/status").stdout, "the daemon's end")
    assert refusal(EmulatedDevice, node.verbs_socket) == errno.ENODEV
    node.emulator(successor, *(["--device", "rxe1"] if successor == "start" else []))
    assert [path.name for path in node.sysfs.iterdir()] == (["rxe1"] if successor == "start" else [])


def test_a_frozen_daemon_is_a_timeout_and_not_a_hang(node, monkeypatch):
    node.start()
    node.run(f"kill -STOP {node.pid}")
    monkeypatch.setattr(verbs_emulator, "_ANSWER_SECONDS", 0.1)
    assert refusal(node.verbs.query_port) == errno.ETIMEDOUT


def test_the_tree_reads_as_the_kernels_does(bed):
    node = bed.nodes["n1"]
    expected = {
        "node_guid": "5054:00ff:fe00:0011",
        "node_type": "1: CA",
        "parent": "eth0",
        "emulator/profile": "rxe-7.3",
        "emulator/socket": node.verbs_socket,
        "ports/1/state": "4: ACTIVE",
        "ports/1/phys_state": "5: LinkUp",
        "ports/1/rate": "2.5 Gb/sec (1X SDR)",
        "ports/1/gids/0": "fe80:0000:0000:0000:5054:00ff:fe00:0011",
        "ports/1/gids/1": "0000:0000:0000:0000:0000:ffff:c000:020b",
        "ports/1/gids/2": "fd00:0000:0000:0000:0000:0000:0000:0011",
        "ports/1/gids/3": "0000:0000:0000:0000:0000:0000:0000:0000",
        "ports/1/gid_attrs/types/2": "RoCE v2",
        "ports/1/gid_attrs/ndevs/2": "eth0",
        "ports/1/hw_counters/lifespan": "12",
    }
    assert {name: text(node.device / name) for name in expected} == expected
    assert [len(list((node.port / name).iterdir())) for name in ("counters", "hw_counters")] == [21, 18]
    with pytest.raises(OSError, match="Invalid argument"):
        text(node.port / "gid_attrs/types/3")


def test_the_device_follows_its_netdev(node):
    node.start()

    def after(command):
        node.run(command)
        return node.verbs.query_port()

    assert after("ip link set eth0 mtu 9000").active_mtu == 4096
    after("ip address add 198.51.100.1/24 dev eth0; ip address del 192.0.2.11/24 dev eth0")
    assert text(node.port / "gids/2").startswith("fd00:")
    assert sorted(text(node.port / f"gids/{index}")[-9:] for index in (1, 3)) == ["0000:0000", "c633:6401"]
    assert not after("ip link set eth0 down").active
    assert (text(node.port / "state"), text(node.port / "phys_state")) == ("1: DOWN", "3: Disabled")
    after("ip link set eth0 up")
    node.bed.wait_for_links()
    wait_until(lambda: text(node.port / "state") == "4: ACTIVE", "the port to come up")
    node.bed.run("ip link set tap1 down")
    wait_until(lambda: text(node.port / "phys_state") == "2: Polling", "the carrier to go")
    assert node.counters()["link_downed"] == node.counters()["counters/link_downed"] == 2
    node.run("ip link del eth0")
    wait_until(lambda: "eth0 was removed" in text(node.run_dir / "emulator.log"), "the daemon's last words")
    assert list(node.sysfs.iterdir()) == []


def test_counter_files_follow_traffic_unasked_and_live_as_long_as_lifespan_says(node):
    node.start()
    pair, sent, lifespan = (
        Pair(node, node, size=1),
        node.port / "hw_counters/sent_pkts",
        node.port / "hw_counters/lifespan",
    )
    pair.do("write")
    wait_until(lambda: text(sent) == "2", "the counters to follow")
    for written, kept in (("9999", "10000"), ("10001", "10000"), ("soon", "10000")):
        lifespan.write_text(written)
        node.verbs.query_port()
        wait_until(lambda kept=kept: text(lifespan) == kept, "lifespan to be taken up")
    pair.do("write")
    wait_until(lambda: text(node.port / "counters/port_xmit_packets") == "4", "the files that have no cache")
    assert text(sent) == "2"
    assert node.counters()["sent_pkts"] == 4


def test_the_queue_pairs_of_a_client_that_dies_are_gone(bed):
    source, target = bed
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(target.verbs_socket)

        def call(**arguments):
            client.send(protocol.frame(protocol.CALL, json.dumps(arguments).encode()))
            return json.loads(client.recv(999)[protocol.FRAME.size :])["result"]

        qpn = call(method="create", transport="ud", depth=1, qkey=7)
        call(method="activate", qpn=qpn)
        pair = Pair(source, target, "ud", size=1)

        def is_counted():
            before = target.counters()
            pair.do("send", destination=pair.destination._replace(qpn=qpn, qkey=7))
            return "rcvd_pkts" in moved(before, target.counters())

        assert is_counted()
    wait_until(lambda: not is_counted(), "the queue pair to go")


def test_calls_that_the_kernel_would_refuse_are_refused(bed):
    source, target = bed
    assert refusal(EmulatedDevice, source.verbs_socket, 2) == errno.EINVAL
    assert refusal(source.verbs.create_queue_pair, "xrc", 1) == errno.EINVAL
    assert refusal(source.verbs.register, 1 << 70) == errno.ENOMEM
    pair, fresh = Pair(source, target, "ud", size=1), source.verbs.create_queue_pair("ud", 2)
    assert refusal(fresh.post_send, [pair.request("send")]) == errno.EINVAL
    fresh.activate()
    assert refusal(fresh.activate) == errno.EINVAL
    assert refusal(fresh.attach, "not a GID") == errno.EINVAL
    assert refusal(fresh.post_send, [pair.request("send")] * 3) == errno.ENOMEM
    assert refusal(fresh.post_send, [pair.request("teleport")]) == errno.EINVAL
    assert refusal(fresh.post_receive, [ReceiveRequest(0, pair.local, 0, 1)] * 3) == errno.ENOMEM
    assert statuses(pair.do("send")) == ["success"]


def test_one_client_cannot_use_the_memory_of_another(bed):
    source, target = bed
    with contextlib.closing(EmulatedDevice(target.verbs_socket)) as other:
        private = other.register(4096)
        done = Pair(source, target).do("write", remote_address=private.address, rkey=private.rkey)
        assert statuses(done) == ["rem_access_err"]


def test_nonsense_on_the_unix_sockets_harms_only_its_sender(bed):
    source, target = bed
    dice = random.Random(1)
    calls = [b"[]", b"null", b"[" * 9999, b'{"method": 3}', b'{"method": "register"}', b'{"method": "create"}']
    calls += [b'{"method": "create", "transport": [], "depth": 1, "qkey": 0}', b'{"method": "inject", "fault": {}}']
    frames = [protocol.frame(protocol.CALL, call) for call in calls]
    frames += [protocol.frame(dice.randrange(6), dice.randbytes(dice.randrange(200))) for _ in range(200)]
    for frame in [*frames, b"\xff" * 9]:
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(60)
            client.connect(source.verbs_socket)
            client.send(frame)
            answer = client.recv(9999)
            assert not answer or b"errno" in answer
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.settimeout(60)
        client.connect(source.netlink_socket)
        for _ in range(200):
            body = dice.randbytes(dice.randrange(40))
            client.send(struct.pack("IHHII", 16 + len(body), 5120 + dice.choice([1, 5, 16, 17, 24]), 1, 0, 0) + body)
            assert struct.unpack_from("4xH10xi", client.recv(9999)) == (2, -errno.EINVAL)
    assert statuses(Pair(source, target).do("write")) == ["success"]


def test_a_controlled_qkey_needs_cap_net_raw(bed):
    node = bed.nodes["n1"]
    script = f"import sys; from {verbs_emulator.__name__} import *; EmulatedDevice(sys.argv[1])"
    command = f"{sys.executable} -c '{script}.create_queue_pair(\"ud\", 1, {GSI_QKEY})' {node.verbs_socket}"
    node.run(command)
    assert "needs CAP_NET_RAW" in node.run(f"setpriv --bounding-set -net_raw {command}", check=False).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_may_use_the_device_but_not_control_it(bed):
    node = bed.nodes["n1"]
    run = RunDirectory(str(node.run_dir))
    os.seteuid(NOBODY)
    try:
        with contextlib.closing(EmulatedDevice(node.verbs_socket)) as device:
            device.create_queue_pair("ud", 1, 5)
            assert refusal(device.create_queue_pair, "ud", 1, GSI_QKEY) == errno.EPERM
        assert control.status(run)["running"]
        for method in ("stop", "inject", "heal", "configure"):
            with pytest.raises(EmulatorError, match="only root or the user who started"):
                control.call(run, method)
    finally:
        os.seteuid(0)
