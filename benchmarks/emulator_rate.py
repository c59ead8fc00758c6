"""The emulator's RC packet rate beside a bare Python UDP loop with a CRC and an ACK window.

Both move 1 KiB payloads between two processes, over a veth pair between network namespaces that this script makes.
They take turns, so that a change in the machine's load falls on both. The exit status is 1 if the median ratio of a
workload is below the target.

    python benchmarks/emulator_rate.py [--packets N] [--rounds N]
"""

from __future__ import annotations

import argparse
import os
import socket
import statistics
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface as verbs
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.emulator import EmulatedDevice
from rdmacheck.lab.zipapp import build_emulator

TARGET = 0.45
PAYLOAD = 1024
ADDRESSES = {"sender": "192.0.2.1", "receiver": "192.0.2.2"}
BARE_PORT, BARE_WINDOW, BARE_ACK_EVERY = 5000, 32, 16
PATIENCE = 60
QUEUE_DEPTH = 128
#: Operation and message size. The last is the worst case: an ACK and two completions for every packet.
WORKLOADS = (("write", 1 << 20), ("read", 1 << 20), ("send", 64 << 10), ("send", 4 << 10), ("send", 1 << 10))
NUMBER = struct.Struct("<I")


def bare_receiver(packets: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind((ADDRESSES["receiver"], BARE_PORT))
        print("ready", flush=True)
        for number in range(1, packets + 1):
            data, sender = sock.recvfrom(2048)
            if NUMBER.pack(zlib.crc32(data[:-4])) != data[-4:] or NUMBER.unpack_from(data)[0] != number:
                raise SystemExit("the bare loop lost or damaged a packet")
            if number % BARE_ACK_EVERY == 0 or number == packets:
                sock.sendto(data[:4], sender)


def bare_sender(packets: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.connect((ADDRESSES["receiver"], BARE_PORT))
        payload, sent, acknowledged = os.urandom(PAYLOAD), 0, 0
        start = time.perf_counter()
        while acknowledged < packets:
            while sent < packets and sent - acknowledged < BARE_WINDOW:
                sent += 1
                data = NUMBER.pack(sent) + payload
                sock.send(data + NUMBER.pack(zlib.crc32(data)))
            (acknowledged,) = NUMBER.unpack(sock.recv(4))
        print(packets / (time.perf_counter() - start))


def python_in(node: str, *arguments: object) -> list[str]:
    return ["nsenter", f"--net=/run/netns/{node}", sys.executable, *map(str, arguments)]


def bare_rate(packets: int) -> float:
    receiver, sender = (
        python_in(node, __file__, "--packets", packets, "--part", node) for node in ("receiver", "sender")
    )
    with subprocess.Popen(receiver, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            return float(subprocess.check_output(sender, timeout=PATIENCE + packets / 1000))
        finally:
            process.kill()


def start_nodes() -> None:
    script = "mount -t tmpfs run /run; ip netns add sender; ip netns add receiver\n"
    script += "ip link add data0 netns sender type veth peer name data0 netns receiver\n"
    for node, address in ADDRESSES.items():
        script += (
            f"ip -n {node} address add {address}/24 dev data0; ip -n {node} link set data0 up; mkdir /run/{node}\n"
        )
    subprocess.run(["sh", "-ec", script], check=True)
    Path("/run/emulator.pyz").write_bytes(build_emulator())
    for node in ADDRESSES:
        options = ("--netdev", "data0", "--sysfs", f"/run/{node}", "--run-dir", f"/run/{node}")
        subprocess.run(python_in(node, "/run/emulator.pyz", "start", *options), check=True)


def connect(here: verbs.QueuePair, there: verbs.QueuePair, node: str) -> None:
    address = verbs.Address(f"::ffff:{ADDRESSES[node]}", source_gid_index=1)
    here.connect(verbs.Connection(address, there.number, PAYLOAD, timeout=20))


def emulator_rate(packets: int, op: str, size: int) -> float:
    devices = [EmulatedDevice(f"/run/{node}/verbs.sock") for node in ADDRESSES]
    messages = max(1, packets * PAYLOAD // size)
    local, remote = (device.register(size) for device in devices)
    sender, receiver = (device.create_queue_pair("rc", messages + QUEUE_DEPTH) for device in devices)
    connect(sender, receiver, "receiver")
    connect(receiver, sender, "sender")
    (remote if op == "read" else local).buffer[:] = os.urandom(size)
    receiver.post_receive([verbs.ReceiveRequest(0, remote, 0, size)] * messages)
    request = verbs.SendRequest(0, op, local, 0, size, remote.address, remote.rkey)
    posted = done = 0
    start = time.perf_counter()
    while done < messages:
        more = min(messages - posted, QUEUE_DEPTH - posted + done)
        sender.post_send([request] * more)
        completions = sender.poll(PATIENCE)
        if {completion.status for completion in completions} != {"success"}:
            raise SystemExit(f"the emulator failed: {completions[:1] or 'no completion'}")
        posted, done = posted + more, done + len(completions)
    seconds = time.perf_counter() - start
    if local.buffer[:] != remote.buffer[:]:
        raise SystemExit("the emulator damaged the data")
    for device in devices:
        device.close()
    return messages * size / PAYLOAD / seconds


def measure(packets: int, rounds: int) -> bool:
    start_nodes()
    rates: dict[tuple[str, int], list[tuple[float, float]]] = {workload: [] for workload in WORKLOADS}
    for _ in range(rounds):
        for workload in WORKLOADS:
            rates[workload].append((bare_rate(packets), emulator_rate(packets, *workload)))
    print(f"{PAYLOAD}-byte packets a second, medians of {rounds} rounds of {packets:,}; load {os.getloadavg()[0]:.1f}")
    print(f"{'RC workload':16}{'bare loop':>12}{'emulator':>12}{'ratio':>8}  range")
    medians = []
    for (op, size), pairs in rates.items():
        bare, emulated = (statistics.median(column) for column in zip(*pairs, strict=True))
        ratios = [ours / theirs for theirs, ours in pairs]
        medians.append(statistics.median(ratios))
        figures = f"{bare:12,.0f}{emulated:12,.0f}{medians[-1]:8.0%}  {min(ratios):.0%} to {max(ratios):.0%}"
        print(f"{f'{op} {size >> 10} KiB':16}{figures}")
    print(f"target {TARGET:.0%}: {'met' if min(medians) >= TARGET else 'missed'}")
    return min(medians) >= TARGET


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packets", type=positive, default=100_000, help="in each measurement (default: %(default)s)")
    parser.add_argument("--rounds", type=positive, default=5, help="default: %(default)s")
    parser.add_argument("--part", choices=("measure", "sender", "receiver"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part is None:
        # Every process and namespace ends with the first process of the new PID namespace.
        unshare = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.execvp(unshare[0], [*unshare, sys.executable, __file__, *sys.argv[1:], "--part", "measure"])
    if arguments.part == "measure":
        return 0 if measure(arguments.packets, arguments.rounds) else 1
    (bare_sender if arguments.part == "sender" else bare_receiver)(arguments.packets)
    return 0


if __name__ == "__main__":
    sys.exit(main())
