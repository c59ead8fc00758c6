"""The erdma card, driven as Linux drives it. tests/kernel has the real driver do so."""

import array
import contextlib
import os
import random
import socket
import struct

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision import erdma as role
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface as verbs
from rdmacheck.lab.emulator.pci.proxy import Proxy
from tests.unit.emulator import guest as driver
from tests.unit.emulator.guest import GIDS, INLINE, NOWHERE, SEND, WRITE, Guest, QueuePair, Region

DATA = random.Random(0).randbytes(20_001)
BAD_REMOTE_KEY, MALFORMED, BAD_LOCAL_KEY, FLUSHED, RETRIES_EXCEEDED = 3, 8, 10, 15, 16
PHYSICAL_KEY = 0xFFFFFF00


@pytest.fixture
def guest():
    with contextlib.closing(Guest()) as made:
        yield made


def rdma(memory, length=0, immediate=0):
    """The part of a WRITE before its ranges."""
    return immediate.to_bytes(4, "big") + struct.pack("<IIQ4x", length, memory.rkey, memory.address)


def from_peer(guest, other, op, region, length, **fields):
    """Returns the status and the peer's memory."""
    memory = guest.peer.register(length)
    memory.buffer[:] = DATA[:length] if op != "read" else bytes(length)
    other.post_send([verbs.SendRequest(1, op, memory, 0, length, region.START, region.key, **fields)])
    guest.run()
    return other.poll(0)[0].status, bytes(memory.buffer)


def syndromes(completions):
    return [done.syndrome for done in completions]


def test_the_bus_finds_two_bars_and_the_driver_its_mac(guest):
    sizes = []
    for bar in range(0x10, 0x28, 4):
        before = guest.function.read_config(bar, 4)
        guest.function.write_config(bar, b"\xff" * 4)
        sizes.append(-struct.unpack("<i", guest.function.read_config(bar, 4))[0])
        guest.function.write_config(bar, before)
    assert sizes == [512 << 10, 0, 4096, 0, 0, 0]
    guest.function.write_config(0, bytes(4))
    assert guest.function.read_config(0, 4) == bytes.fromhex("ed1d7f10")
    assert guest.function.read_memory(driver.REGISTERS + 0x18, 8)[5::-1] == driver.MAC


@pytest.mark.parametrize(("ip", "overhead"), [(4, 44), (6, 64)])
def test_a_write_gathers_scattered_pages_and_is_counted_as_the_peer_counts_it(guest, ip, overhead):
    region, pair, target = Region(guest, len(DATA)), QueuePair(guest), guest.peer.register(len(DATA))
    region.fill(DATA)
    pair.connect(ip)
    pair.send(WRITE, rdma(target) + region.range(5000, 15_001) + region.range(0, 5000), count=2)
    assert syndromes(pair.poll()) == [0]
    assert target.buffer == DATA[5000:] + DATA[:5000]
    sent = 20_004 + 20 * overhead + 16
    assert guest.statistics() == [0x5566, 1, 20, sent, 0, 0, 0, 1, overhead + 4, 0, 0, 0]
    assert guest.peer.counters()["rcvd_bytes"] == sent
    assert guest.frames[0][:12] == driver.PEER_MAC + driver.MAC
    assert guest.frames[0][14 + overhead - 24 :][:2] == b"\xc1\x23", "the source port that the driver chose"


def test_reads_and_atomics_bring_their_answers_into_the_guest(guest):
    region, pair, source = Region(guest, len(DATA)), QueuePair(guest), guest.peer.register(len(DATA))
    pair.connect()
    source.buffer[:] = DATA
    remote = struct.pack("<QII", source.address, 0, source.rkey)
    pair.send(driver.READ, struct.pack("<4xIIQ4x", len(DATA), region.key, region.START) + remote)
    assert (syndromes(pair.poll()), region.read(len(DATA))) == ([0], DATA)
    source.buffer[:8] = struct.pack("<Q", 40)
    pair.send(driver.FETCH_ADD, struct.pack("<8xQQ", 2, 0) + remote + region.range(0, 8))
    pair.send(driver.COMPARE_SWAP, struct.pack("<8xQQ", 7, 42) + remote + region.range(8, 8))
    assert [done.opcode for done in pair.poll()] == [driver.FETCH_ADD, driver.COMPARE_SWAP]
    assert struct.unpack("<3Q", region.read(16) + source.buffer[:8]) == (40, 42, 7)


