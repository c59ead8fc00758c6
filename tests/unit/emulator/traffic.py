"""Verbs traffic for tests, the same on protocol cores in memory and on real daemons."""

import random
import struct

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import (
    GRH_BYTES,
    MULTICAST_QPN,
    Address,
    Connection,
    Destination,
    ReceiveRequest,
    SendRequest,
)

QKEY, GSI_QKEY = 0x11111111, 0x80010000
IMMEDIATE = 0x01020304
GROUPS = {4: "::ffff:239.1.1.1", 6: "ff0e::1:1"}
PATIENCE = 60


class Node:
    """Named and numbered as in the recordings. Subclasses add `verbs`, `counters()` and `joined(gid)`."""

    def __init__(self, number):
        self.name = f"n{number}"
        self.flow_label = 0
        self.ipv4, self.ipv6 = f"192.0.2.1{number}", f"fd00::1{number}"

    def gid(self, ip=4):
        return f"::ffff:{self.ipv4}" if ip == 4 else self.ipv6

    def gid_index(self, ip=4):
        return 1 if ip == 4 else 2

    def address_of(self, gid):
        return Address(gid, self.gid_index(4 if gid.startswith("::ffff:") else 6), flow_label=self.flow_label)


def moved(before, after):
    return {name: after[name] - before[name] for name in after if after[name] != before[name]}


def nonzero(counters):
    return {name: value for name, value in counters.items() if value and "/" not in name}


def wait_for(queue_pair, count):
    completions = []
    while len(completions) < count:
        more = queue_pair.poll(PATIENCE)
        assert more, f"only {len(completions)} of {count} completions came"
        completions += more
    return completions


def statuses(completions):
    return [completion.status for completion in completions]


class Pair:
    """Two queue pairs that are ready for each other, each with `size` bytes of memory. The sender's are random."""

    def __init__(self, source, target, transport="rc", size=4096, ip=4, mtu=1024, psn=0x100, fill=True, **connection):
        self.size = size
        self.sender, self.receiver = (node.verbs.create_queue_pair(transport, 1024, QKEY) for node in (source, target))
        self.local, self.remote = source.verbs.register(max(size, 8)), target.verbs.register(size + GRH_BYTES)
        if fill:
            self.local.buffer[:size] = random.Random(size).randbytes(size)
        self.destination = None
        if transport == "ud":
            self.destination = Destination(source.address_of(target.gid(ip)), self.receiver.number, QKEY)
            self.sender.activate()
            self.receiver.activate()
            return
        options = {"send_psn": psn, "receive_psn": psn, "timeout": 21, **connection}
        self.sender.connect(Connection(source.address_of(target.gid(ip)), self.receiver.number, mtu, **options))
        self.receiver.connect(Connection(target.address_of(source.gid(ip)), self.sender.number, mtu, **options))

    def expect(self, count=1, length=None):
        length = self.size + GRH_BYTES if length is None else length
        self.receiver.post_receive([ReceiveRequest(number, self.remote, 0, length) for number in range(count)])

    def request(self, op, **changes):
        remote = (self.remote.address, self.remote.rkey)
        plain = SendRequest(0, op, self.local, 0, self.size, *remote, IMMEDIATE, destination=self.destination)
        return plain._replace(**changes)

    def do(self, op, count=1, **changes):
        """Post `count` requests together, and return their completions."""
        self.sender.post_send([self.request(op, **changes)] * count)
        return wait_for(self.sender, count)

    def arrived(self):
        start = GRH_BYTES if self.destination else 0
        return self.remote.buffer[start : start + self.size] == self.local.buffer[: self.size]

    def close(self):
        self.sender.close()
        self.receiver.close()


class Endpoint:
    """A UD queue pair with receives posted."""

    def __init__(self, node, qkey=QKEY, receives=16):
        self.node, self.queue_pair = node, node.verbs.create_queue_pair("ud", 64, qkey)
        self.inbox, self.outbox = node.verbs.register(1024), node.verbs.register(1024)
        self.queue_pair.activate()
        self.queue_pair.post_receive([ReceiveRequest(0, self.inbox, 0, 1024)] * receives)
        self._received = []

    def send(self, gid, data, qpn=MULTICAST_QPN, qkey=QKEY):
        self.outbox.buffer[: len(data)] = data
        destination = Destination(self.node.address_of(gid), qpn, qkey)
        self.queue_pair.post_send([SendRequest(0, "send", self.outbox, 0, len(data), destination=destination)])
        sent = []
        while not sent:
            completions = wait_for(self.queue_pair, 1)
            sent = [each for each in completions if not each.is_receive]
            self._received += [each for each in completions if each.is_receive]
        assert statuses(sent) == ["success"]

    def received(self):
        self.node.counters()
        self._received += self.queue_pair.poll(0)
        return self._received

    def ask_agent(self, target, attribute, method=1, ip=4):
        """Send a performance management datagram to a node's QP 1, and return the reply if one comes."""
        before = len(self.received())
        request = struct.pack(">4B4xQH46xBB", 1, 4, 1, method, 0x1234, attribute, 0, 1).ljust(256, b"\0")
        self.send(target.gid(ip), request, qpn=1, qkey=GSI_QKEY)
        target.counters()
        return bytes(self.inbox.buffer[GRH_BYTES : GRH_BYTES + 256]) if len(self.received()) > before else None
