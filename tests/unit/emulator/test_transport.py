"""Transport behaviour beyond what the recordings show."""

import ast
import errno
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import Address, Connection
from rdmacheck.lab.emulator import core
from rdmacheck.lab.emulator.core.packets import decode
from tests.unit.emulator.network import Network
from tests.unit.emulator.traffic import IMMEDIATE, Pair, nonzero, statuses, wait_for


@pytest.fixture
def network():
    return Network("rxe-7.3", "rxe-7.3")


def test_the_core_imports_nothing_that_does_io():
    imported = set()
    for path in Path(core.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module)
    assert imported == {
        "__future__",
        "abc",
        "collections",
        "contextlib",
        "errno",
        "errors",
        "functools",
        "mmap",
        "random",
        "struct",
        "typing",
        "zlib",
    }


@pytest.mark.parametrize(("transport", "op"), [("rc", "send"), ("rc", "write"), ("rc", "read"), ("uc", "send")])
def test_psns_wrap_in_the_middle_of_a_message(network, transport, op):
    pair = Pair(*network, transport, size=300 * 256, mtu=256, psn=0xFFFFFF - 100)
    pair.expect(2)
    assert statuses(pair.do(op, 2)) == ["success"] * 2
    assert pair.arrived()
    assert {0xFFFFFF, 0} <= {decode(frame).psn for _, frame in network.take_frames()}
    assert not any(node.counters()["completer_retry_err"] for node in network)


def test_no_more_than_129_packets_go_unacknowledged(network):
    network.lose("n2", 1, 0)
    pair = Pair(*network, size=500 * 256, mtu=256)
    pair.sender.post_send([pair.request("write")])
    assert sum(node == "n1" for node, _ in network.take_frames()) == 129


@given(
    seed=st.integers(0, 1 << 30),
    ops=st.lists(st.sampled_from(["send", "send_imm", "write_imm", "read", "fetch_add"]), min_size=1, max_size=25),
    size=st.integers(0, 20000),
    psn=st.sampled_from([0, 0xFFFFF0]),
)
def test_rc_does_everything_once_and_in_order_through_loss_duplication_and_delay(seed, ops, size, psn):
    network, dice, held = Network("rxe-7.3", "rxe-7.3"), random.Random(seed), []

    def meddle(_, datagram):
        fate = dice.random()
        if fate < 0.03:
            held.append(datagram)
        late = [held.pop(0)] if held and fate > 0.8 else []
        return ([] if fate < 0.08 else [datagram] * (1 + (fate < 0.12))) + late

    network.meddle = meddle
    source, target = network
    pair = Pair(source, target, size=size, mtu=256, psn=psn, timeout=10, retry_count=7)
    counter, fetched, copy = target.register(8), source.register(8 * len(ops)), source.register(size)
    pair.remote.buffer[:size] = pair.local.buffer[:size]
    pair.expect(len(ops))
    requests = [pair.request(op, id=number) for number, op in enumerate(ops)]
    for number, op in enumerate(ops):
        if op == "read":
            requests[number] = requests[number]._replace(memory=copy)
        elif op == "fetch_add":
            place = {"remote_address": counter.address, "rkey": counter.rkey, "memory": fetched, "offset": 8 * number}
            requests[number] = requests[number]._replace(length=8, compare_add=1, **place)
    pair.sender.post_send(requests)

    done = wait_for(pair.sender, len(ops))
    assert [(each.id, each.status) for each in done] == [(number, "success") for number in range(len(ops))]
    expected = [None if op == "send" else IMMEDIATE for op in ops if op not in ("read", "fetch_add")]
    assert [(each.length, each.immediate) for each in pair.receiver.poll(0)] == [(size, each) for each in expected]
    assert pair.arrived()
    assert "read" not in ops or copy.buffer == pair.local.buffer[:size]
    originals = [memoryview(fetched.buffer).cast("Q")[n] for n, op in enumerate(ops) if op == "fetch_add"]
    assert [*originals, memoryview(counter.buffer).cast("Q")[0]] == list(range(len(originals) + 1))


def test_compare_and_swap_swaps_only_on_a_match(network):
    pair = Pair(*network, size=8)
    local, remote = memoryview(pair.local.buffer).cast("Q"), memoryview(pair.remote.buffer).cast("Q")
    remote[0] = 5
    pair.do("cmp_swap", compare_add=4, swap=9)
    assert (local[0], remote[0]) == (5, 5)
    pair.do("cmp_swap", compare_add=5, swap=2**64 - 1)
    pair.do("fetch_add", compare_add=3)
    assert (local[0], remote[0]) == (2**64 - 1, 2)