def test_inline_requests_wrap_round_the_rings_and_only_the_signalled_complete(guest):
    pair, inbox = QueuePair(guest), guest.peer.register(70)
    other = pair.connect()
    for number in range(24):
        other.post_receive([verbs.ReceiveRequest(0, inbox, 0, 70)])
        flags = INLINE | driver.SIGNALLED * (number % 2)
        pair.send(driver.SEND_IMM, struct.pack(">I4x", number) + DATA[number:][:70], count=70, flags=flags)
        assert [done.index for done in pair.poll()] == [3 * number] * (number % 2)
        assert (other.poll(0)[0].immediate, inbox.buffer) == (number, DATA[number:][:70])


@pytest.mark.parametrize(("op", "opcode"), [("send", 4), ("send_imm", 12), ("write_imm", 5)])
def test_what_the_peer_sends_completes_a_receive(guest, op, opcode):
    region, pair = Region(guest, 9000), QueuePair(guest)
    pair.receive(region.range(0, 9000))
    assert from_peer(guest, pair.connect(), op, region, 8999, immediate=0x01020304)[0] == "success"
    assert pair.poll() == [(True, opcode, 0, 0, 8999, 0x01020304 * (op != "send"), 0)]
    assert region.read(9000) == DATA[:8999] + b"\0"


@pytest.mark.parametrize(
    ("flaw", "status"),
    [
        ({"rights": driver.READ_ONLY}, "rem_access_err"),
        ({"domain": 2}, "rem_access_err"),
        ({"size": 99}, "rem_access_err"),
        ({"pages": [NOWHERE]}, "rem_op_err"),
    ],
)
def test_a_peer_cannot_write_where_it_may_not(guest, flaw, status):
    region = Region(guest, **{"size": 100, **flaw})
    assert from_peer(guest, QueuePair(guest).connect(), "write", region, 100)[0] == status
    assert DATA[:16] not in guest.ram.banks[0].memory


def test_a_region_that_is_deregistered_is_not_touched_by_a_receive_that_names_it(guest):
    region, pair = Region(guest, 100), QueuePair(guest)
    pair.receive(region.range(0, 100))
    guest.demand(0, 9, struct.pack("<I", region.key >> 8))
    assert from_peer(guest, pair.connect(), "send", region, 100)[0] == "rem_op_err"
    assert region.read(100) == bytes(100)


def test_only_the_kernel_names_physical_memory_and_no_peer_does(guest):
    physical = struct.pack("<QII", 0, 8, PHYSICAL_KEY)
    for is_kernels, syndrome in (True, 0), (False, BAD_LOCAL_KEY):
        pair = QueuePair(guest, is_kernels=is_kernels)
        pair.connect()
        pair.send(WRITE, rdma(guest.peer.register(8)) + physical)
        assert syndromes(pair.poll()) == [syndrome]
    region = Region(guest, 8)
    region.START, region.key = 0, PHYSICAL_KEY
    assert from_peer(guest, QueuePair(guest, is_kernels=True).connect(), "read", region, 8)[0] == "rem_access_err"


@pytest.mark.parametrize(
    ("flaw", "syndrome"),
    [("key", BAD_LOCAL_KEY), ("rkey", BAD_REMOTE_KEY), ("opcode", MALFORMED), ("count", MALFORMED), ("page", FLUSHED)],
)
def test_a_bad_request_fails_its_queue_pair_and_no_other(guest, flaw, syndrome):
    region, target = Region(guest, 8, pages=[NOWHERE] * (flaw == "page")), guest.peer.register(8)
    bad, good = QueuePair(guest), QueuePair(guest)
    bad.connect()
    good.connect()
    region.key += flaw == "key"
    body = rdma(target._replace(rkey=99) if flaw == "rkey" else target) + region.range(0, 8)
    bad.send(driver.INVALIDATE if flaw == "opcode" else WRITE, body, count=200 if flaw == "count" else 1, flags=0)
    assert syndromes(bad.poll()) == [syndrome]
    bad.receive(bytes(16))
    assert syndromes(bad.poll()) == [FLUSHED]
    assert guest.demand(0, 17, struct.pack("<I", bad.number)) >> 48 == 6
    good.send(WRITE, rdma(target), count=0)
    assert syndromes(good.poll()) == [0]


