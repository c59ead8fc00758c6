"""Protocol cores joined in memory, on a clock that jumps to the next timer. Each host speaks the verbs interface."""

import contextlib
import ipaddress
from collections import deque

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface as verbs
from rdmacheck.lab.emulator.core import work
from rdmacheck.lab.emulator.core.device import Device
from rdmacheck.lab.emulator.core.packets import ip_address, is_multicast
from rdmacheck.lab.emulator.drivers import PROFILES
from tests.unit.emulator.traffic import Node

OPERATIONS = ("write", "write_imm", "send", "send_imm", "read", "cmp_swap", "fetch_add")


def packed(gid):
    return ipaddress.IPv6Address(gid).packed


class QueuePair:
    def __init__(self, host, core):
        self.host, self.core, self.number = host, core, core.number

    def connect(self, connection):
        address = connection.address
        place = work.Address(packed(address.gid), address.source_gid_index, address.traffic_class, address.flow_label)
        self.core.connect(work.Connection(place, *connection[1:]))

    def activate(self):
        self.core.activate()

    def post_send(self, requests):
        self.core.post_send([self._translate(request) for request in requests])

    @staticmethod
    def _translate(request):
        place = ()
        if request.destination:
            address, qpn, qkey = request.destination
            place = (
                packed(address.gid),
                address.source_gid_index,
                address.traffic_class,
                qpn,
                qkey,
                address.flow_label,
            )
        return work.SendRequest(request.id, OPERATIONS.index(request.op), request.memory.lkey, *request[3:10], *place)

    def post_receive(self, requests):
        self.core.post_receive([work.ReceiveRequest(r.id, r.memory.lkey, r.offset, r.length) for r in requests])

    def poll(self, timeout):
        waiting = self.host.domain.completions
        self.host.network.run(timeout, until=lambda: any(each.qpn == self.number for each in waiting))
        mine = [each for each in waiting if each.qpn == self.number]
        waiting[:] = [each for each in waiting if each.qpn != self.number]
        return [
            verbs.Completion(
                each.id,
                each.is_receive,
                verbs.COMPLETION_STATUSES[each.status],
                each.length,
                each.immediate if each.has_immediate else None,
                each.source_qpn,
            )
            for each in mine
        ]

    def attach(self, gid):
        self.host.device.groups.attach(self.core, packed(gid))

    def detach(self, gid):
        self.host.device.groups.detach(self.core, packed(gid))

    def close(self):
        self.host.device.destroy_queue_pair(self.core)


class Host(Node):
    """A device, the link that it sends on, and its only client."""

    def __init__(self, network, number, profile, mtu, **options):
        super().__init__(number)
        self.network, self.verbs = network, self
        self.device = Device(PROFILES[profile], self)
        self.device.driver.configure(options)
        self.device.set_link(up=True, carrier=True, mtu=mtu)
        self.device.set_gids({1: packed(self.gid(4)), 2: packed(self.gid(6))})
        self.domain = work.Domain()
        self.groups = []
        self.send_error = 0

    def gid_index(self, ip=4):
        return max(index for index, (gid, _) in self.device.gids.items() if gid == packed(self.gid(ip)))

    def room(self, destination, size):
        return 1 << 16

    def greet(self, destination):
        pass

    def send(self, destination, datagrams):
        if self.send_error:
            return 0, self.send_error
        self.network.in_flight.extend((self, destination, datagram) for datagram in datagrams)
        return len(datagrams), 0

    def join(self, group):
        self.groups.append(group)

    def leave(self, group):
        self.groups.remove(group)

    @contextlib.contextmanager
    def joined(self, gid):
        self.join(ip_address(packed(gid)))
        yield
        self.leave(ip_address(packed(gid)))

    def hears(self, sender, destination):
        if not is_multicast(destination):
            return destination in self.device.addresses
        return destination in self.groups and not (sender is self and self.device.profile.multicast_loopback)

    def register(self, size):
        key = len(self.domain.regions) + 1
        region = self.domain.regions[key] = work.Region(bytearray(size), key << 40)
        return verbs.Memory(*region, key, key)

    def create_queue_pair(self, transport, depth, qkey=0):
        return QueuePair(self, self.device.create_queue_pair(self.domain, transport, depth, qkey))

    def counters(self):
        self.network.run(0)
        pma = self.device.driver.port_counters()
        return {**self.device.driver.hardware_counters(), **{f"counters/{name}": value for name, value in pma.items()}}


class Network:
    """`meddle(sender's name, datagram)` returns the datagrams that arrive in its place."""

    def __init__(self, *profiles, mtu=1500, **options):
        hosts = [Host(self, number, profile, mtu, **options) for number, profile in enumerate(profiles, 1)]
        self.nodes = {host.name: host for host in hosts}
        self.in_flight = deque()
        self.now = 0.0
        self.meddle = lambda sender, datagram: [datagram]
        self._frames = []

    def __iter__(self):
        return iter(self.nodes.values())

    def take_frames(self):
        self.run(0)
        frames, self._frames = self._frames, []
        return frames

    def lose(self, sender, period, position):
        """Drop one in every `period` of a node's packets, as nftables' `numgen inc` does."""
        seen = []

        def meddle(name, datagram):
            seen.extend([name] * (name == sender))
            return [] if name == sender and (len(seen) - 1) % period == position else [datagram]

        self.meddle = meddle

    def run(self, seconds, until=lambda: False):
        end = self.now + seconds
        while True:
            while self._turn():
                pass
            deadlines = [due for host in self if (due := host.device.deadline(self.now)) is not None]
            if until():
                return
            if not deadlines or min(deadlines) > end:
                self.now = end
                return
            self.now = min(deadlines)

    def _turn(self):
        busy = False
        for host in self:
            host.device.now = self.now
            busy |= host.device.work()
        busy |= bool(self.in_flight)
        while self.in_flight:
            sender, destination, sent = self.in_flight.popleft()
            self._frames.append((sender.name, sent))
            for datagram in self.meddle(sender.name, sent):
                for host in self:
                    if host.hears(sender, destination):
                        host.device.receive(datagram)
        return busy
