"""Which answers the ud route accepts, on a scripted device that reuses queue pair numbers as soon as it can."""

import errno
import itertools
import mmap
import socket
import time

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma import by_ud as pma_ud
from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma.client import PmaClient
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import (
    Address,
    Completion,
    Memory,
    PortInfo,
    VerbsError,
)

PEER = Address("::ffff:192.0.2.12", 1)
#: What Linux 7.3 sent for PortCountersExtended: a zeroed header, then the data.
RXE_ANSWER = (
    bytes(72) + bytes.fromhex("0000000000004db9 0000000000013870 0000000000000160 0000000000000386") + bytes(152)
)


def well_formed(request, status=0):
    return request[:3] + b"\x81" + status.to_bytes(2) + request[6:24] + RXE_ANSWER[24:]


class ScriptedQueuePair:
    def __init__(self, device, number):
        self.device, self.number, self.receives, self.completions = device, number, [], []
        self.post_receive = self.receives.extend

    def activate(self):
        pass

    def post_send(self, requests):
        (send,) = requests
        self.completions.append(Completion(send.id, False, "success", 0))
        self.device.senders.append(self.number)
        self.device.script(self.device, send.memory.buffer[send.offset : send.offset + send.length])

    def poll(self, timeout):
        if not self.completions:
            time.sleep(timeout)
        ready, self.completions = self.completions, []
        return ready

    def close(self):
        del self.device.queue_pairs[self.number]


class ScriptedDevice:
    def __init__(self):
        self.queue_pairs, self.senders, self.script = {}, [], lambda device, request: None
        self.refusal, self.active = None, True

    def query_port(self):
        return PortInfo(self.active, 1024, 0)

    def register(self, size):
        return Memory(mmap.mmap(-1, size), 0, 0, 0)

    def create_queue_pair(self, transport, depth, qkey, pkey_index):
        if self.refusal:
            raise VerbsError(self.refusal, "refused")
        number = next(number for number in itertools.count(16) if number not in self.queue_pairs)
        self.queue_pairs[number] = ScriptedQueuePair(self, number)
        return self.queue_pairs[number]

    def deliver(self, mad, request=-1, source="192.0.2.12", source_qpn=1):
        """To the queue pair number that sent that request, whoever has the number now."""
        queue_pair = self.queue_pairs.get(self.senders[request])
        if queue_pair and queue_pair.receives:
            slot = queue_pair.receives.pop(0)
            if ":" in source:
                header = bytes(8) + socket.inet_pton(socket.AF_INET6, source) + bytes(16)
            else:
                header = bytes(32) + socket.inet_aton(source) + bytes(4)
            slot.memory.buffer[slot.offset : slot.offset + 40 + len(mad)] = header + mad
            queue_pair.completions.append(Completion(slot.id, True, "success", 40 + len(mad), None, source_qpn))

    def close(self):
        self.queue_pairs.clear()


@pytest.fixture
def device(monkeypatch):
    device = ScriptedDevice()
    monkeypatch.setattr(pma_ud, "open_device", lambda name, port: device)
    monkeypatch.setattr(pma_ud, "_last_used", {})
    return device


def get(attribute="port_counters_extended", target=PEER, retries=0, route="auto"):
    with PmaClient("rxe0", route=route, timeout=0.02, retries=retries) as client:
        return client.get(attribute, target)


@pytest.mark.parametrize(("target", "source"), [(PEER, "192.0.2.12"), (Address("fd00::12", 2), "fd00::12")])
def test_a_zeroed_header_is_used_and_reported(device, target, source):
    device.script = lambda device, request: device.deliver(RXE_ANSWER, source=source)

    answer = get(target=target)

    assert (answer["route"], answer["status"], answer["defects"]) == ("ud", "ok", ["zeroed_mad_header"])
    assert list(answer["fields"].values()) == [0x4DB9, 0x13870, 0x160, 0x386, 0, 0, 0, 0]


def test_a_well_formed_answer_has_no_defect(device):
    device.script = lambda device, request: device.deliver(well_formed(request))

    assert (get()["status"], get()["defects"]) == ("ok", [])


