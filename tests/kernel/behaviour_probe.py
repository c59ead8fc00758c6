"""Runs on a node, and says what its device does in the words of docs/behaviour.md. `node` is module_utils."""

import contextlib
import errno
import socket
import struct
import time

from node.counters import optional_counters, sysfs
from node.netlink.rdma import RdmaNetlink
from node.pma.client import PmaClient
from node.verbs.devices import open_device
from node.verbs.interface import MULTICAST_QPN, Address, Destination, ReceiveRequest, SendRequest

DEVICE = sysfs.list_devices("/sys")[0]
PORT = sysfs.read_device(DEVICE, "/sys")["ports"]["1"]
GID_INDEX = sysfs.choose_gid(PORT, 4)["index"]
GROUP = "239.192.0.9"
QKEY = 7
PATIENCE_S = 60


def yes(condition):
    return "yes" if condition else "no"


def counters():
    with RdmaNetlink.for_device(DEVICE, PATIENCE_S) as netlink:
        return netlink.statistics(DEVICE)


def pma_get(peer, route):
    with PmaClient(DEVICE, route=route, timeout=2, retries=0 if route == "umad" else 2) as client:
        answer = client.get("port_counters_extended", Address(f"::ffff:{peer}", GID_INDEX))
    if answer["status"] == "ok":
        return "data, zeroed header" if answer["defects"] else "data"
    return {"unsupported": "refused", "timeout": "no answer", "unavailable": "no umad"}[answer["status"]]


def enabling_an_ordinary_counter():
    try:
        with RdmaNetlink.for_device(DEVICE, PATIENCE_S) as netlink:
            netlink.set_optional_counters(DEVICE, 1, [0])
    except OSError as error:
        return errno.errorcode[error.errno]
    return "accepted"


@contextlib.contextmanager
def two_queue_pairs():
    with contextlib.closing(open_device(DEVICE)) as device:
        memory = device.register(1 << 16)
        pairs = [device.create_queue_pair("ud", 8, QKEY) for _ in range(2)]
        for pair in pairs:
            pair.post_receive([ReceiveRequest(slot, memory, 8192, 8192) for slot in range(8)])
            pair.activate()
        yield memory, pairs


def send(memory, pairs, size, address, qpn):
    """The send's status, and how many copies each queue pair received."""
    destination = Destination(Address(f"::ffff:{address}", GID_INDEX), qpn, QKEY)
    pairs[0].post_send([SendRequest(0, "send", memory, 0, size, destination=destination)])
    completions = [pairs[0].poll(PATIENCE_S), []]
    # Only waiting can show that nothing more arrives.
    time.sleep(0.5)
    for seen, pair in zip(completions, pairs, strict=True):
        seen += pair.poll(0)
    (status,) = [completion.status for completion in completions[0] if not completion.is_receive]
    return status, [sum(completion.is_receive for completion in seen) for seen in completions]


def multicast(join_ip):
    with two_queue_pairs() as (memory, pairs), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as member:
        try:
            for pair in pairs:
                pair.attach(f"::ffff:{GROUP}")
        except OSError as error:
            return errno.errorcode[error.errno]
        if join_ip:
            request = struct.pack("4s4xi", socket.inet_aton(GROUP), socket.if_nametoindex(PORT["netdev"]))
            member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        _, copies = send(memory, pairs, 64, GROUP, MULTICAST_QPN)
    return {(0, 0): "nobody", (0, 1): "the other", (1, 1): "both"}.get(tuple(copies), str(copies))


def oversize_datagram(peer):
    def packets():
        values = counters()
        return values.get("sent_pkts", values.get("tx_packets_cnt"))

    before = packets()
    with two_queue_pairs() as (memory, pairs):
        status, _ = send(memory, pairs, 4097, peer, pairs[1].number)
    return f"{status}, {packets() - before} packets"


def behaviour(peer):
    return {
        "Counters that netlink lists": str(len(counters())),
        "Byte counters": yes(any("bytes" in name for name in counters())),
        "`counters/` folder": yes("counters" in PORT["counters"]),
        "Optional counters": str(len(optional_counters.status(DEVICE, 1))),
        "Enabling an ordinary counter": enabling_an_ordinary_counter(),
        "PMA Get from a UD queue pair": pma_get(peer, "ud"),
        "PMA Get through umad": pma_get(peer, "umad"),
        "Multicast after attach alone": multicast(join_ip=False),
        "Multicast after attach and an IP join": multicast(join_ip=True),
        "UD send above the MTU": oversize_datagram(peer),
    }
