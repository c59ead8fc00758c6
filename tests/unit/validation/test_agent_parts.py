"""The agent's payloads and its rendezvous, on loopback."""

import mmap
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.rdmacheck.fabric.plugins.module_utils.agent import process
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic import pulse, rendezvous
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.end import End
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.mailbox import Mailbox
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.payload import Payload
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.rendezvous import (
    JobAbandonedError,
    Party,
    Peers,
)
from tests.lab.support import wait_until


@given(size=st.integers(1, 200_000), number=st.integers(0, 10**8), where=st.floats(0, 0.999))
def test_any_altered_byte_is_found(size, number, where):
    payload, buffer = Payload("seed", size), mmap.mmap(-1, size + 8)
    assert payload.damage(buffer, 8, number)
    payload.write(buffer, 8, number)
    assert payload.damage(buffer, 8, number) is None
    buffer[8 + int(where * size)] ^= 1
    assert f"byte {int(where * size)} " in payload.damage(buffer, 8, number)


def test_swapped_packets_and_stale_messages_are_found():
    payload, buffer = Payload("seed", 2**20), mmap.mmap(-1, 2**20)
    payload.write(buffer, 0, 5)
    assert payload.damage(buffer, 0, 6)
    assert Payload("another run", 2**20).damage(buffer, 0, 5)
    buffer[4096:8192] = buffer[4096 + 65536 : 8192 + 65536]
    assert payload.damage(buffer, 0, 5)


def parties(tokens, seconds=60):
    """One end for each token. None stands for an agent that has died."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in tokens]
    endpoints = {str(index): listener.getsockname() for index, listener in enumerate(listeners)}
    job = {"id": 1, "ends": [{"host": host} for host in endpoints]}
    ends = []
    for index, (token, listener) in enumerate(zip(tokens, listeners, strict=True)):
        if token is None:
            listener.close()
            continue
        mailbox = Mailbox(listener)
        mailbox.token = token
        threading.Thread(target=mailbox.serve, daemon=True).start()
        ends.append(Party(mailbox, Peers(endpoints, 30, time.monotonic() + seconds), job, index))
    return ends


def test_a_large_job_goes_on_without_a_dead_end():
    ends = parties([b"token", None, b"token"])
    with ThreadPoolExecutor() as pool:
        seen = list(pool.map(lambda end: [end.exchange(end.index + step) for step in (0, 10)], ends))
    assert seen == [[{0: 0, 2: 2}, {0: 10, 2: 12}]] * 2


@pytest.mark.parametrize(
    ("tokens", "seconds", "kind"),
    [([b"token", None], 60, "peer_lost"), ([b"token", b"other"], 60, "peer_lost"), ([b"token"] * 2, 0.2, "deadline")],
    ids=["dead", "from another run", "never arrives"],
)
def test_a_pair_ends_without_its_peer(tokens, seconds, kind):
    with pytest.raises(JobAbandonedError) as raised:
        parties(tokens, seconds)[0].exchange()
    assert raised.value.kind == kind


@pytest.mark.parametrize(("seconds_a_poll", "has_arrived"), [(5.0, True), (0.2, False)], ids=["starved", "running"])
def test_a_wait_for_packets_runs_out_only_while_the_node_runs(monkeypatch, seconds_a_poll, has_arrived):
    clock, arrived = SimpleNamespace(now=0.0, polls=0), []
    monkeypatch.setattr(pulse, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def poll(_timeout):
        """The kernel gets round to the packet by the twentieth poll."""
        clock.now, clock.polls = clock.now + seconds_a_poll, clock.polls + 1
        return ["completion"] * (clock.polls == 20)

    end = End({}, {}, Mock(), Mock(), None)
    waited = end.poll_until(lambda: bool(arrived), [SimpleNamespace(poll=poll)], lambda *seen: arrived.append(seen), 3)
    assert waited is has_arrived


def test_an_end_that_is_held_up_meanwhile_finds_the_silent_peers_of_its_later_jobs(monkeypatch):
    monkeypatch.setattr(rendezvous, "LONG_WAIT_SECONDS", 0)
    held_up, late = parties([b"token"] * 2)
    peers = held_up._peers
    with socket.create_server(("127.0.0.1", 0)) as frozen, ThreadPoolExecutor() as pool:
        peers.endpoints["frozen"], peers.timeout = frozen.getsockname(), 5
        waiting = pool.submit(held_up.exchange, "early")
        wait_until(lambda: peers.lost, "the peer to be given up")
        assert late.exchange("late") == waiting.result() == {0: "early", 1: "late"}
    assert list(peers.lost) == ["frozen"]


def test_a_device_that_hangs_in_the_survey_is_an_error_of_a_host_that_still_answers(monkeypatch):
    monkeypatch.setattr(process, "survey_ports", lambda *_: time.sleep(60))
    monkeypatch.setattr(process, "_SURVEY_SECONDS", 0.1)
    with pytest.raises(OSError, match="its RDMA devices could not be surveyed: a read did not return"):
        process.survey({})
