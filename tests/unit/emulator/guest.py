"""A guest made of a bytearray, whose driver does to the erdma card what Linux's does. Its peer is an rxe core."""

import contextlib
import socket
import struct
from typing import NamedTuple

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface as verbs
from rdmacheck.lab.emulator.core.packets import ip_address
from rdmacheck.lab.emulator.pci.cable import Cable
from rdmacheck.lab.emulator.pci.erdma.adapter import Adapter
from rdmacheck.lab.emulator.pci.function import Function
from rdmacheck.lab.emulator.pci.ram import Bank, Ram
from tests.unit.emulator.network import Network, packed

MAC, PEER_MAC = bytes.fromhex("027700000101"), bytes.fromhex("027700000102")
GIDS = {4: "::ffff:192.0.2.77", 6: "2001:db8::77"}
REGISTERS, TABLE, NOWHERE = 0xF000_0000, 0xF010_0000, 1 << 40
PAGE = 4096
ALL_RIGHTS, READ_ONLY = 0b11111, 0b00010
WRITE, READ, SEND, SEND_IMM, WRITE_IMM, INVALIDATE, COMPARE_SWAP, FETCH_ADD = 0, 1, 2, 3, 9, 15, 17, 18
SIGNALLED, INLINE = 1 << 22, 1 << 25


class Done(NamedTuple):
    is_receive: bool
    opcode: int
    syndrome: int
    index: int
    length: int
    immediate: int
    sender: int


class Filled:
    """A ring of completions, as the driver polls it."""

    def __init__(self, guest, depth):
        self.guest, self.depth, self.address, self.taken = guest, depth, guest.allocate(32 * depth), 0

    def poll(self):
        while True:
            entry = self.guest.ram.read(self.address + self.taken % self.depth * 32, 32)
            if entry[0] >> 7 == bool(self.taken & self.depth):
                return
            self.taken += 1
            yield entry