@pytest.mark.parametrize("op", ["send", "write_imm"])
def test_a_message_waits_for_a_late_receive(network, op):
    pair = Pair(*network, rnr_retry=7)
    pair.sender.post_send([pair.request(op)] * 2)
    assert pair.sender.poll(1) == []
    pair.expect(2)
    assert statuses(wait_for(pair.sender, 2)) == ["success"] * 2
    assert pair.arrived()
    sender, receiver = (node.counters() for node in network)
    assert sender["rcvd_rnr_err"] == receiver["send_rnr_err"] > 7


@pytest.mark.parametrize(("code", "seconds"), [(0, 0.65536), (31, 0.49152), (24, 0.04096), (1, 0.004)])
def test_the_rnr_timer_follows_its_code(network, code, seconds):
    assert statuses(Pair(*network, size=1, rnr_retry=1, min_rnr_timer=code).do("send")) == ["rnr_retry_exc_err"]
    assert network.now == pytest.approx(seconds)


def test_timeout_zero_waits_for_ever(network):
    network.lose("n1", 1, 0)
    pair = Pair(*network, size=1, timeout=0)
    pair.sender.post_send([pair.request("write")])
    assert pair.sender.poll(1e6) == []
    assert len(network.take_frames()) == 1


@pytest.mark.parametrize(
    ("op", "changes", "status"),
    [
        ("write", {"rkey": 99}, "rem_access_err"),
        ("read", {"remote_address": (1 << 40) + 41}, "rem_access_err"),
        ("write", {"remote_address": (1 << 40) - 1}, "rem_access_err"),
        ("fetch_add", {"remote_address": (1 << 40) + 4, "length": 8}, "rem_inv_req_err"),
        ("send", {"offset": 1}, "wr_flush_err"),
    ],
)
def test_a_bad_request_fails_and_flushes_those_behind_it(network, op, changes, status):
    pair = Pair(*network)
    assert statuses(pair.do(op, 2, **changes)) == [status, "wr_flush_err"]
    assert statuses(pair.do("write")) == ["wr_flush_err"]
    assert not any(pair.remote.buffer)


def test_a_send_that_overruns_its_receive_fails_at_both_ends(network):
    pair = Pair(*network)
    pair.expect(2, length=2000)
    assert statuses(pair.do("send")) == ["rem_inv_req_err"]
    assert statuses(pair.receiver.poll(0)) == ["rem_inv_req_err", "wr_flush_err"]
    assert not any(pair.remote.buffer[2000:])


def test_a_datagram_that_overruns_its_receive_is_dropped_and_leaves_it_posted(network):
    pair = Pair(*network, "ud", size=100)
    pair.expect(length=139)
    pair.do("send")
    pair.do("send", length=99)
    assert [each.length for each in pair.receiver.poll(0)] == [139]


@pytest.mark.parametrize(("transport", "op"), [("uc", "read"), ("ud", "write")])
def test_an_operation_that_the_transport_lacks_sends_nothing(network, transport, op):
    assert statuses(Pair(*network, transport, size=8).do(op)) == ["wr_flush_err"]
    assert network.take_frames() == []


@pytest.mark.parametrize(("error", "counted"), [(errno.EPERM, {"send_err": 1}), (errno.ENETUNREACH, {})])
def test_a_packet_that_the_ip_stack_refuses_fails_the_queue_pair(network, error, counted):
    network.nodes["n1"].send_error = error
    assert statuses(Pair(*network).do("send")) == ["wr_flush_err"]
    assert nonzero(network.nodes["n1"].counters()) == counted


def test_a_connected_queue_pair_ignores_other_senders():
    first, second, stranger = Network(*["rxe-7.3"] * 3)
    pair, memory = Pair(first, second), stranger.register(8)
    intruder = stranger.create_queue_pair("rc", 1)
    intruder.connect(Connection(stranger.address_of(second.gid()), pair.receiver.number, 1024, send_psn=0x100))
    intruder.post_send([pair.request("write", memory=memory, length=8)])
    assert statuses(wait_for(intruder, 1)) == ["retry_exc_err"]
    assert nonzero(second.counters()) == {}


@pytest.mark.parametrize(
    "changes",
    [{"mtu": 1500}, {"timeout": 32}, {"retry_count": 8}, {"remote_qpn": 1 << 24}]
    + [{"address": Address("::ffff:192.0.2.12", index)} for index in (2, 9)],
)
def test_an_impossible_connection_is_refused(network, changes):
    source, target = network
    with pytest.raises(OSError, match="Invalid argument"):
        source.create_queue_pair("rc", 1).connect(
            Connection(source.address_of(target.gid()), 17, 1024)._replace(**changes)
        )


@pytest.mark.parametrize(("mtu", "active"), [(68, 256), (1103, 512), (1500, 1024), (4175, 2048), (4176, 4096)])
def test_the_active_mtu_leaves_room_for_headers(mtu, active):
    assert Network("rxe-7.3", mtu=mtu).nodes["n1"].device.active_mtu == active
