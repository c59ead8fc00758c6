"""Packets that arrive together take quicker ways through the core, which must do just what the slow one does."""

import random

import pytest

from rdmacheck.lab.emulator.core.device import Device
from rdmacheck.lab.emulator.core.requester import Requester
from rdmacheck.lab.emulator.core.responder import Responder
from tests.unit.emulator.network import Network
from tests.unit.emulator.traffic import Pair

MTU = 256
OPS = ("send", "send", "send", "write", "write", "send_imm", "write_imm", "read", "fetch_add")
MISHAPS = (None, None, None, "loss", "twice", "damage", "few receives", "small receives", "bad key", "fault")


class BatchingNetwork(Network):
    """Hands each host all that is in flight for it at once."""

    def _turn(self):
        arrived = {host: [] for host in self}
        for host in self:
            host.device.receive = arrived[host].append
        busy = super()._turn()
        for host, datagrams in arrived.items():
            host.device.receive_all(datagrams)
        return busy


def one_by_one(device, datagrams, receive_all=Device.receive_all):
    for datagram in datagrams:
        receive_all(device, [datagram])


def meddler(seed, mishap):
    dice = {sender: random.Random(f"{sender} {seed}") for sender in ("n1", "n2")}

    def meddle(sender, datagram):
        if dice[sender].random() > 0.03:
            return [datagram]
        return {"loss": [], "twice": [datagram] * 2, "damage": [datagram[:-1] + b"?"]}.get(mishap, [datagram])

    return meddle


def requests(dice, pair, transport):
    for _ in range(6):
        op = dice.choice(OPS if transport == "rc" else OPS[:-2])
        length = 8 if op == "fetch_add" else dice.choice([0, 1, 77, MTU, MTU, MTU + 1, 3 * MTU])
        for number in range(dice.choice([1, 3, 40])):
            yield pair.request(op, id=number, length=length, offset=dice.randrange(MTU))


def all_that_happens(network, seed):
    dice = random.Random(seed)
    source, target = network
    mishap, transport = dice.choice(MISHAPS), dice.choice(["rc", "rc", "rc", "uc"])
    pair = Pair(source, target, transport, 4 * MTU, dice.choice([4, 6]), MTU, psn=dice.choice([0x100, 0xFFFFF0]))
    network.meddle = meddler(seed, mishap)
    posted = list(requests(dice, pair, transport))
    pair.expect(10 if mishap == "few receives" else len(posted), 100 if mishap == "small receives" else None)
    if mishap == "bad key":
        posted[len(posted) // 2 :] = [request._replace(rkey=99) for request in posted[len(posted) // 2 :]]
    if mishap == "fault":
        target.device.inject("corrupt-payload")
    pair.sender.post_send(posted)
    network.run(600)
    frames = network.take_frames()
    return [
        {
            "frames": [frame for sender, frame in frames if sender == host.name],
            "counts": host.device.counters.values,
            "received": host.device.counters.received.total(),
            "completions": host.domain.completions,
            "memory": host.domain.regions,
        }
        for host in network
    ]


@pytest.mark.parametrize("profile", ["rxe-next", "mlx5"])
def test_batches_change_no_packet_counter_completion_or_byte(profile, monkeypatch):
    for seed in range(40):
        together = all_that_happens(BatchingNetwork(profile, profile), seed)
        with monkeypatch.context() as slowly:
            slowly.setattr(Requester, "_short_messages", lambda *_: [])
            slowly.setattr(Device, "receive_all", one_by_one)
            assert together == all_that_happens(BatchingNetwork(profile, profile), seed), f"seed {seed}"


@pytest.mark.parametrize("op", ["send", "write"])
def test_a_stream_of_short_messages_goes_the_quick_way_with_an_ack_each(op, monkeypatch):
    for slow_way in ((Device, "_take"), (Responder, "receive"), (Requester, "receive"), (Requester, "_move_on")):
        monkeypatch.delattr(*slow_way)
    network = BatchingNetwork("rxe-7.3", "rxe-7.3")
    source, target = network
    pair = Pair(source, target, size=MTU, mtu=MTU)
    pair.expect(100)
    assert [completion.status for completion in pair.do(op, 100)] == ["success"] * 100
    assert pair.arrived()
    assert (target.counters()["rcvd_pkts"], target.counters()["sent_pkts"]) == (100, 100)