class Region:
    """Its pages lie in memory in reverse order, and it starts within the first."""

    START = 0x7F00_0000_0123

    def __init__(self, guest, size, rights=ALL_RIGHTS, domain=1, pages=None):
        self.guest, self.key = guest, guest.next_number() << 8
        self.pages = pages or [guest.allocate(PAGE) for _ in range(-(-(size + 0x123) // PAGE))][::-1]
        listed, is_table = struct.pack(f"<{len(self.pages)}Q", *self.pages), len(self.pages) > 4
        if is_table:
            table = guest.allocate(len(listed))
            guest.ram.write(table, listed)
            listed = struct.pack("<Q", table)
        layout = 12 << 27 | is_table << 20 | len(self.pages)
        guest.demand(
            0, 8, struct.pack("<IIQII", self.key >> 8, domain << 12 | rights << 1, self.START, size, layout) + listed
        )

    def range(self, offset, length):
        return struct.pack("<QII", self.START + offset, length, self.key)

    def read(self, length):
        return b"".join(self.guest.ram.read(page, PAGE) for page in self.pages)[0x123:][:length]

    def fill(self, data):
        data = bytes(0x123) + data
        for number, page in enumerate(self.pages):
            self.guest.ram.write(page, data[number * PAGE :][:PAGE])


class QueuePair:
    DEPTH = 8

    def __init__(self, guest, number=None, is_datagram=False, is_kernels=False):
        self.guest, self.number = guest, number or guest.next_number()
        self.completions, self.cqn = Filled(guest, 8), guest.next_number()
        guest.demand(0, 4, struct.pack("<IQI", 3 << 24 | self.cqn, self.completions.address, 1 << 16 | 1))
        self.rings, self.produced = [guest.allocate(PAGE), guest.allocate(PAGE)], [0, 0]
        queues = (3 << 20 | self.number, 3 << 20 | 1, (not is_kernels) << 25 | self.cqn, self.cqn, *self.rings, 2, 2)
        guest.demand(0, 1, struct.pack("<4I2Q2I68xI", *queues, is_datagram))

    def modify(self, state, mask=0, peer=0, qkey=0, path=b""):
        return self.guest.command(
            0, 3, struct.pack("<6I", state << 24 | self.number, peer, mask | 1, qkey, 7, 9) + path
        )

    def connect(self, ip=4):
        """Returns the peer's end."""
        peer = self.guest.peer
        other = peer.create_queue_pair("rc", 16)
        other.connect(verbs.Connection(verbs.Address(GIDS[ip], peer.gid_index(ip)), self.number, 1024, 7, 9))
        assert self.modify(1) == self.modify(2, 0b110100, other.number, path=self.guest.path(ip)) == (0, 0)
        assert self.modify(3, 0b1000) == (0, 0)
        return other

    def _post(self, queue, entry, doorbell):
        for start in range(0, len(entry), 32):
            self.guest.ram.write(self.rings[queue] + self.produced[queue] % self.DEPTH * 32, entry[start : start + 32])
            self.produced[queue] += 1
        self.guest.write(doorbell, self.number << 32 | self.produced[queue], 8)

    def send(self, opcode, body, count=1, flags=SIGNALLED):
        """`body` is all that follows the header."""
        header = count << 56 | (len(body) + 7) // 32 << 52 | opcode << 27 | flags
        self._post(0, struct.pack("<Q", header) + body, 0x1000)

    def receive(self, memory):
        self._post(1, bytes(16) + memory, 0x61000)

    def arm(self, solicited_only=False):
        self.guest.write(0x79000, self.cqn << 32 | 1 << 31 | solicited_only << 30 | self.completions.taken, 8)

    def poll(self, seconds=0):
        self.guest.run(seconds)
        fields = (struct.unpack(">xB?BI4x4sI8xI", entry) for entry in self.completions.poll())
        return [
            Done(rq, op, bad, at, size, int.from_bytes(imm, "little"), by) for op, rq, bad, at, imm, size, by in fields
        ]


class Guest:
    def __init__(self):
        self.ram, self._free, self._numbers = Ram(), PAGE, 1
        self.ram.banks = [Bank(0, bytearray(1 << 20))]
        self._sockets = [socket.socketpair(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) for _ in range(2)]
        (self.bridge, to_bridge), (self.nic, to_nic) = self._sockets
        self.cable = Cable(to_bridge.fileno(), to_nic.fileno(), MAC)
        self.card = Adapter(self.ram, self.cable, 1500)
        self.function = Function(self.card)
        self.network = Network("rxe-7.3")
        (self.peer,) = self.network
        self.frames = []
        self.is_cut_off = False
        for offset, value in (0x10, REGISTERS), (0x18, TABLE), (0x40, 1 << 31):
            self.function.write_config(offset, struct.pack("<I", value))
        self.probe()

    def close(self):
        for pair in self._sockets:
            for end in pair:
                end.close()

    def allocate(self, size):
        address, self._free = self._free, self._free + -(-size // PAGE) * PAGE
        return address

    def next_number(self):
        self._numbers += 1
        return self._numbers

    def write(self, offset, value, size=4):
        self.function.write_memory(REGISTERS + offset, value.to_bytes(size, "little"))

    def set_vector(self, vector, is_masked=False):
        self.function.write_memory(TABLE + 16 * vector, struct.pack("<QII", 0xFEE00000, 0x20 + vector, is_masked))

    def interrupts(self):
        return [data - 0x20 for _, data in self.function.take_interrupts()]

    def probe(self):
        self._commands, self._posted, self._answers = self.allocate(PAGE), 0, Filled(self, 16)
        for offset, value in (0x20, self._commands), (0x28, self._answers.address), (0x38, self.allocate(PAGE)):
            self.write(offset, value, 8)
        for offset, value in (0x30, 16), (0x34, 16), (0x10, 2):
            self.write(offset, value)
        self.set_vector(1)
        self.demand(1, 0, struct.pack("<QBBB", self.allocate(PAGE), 1, 1, 8))
        for ip, gid in GIDS.items():
            self.demand(0, 14, struct.pack("<I", ip) + packed(gid))

    def command(self, module, opcode, body=b""):
        """Its syndrome and its result, or None if no completion comes."""
        index, self._posted = self._posted, self._posted + 4
        header = struct.pack("<Q", 3 << 52 | module << 24 | opcode << 16)
        self.ram.write(self._commands + index % 16 * 32, (header + body).ljust(128, b"\0"))
        self.write(0x200, self._posted, 8)
        for entry in self._answers.poll():
            syndrome, answered, low, high = struct.unpack_from(">3xBIII", entry)
            assert answered == index
            return syndrome, high << 32 | low
        return None

    def demand(self, *command):
        syndrome, result = self.command(*command)
        assert syndrome == 0
        return result

    def statistics(self):
        """The magic, and then the eleven counters."""
        self.run()
        address = self.allocate(256)
        self.demand(1, 4, struct.pack("<8xQI", address, 256))
        return list(struct.unpack("<H14x11Q", self.ram.read(address, 104)))

    def path(self, ip=4, port=0xC123):
        return struct.pack("<8xHH6s2x16s", port, ip, PEER_MAC, packed(self.peer.gid(ip)))

    def run(self, seconds=0):
        cores, end = (self.card.core, self.peer.device), self.network.now + seconds
        while True:
            for core in cores:
                core.now = self.network.now
            if any([*(core.work() for core in cores), self._carry()]):
                continue
            due = min(filter(None, (core.deadline(self.network.now) for core in cores)), default=end + 1)
            if due > end:
                return
            self.network.now = due

    def _carry(self):
        before = len(self.frames)
        with contextlib.suppress(BlockingIOError):
            while True:
                self.frames.append(self.bridge.recv(1 << 16))
                if not self.is_cut_off:
                    self.peer.device.receive(self.frames[-1][14:])
        arriving = bool(self.network.in_flight)
        while self.network.in_flight:
            _, destination, datagram = self.network.in_flight.popleft()
            is_ipv4 = destination == ip_address(packed(GIDS[4]))
            self.bridge.send(MAC + PEER_MAC + (b"\x08\x00" if is_ipv4 else b"\x86\xdd") + datagram)
            self.cable.carry_from_bridge(self.card.core)
        return arriving or len(self.frames) > before
