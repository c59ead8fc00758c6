"""Stand between ibsim and one client, which has IBSIM_SOCKNAME=relay, to do what ibsim cannot.

mad_relay.py [--delay SECONDS] [--busy] [--redirect] [--m-key KEY] --preload LIBRARY -- COMMAND...

It ends with the command's status, after printing on standard error what it saw, as JSON.
"""

import argparse
import collections
import json
import os
import select
import socket
import struct
import subprocess
import sys
import time

CONNECT = 1
#: Offsets in ibsim's packet: the destination's queue pair, the status, and the MAD.
QUEUE_PAIR, STATUS, MAD = 8, 16, 32
PERFORMANCE, PORT_INFO, TIMED_OUT = 4, 0x15, 110
REDIRECTED_QUEUE_PAIR = 77


def datagram_socket(name, peer=None):
    line = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    line.bind(f"\0{name}\0")
    if peer:
        line.connect(f"\0{peer}\0")
    return line


class Relay:
    def __init__(self, options):
        self.options = options
        self.control, self.upstream = datagram_socket("relay:ctl"), datagram_socket("relay:up", "sim:ctl")
        self.client = self.ibsim = None
        self.held = collections.deque()
        self.flying, self.peaks, self.seen = collections.Counter(), collections.Counter(), collections.Counter()
        self.methods, self.told_busy = set(), set()

    def step(self):
        wait = max(0, self.held[0][0] - time.monotonic()) if self.held else 0.002
        handlers = {self.control: self.on_control, self.client: self.on_request, self.ibsim: self.on_answer}
        for line in select.select([each for each in handlers if each], [], [], wait)[0]:
            handlers[line]()
        while self.held and self.held[0][0] <= time.monotonic():
            packet = self.held.popleft()[1]
            self.flying[kind_of(packet)] -= 1
            self.client.send(packet)

    def on_control(self):
        message, sender = self.control.recvfrom(512)
        kind, pid = struct.unpack_from("=8xI4xI", message)
        if kind == CONNECT:
            self.ibsim = datagram_socket(f"sim:in{pid}")
        self.upstream.send(message)
        reply = self.upstream.recv(512)
        if kind == CONNECT:
            (number,) = struct.unpack_from("=I", reply, 16)
            self.ibsim.connect(f"\0sim:out{number}\0")
            self.client = datagram_socket(f"relay:out{number}", f"relay:in{pid}")
        self.control.sendto(reply, sender)

    def on_request(self):
        packet, options = bytearray(self.client.recv(512)), self.options
        kind = kind_of(packet)
        self.methods.add(packet[MAD + 3])
        self.seen[kind] += 1
        self.flying[kind] += 1
        self.peaks[kind] = max(self.peaks[kind], self.flying[kind])
        question = bytes(packet[:2] + packet[MAD + 16 : MAD + 18] + packet[MAD + 65 : MAD + 66])
        if kind == "smp" and options.m_key and struct.unpack_from(">Q", packet, MAD + 24)[0] != options.m_key:
            struct.pack_into(">I", packet, STATUS, TIMED_OUT)
            self.hold(packet)
        elif kind == "pma" and options.busy and question not in self.told_busy:
            self.told_busy.add(question)
            self.refuse(packet, "busy", 1)
        elif kind == "pma" and options.redirect and packet[QUEUE_PAIR + 3] != REDIRECTED_QUEUE_PAIR:
            struct.pack_into(">2s2xII", packet, MAD + 92, bytes(packet[:2]), REDIRECTED_QUEUE_PAIR, 0x80010000)
            self.refuse(packet, "redirect", 2)
        else:
            struct.pack_into(">I", packet, QUEUE_PAIR, kind == "pma")
            self.ibsim.send(packet)

    def refuse(self, packet, why, status):
        self.seen[why] += 1
        struct.pack_into(">BH", packet, MAD + 3, 0x81, status)
        self.hold(packet)

    def on_answer(self):
        packet = bytearray(self.ibsim.recv(512))
        if self.options.m_key and kind_of(packet) == "smp" and packet[MAD + 17] == PORT_INFO:
            struct.pack_into(">Q", packet, MAD + 64, self.options.m_key)
        self.hold(packet)

    def hold(self, packet):
        self.held.append((time.monotonic() + self.options.delay, packet))


def kind_of(packet):
    return "pma" if packet[MAD + 1] == PERFORMANCE else "smp"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=float, default=0)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--redirect", action="store_true")
    parser.add_argument("--m-key", type=lambda text: int(text, 16))
    parser.add_argument("--preload", required=True)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    relay, started = Relay(options), time.monotonic()
    environment = os.environ | {"IBSIM_SOCKNAME": "relay", "LD_PRELOAD": options.preload}
    with subprocess.Popen(options.command, env=environment) as process:
        while relay.held or process.poll() is None:
            relay.step()
    seen = {"seconds": time.monotonic() - started, "seen": relay.seen, "peaks": relay.peaks}
    print(json.dumps({**seen, "methods": sorted(relay.methods)}), file=sys.stderr)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
