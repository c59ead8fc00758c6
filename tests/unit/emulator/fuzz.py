"""Seeded malformed packets, most with a right ICRC so that they get past the codec."""

import ipaddress
import random
import struct
import zlib

from rdmacheck.lab.emulator.core.opcodes import OPCODES
from rdmacheck.lab.emulator.core.packets import Route
from tests.unit.emulator.traffic import GSI_QKEY, QKEY


def reseal(datagram):
    masked = bytearray(datagram[:-4])
    for offset in (1, 8, 10, 11, 26, 27, 32):
        masked[offset] = 0xFF
    return datagram[:-4] + struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def malformed(seed, source, target, pair, count):
    """IPv4 datagrams for the queue pairs of `pair`, whose PSNs start at 0x100."""
    dice = random.Random(seed)
    addresses = [ipaddress.ip_address(node.ipv4).packed for node in (source, target)]
    lengths = [0, 1, 8, 256, 512, 1024, 1 << 31, (1 << 32) - 1]
    for number in range(count):
        qpn = dice.choice([pair.receiver.number] * 5 + [0, 1, 0xFFFFFF, dice.getrandbits(24)])
        address = pair.remote.address + dice.choice([0, 0, 0, 3, 4096, -1])
        opening = dice.choice(
            [
                struct.pack(">QII", address, pair.remote.rkey, dice.choice(lengths)),
                struct.pack(">II4B", dice.choice([QKEY, GSI_QKEY]), dice.getrandbits(32), 1, 4, 1, dice.randrange(3)),
                bytes([dice.choice([0x1F, 0x1F, 0x20, 0x60, 0x62, 0xFF])]),
                b"",
            ]
        )
        code = dice.choice([*OPCODES, dice.getrandbits(8)])
        size = (OPCODES[code].extension if code in OPCODES else 0) + dice.choice([-3, 0, 0, 5, 8, 256, 256, 1024])
        body = (opening + dice.randbytes(1100))[: max(size, 0)]
        psn = dice.choice([0x100, 0x100 + dice.randrange(4), 0x100 + number // 8, dice.getrandbits(32)])
        datagram = bytearray(Route(*addresses, qpn, 0xC000, dice.getrandbits(8)).encode(code, psn, body))
        damage = dice.random()
        if damage < 0.3:
            datagram[dice.randrange(24, min(len(datagram), 60))] = dice.getrandbits(8)
        if damage < 0.2:
            datagram = reseal(datagram)
        yield bytes(datagram[: dice.randrange(28, len(datagram))] if damage > 0.95 else datagram)