def test_a_silent_peer_uses_up_the_retries(guest):
    pair = QueuePair(guest)
    pair.connect()
    guest.is_cut_off = True
    pair.send(SEND, bytes(8), count=0)
    assert pair.poll(29) == []
    assert (syndromes(pair.poll(5)), len(guest.frames)) == ([RETRIES_EXCEEDED], 7)


@pytest.mark.parametrize("ip", [4, 6])
def test_queue_pair_1_is_the_kernels_for_its_connection_manager(guest, ip):
    pair, region, qkey = QueuePair(guest, 1, is_datagram=True, is_kernels=True), Region(guest, 400), 0x80010000
    assert [pair.modify(1, 0b10, qkey=qkey), pair.modify(2), pair.modify(3)] == [(0, 0)] * 3
    pair.receive(region.range(0, 400))
    other, memory = guest.peer.create_queue_pair("ud", 4, qkey), guest.peer.register(300)
    other.activate()
    other.post_receive([verbs.ReceiveRequest(0, memory, 0, 300)])
    memory.buffer[:256] = DATA[:256]
    destination = verbs.Destination(verbs.Address(GIDS[ip], guest.peer.gid_index(ip)), 1, qkey)
    other.post_send([verbs.SendRequest(1, "send", memory, 0, 256, destination=destination)])
    assert [(done.length, done.sender) for done in pair.poll()] == [(296, (ip == 6) << 31 | other.number)]
    guest.demand(0, 15, struct.pack("<II", 1, 5) + guest.path(ip))
    pair.send(SEND, struct.pack("<8x3I4x", qkey, other.number, 5) + region.range(40, 256))
    assert syndromes(pair.poll()) == [0]
    assert (other.poll(0)[-1].source_qpn, memory.buffer[40:296]) == (1, DATA[:256])


def test_an_armed_queue_interrupts_once_and_a_masked_vector_waits(guest):
    pair, target = QueuePair(guest), guest.peer.register(8)
    pair.connect()

    def interrupts_after_a_write():
        pair.send(WRITE, rdma(target), count=0)
        pair.poll()
        return guest.interrupts()

    assert interrupts_after_a_write() == []
    pair.arm(solicited_only=True)
    assert interrupts_after_a_write() == []
    pair.arm()
    assert (interrupts_after_a_write(), interrupts_after_a_write()) == ([1], [])
    pair.arm()
    guest.set_vector(1, is_masked=True)
    assert interrupts_after_a_write() == []
    guest.set_vector(1)
    assert guest.interrupts() == [1]
    for events_taken, again in (1, [1]), (2, []):
        guest.write(0x108, 1 << 31 | events_taken, 8)
        assert guest.interrupts() == again


def test_faults_act_in_the_card_and_outlast_a_reset(guest):
    guest.card.core.inject("bad-magic")
    guest.write(0x10, 1)
    guest.probe()
    assert guest.statistics()[0] != 0x5566
    guest.card.core.inject("command-timeout")
    assert guest.command(1, 2) is None
    guest.card.core.heal()
    assert guest.statistics()[0] == 0x5566
    with pytest.raises(OSError, match="erdma-pci cannot rehearse pool-exhausted"):
        guest.card.core.inject("pool-exhausted")


@pytest.mark.parametrize(
    ("setting", "counter"),
    [({"port": "disabled"}, 4), ({"tx_bps": 8}, 5), ({"tx_pps": 1}, 6), ({"rx_bps": 8}, 10), ({"rx_pps": 1}, 11)],
)
def test_the_limiters_that_the_role_sets_drop_and_count(guest, setting, counter):
    defaults = {name: option["default"] for name, option in role.ARGUMENT_SPEC.items()}
    guest.function.write_config(role._SETTINGS_OFFSET, role._settings(defaults | setting))
    guest.write(0x10, 1)
    guest.probe()
    region, pair, memory = Region(guest, 9216), QueuePair(guest), guest.peer.register(9216)
    other = pair.connect()
    if counter < 7:
        pair.send(WRITE, rdma(memory) + region.range(0, 9216))
    else:
        other.post_send([verbs.SendRequest(1, "write", memory, 0, 9216, region.START, region.key)])
    counts = guest.statistics()
    assert [place for place in (4, 5, 6, 9, 10, 11) if counts[place]] == [counter]
    assert counts[counter] + counts[2 if counter < 7 else 7] == 9