@pytest.mark.parametrize("same_client", [True, False])
def test_a_late_answer_is_not_taken_for_the_next_requests(device, same_client):
    with PmaClient("rxe0", timeout=0.02, retries=0) as client:
        assert client.get("port_counters_extended", PEER)["status"] == "timeout"
        device.script = lambda device, request: device.deliver(RXE_ANSWER, request=0)
        if not same_client:
            client.close()
        answer = client.get("port_counters", PEER) if same_client else get("port_counters")

    assert (answer["status"], answer["fields"]) == ("timeout", {})


def test_a_duplicate_of_an_accepted_answer_is_not_taken_for_the_next(device):
    device.script = lambda device, request: device.deliver(RXE_ANSWER, request=0)

    assert [get()["status"], get("port_counters")["status"]] == ["ok", "timeout"]


STRANGERS = {
    "another host": lambda device, request: device.deliver(RXE_ANSWER, source="192.0.2.13"),
    "another queue pair": lambda device, request: device.deliver(RXE_ANSWER, source_qpn=17),
    "cut short": lambda device, request: device.deliver(RXE_ANSWER[:100]),
    "empty": lambda device, request: device.deliver(b""),
    "the request itself": lambda device, request: device.deliver(request),
    "another attribute": lambda device, request: device.deliver(well_formed(request[:17] + b"\x12" + request[18:])),
    "another transaction": lambda device, request: device.deliver(
        well_formed(request[:15] + bytes([request[15] ^ 1]) + request[16:])
    ),
}


@pytest.mark.parametrize("stranger", STRANGERS.values(), ids=STRANGERS)
def test_what_is_not_the_answer_is_passed_over(device, stranger):
    device.script = stranger
    assert get()["status"] == "timeout"

    device.script = lambda device, request: (stranger(device, request), device.deliver(well_formed(request)))
    assert get()["fields"]["port_xmit_data"] == 0x4DB9


@pytest.mark.parametrize(
    ("mad_status", "status", "requests", "reason"),
    [
        (0x000C, "unsupported", 1, "does not support this attribute"),
        (0x0004, "unsupported", 1, "class version"),
        (0x001C, "error", 1, "check the port number"),
        (0x0002, "error", 1, "redirects"),
        (0x0100, "error", 1, "refused"),
        (0x0001, "error", 3, "busy"),
    ],
)
def test_a_refusal_gives_no_values(device, mad_status, status, requests, reason):
    device.script = lambda device, request: device.deliver(well_formed(request, mad_status))

    answer = get(retries=2)

    assert (answer["status"], answer["requests_sent"], answer["fields"]) == (status, requests, {})
    assert reason in answer["reason"]


def test_every_retry_is_counted(device):
    device.script = lambda device, request: len(device.senders) == 3 and device.deliver(RXE_ANSWER)

    answer = get(retries=5)

    assert (answer["status"], answer["requests_sent"], len(device.senders)) == ("ok", 3, 3)


@pytest.mark.parametrize(
    ("state", "target", "reason"),
    [
        ({"refusal": errno.EPERM}, PEER, "CAP_NET_RAW"),
        ({"refusal": errno.EOPNOTSUPP}, PEER, "no UD queue pair"),
        ({"active": False}, PEER, "not active"),
        ({}, None, "needs a peer"),
    ],
)
def test_the_route_says_why_it_cannot_run(device, state, target, reason):
    vars(device).update(state)

    answer = get(target=target, route="ud")

    assert (answer["status"], answer["requests_sent"], device.senders) == ("unavailable", 0, [])
    assert reason in answer["reason"]


def test_the_route_is_never_chosen_without_a_peer(device):
    assert (get(target=None)["route"], device.senders) == ("sysfs", [])


@pytest.mark.parametrize("target", [Address(None), Address("192.0.2.12"), Address(None, lid=0xC001)])
def test_a_bad_target_is_refused(device, target):
    with pytest.raises(ValueError, match="peer"):
        get(target=target)
