import random

import pytest

from rdmacheck.lab.emulator.core.packets import decode
from rdmacheck.lab.emulator.drivers import PROFILES
from tests.unit.emulator.fuzz import malformed
from tests.unit.emulator.network import Network
from tests.unit.emulator.traffic import Pair, statuses


@pytest.mark.parametrize("profile", PROFILES)
def test_malformed_packets_break_only_the_queue_pair_that_they_reach(profile):
    network = Network(profile, profile)
    source, target = network
    transports = ("rc", "rc", "rc" if PROFILES[profile].uc_refusal else "uc", "ud")
    atomic = "fetch_add" if PROFILES[profile].atomics else "write_imm"
    for seed in range(300):
        pair = Pair(source, target, transports[seed % 4], size=2048, mtu=256)
        pair.expect(4)
        if seed % 4 == 1:
            # Requests that stay unanswered give false answers something to match.
            network.lose("n2", 1, 0)
            ops = random.Random(seed).sample(["read", atomic, "send", "write"], 3)
            pair.receiver.post_send([pair.request(op, memory=pair.remote) for op in ops])
            network.run(0)
        for datagram in malformed(seed, source, target, pair, 40):
            target.device.receive(datagram)
            network.run(0.01)
        assert len(pair.remote.buffer) == 2048 + 40
        pair.close()
        network.lose("nobody", 1, 0)
    assert target.device.counters.values["rcvd_pkts"] > 2000
    pair = Pair(source, target)
    assert statuses(pair.do("write")) == ["success"]
    assert pair.arrived()


def test_noise_of_any_length_is_not_a_packet():
    dice = random.Random(1)
    for length in range(200):
        for opening in (b"", b"\x45", b"\x60"):
            assert decode(opening + dice.randbytes(length)) is None