def test_the_path_mtu_follows_the_interface(guest):
    guest.demand(1, 3, struct.pack("<I", 600))
    region, pair = Region(guest, 2000), QueuePair(guest)
    pair.connect()
    guest.is_cut_off = True
    pair.send(SEND, bytes(8) + region.range(0, 2000))
    guest.run()
    assert [len(frame) - 58 for frame in guest.frames] == [512, 512, 512, 464]


def test_a_command_with_a_bad_address_fails_and_the_log_says_why(guest, capsys):
    assert guest.command(1, 4, struct.pack("<8xQI", NOWHERE, 256)) == (1, 0)
    assert "the guest has no 104 bytes of memory at 0x10000000000" in capsys.readouterr().err
    assert guest.command(0, 4, struct.pack("<IQI", 3 << 24 | 9, NOWHERE, 1 << 16 | 1)) == (1, 0)
    assert guest.command(0, 99) == (1, 0)


@pytest.mark.parametrize("seed", range(8))
def test_no_rubbish_from_the_guest_ends_the_card(guest, seed):
    dice, region, pairs = random.Random(seed), Region(guest, 9000), [QueuePair(guest) for _ in range(12)]
    words = [0, 1, 2, 8, 0x1000, 1 << 20, 3 << 24, region.key, pairs[0].number, PHYSICAL_KEY, 2**32 - 1]

    def rubbish(count):
        return struct.pack(f"<{count}I", *(dice.choice([*words, dice.getrandbits(32)]) for _ in range(count)))

    for pair in pairs:
        pair.connect()
        pair.receive(rubbish(4))
        pair.send(dice.randrange(20), rubbish(dice.randrange(30)), dice.randrange(7), dice.getrandbits(4) << 22)
    for _ in range(200):
        guest.command(dice.randrange(2), dice.randrange(18), rubbish(30))
        guest.write(dice.choice([0x100, 0x1000, 0x61000, 0x79000]), dice.randrange(30) << 32 | dice.choice(words), 8)
        guest.run()
    for _ in range(100):
        guest.write(dice.choice([0x10, 0x200, *range(0x20, 0x40, 4)]), dice.choice(words))
    guest.write(0x10, 1)
    guest.probe()
    assert guest.statistics() == [0x5566] + [0] * 11


def test_the_cable_passes_on_all_but_roce_for_the_card(guest):
    region = Region(guest, 8)
    other = QueuePair(guest).connect()
    other.post_send([verbs.SendRequest(1, "write", guest.peer.register(8), 0, 8, region.START, region.key)])
    guest.peer.device.work()
    roce = driver.MAC + driver.PEER_MAC + b"\x08\x00" + guest.network.in_flight.pop()[2]
    others = [
        roce[:37] + b"\0" + roce[38:],
        roce[:33] + b"\0" + roce[34:],
        roce[:12] + b"\x08\x06" + roce[14:],
        roce[:20],
    ]
    for frame in roce + bytes(6), *others:
        guest.bridge.send(frame)
    guest.cable.carry_from_bridge(guest.card.core)
    assert [guest.nic.recv(999) for _ in others] == others
    guest.nic.send(roce)
    guest.cable.carry_from_guest()
    assert guest.bridge.recv(999) == roce
    assert guest.statistics()[7:9] == [1, len(roce) - 14]


def test_qemus_messages_reach_memory_and_registers_and_interrupts_go_back(guest):
    (qemu, connection), (qtest, ours) = socket.socketpair(), socket.socketpair()
    with qemu, connection, qtest, ours, open(os.memfd_create("ram"), "r+b", buffering=0) as memory:
        proxy = Proxy(connection, ours, guest.function, guest.ram)

        def tell(command, body, *files):
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", files))]
            qemu.sendmsg([struct.pack("<i4xQ", command, len(body)) + body], rights)
            proxy.serve_one()

        memory.write(bytes(4096) + DATA[:4096])
        tell(0, struct.pack("<Q56xQ56xQ56x", 1 << 32, 4096, 4096), memory.fileno())
        assert guest.ram.read((1 << 32) + 5, 3) == DATA[5:8]
        tell(5, struct.pack("<Q8xI4x", driver.REGISTERS + 0x0C, 4))
        assert struct.unpack("<i4xQQ", qemu.recv(99)) == (1, 8, 1)
        guest.card.interrupts.add(1)
        assert not proxy.send_interrupts()
        assert qtest.recv(99) == b"writel 0xfee00000 0x21\n"
        qemu.close()
        with pytest.raises(EOFError):
            proxy.serve_one()
