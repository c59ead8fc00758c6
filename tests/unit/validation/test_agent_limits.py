"""What an agent must bear on a real node: files that vanish, calls that block, and thousands of peers."""

import subprocess
import sys
import threading
import time
from unittest.mock import Mock

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.agent import process
from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios import transfer
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.mailbox import Mailbox
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.rendezvous import Party, Peers
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.cm import NotConnectedError
from rdmacheck.engine import bundle
from tests.lab.support import wait_until


def test_an_agent_loads_all_its_code_before_ansible_deletes_the_modules_files():
    code = f"import sys, {process.__name__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    shipped = {name.partition(".")[2] for name in bundle._sources("agent.process")}
    assert "pma.by_ud" in shipped
    assert shipped - {name.partition("module_utils.")[2] for name in loaded} == set()


@pytest.mark.parametrize("is_iwarp", [True, False])
def test_the_wait_of_siw_for_a_tcp_connection_is_not_held_against_its_device(is_iwarp):
    job = {"id": 1, "transport": "rc", "op": "send", "size": 64, "ends": [{"host": "a"}]}
    party = Party(Mailbox(None), Peers({}, 30, time.monotonic() + 600), job, 0)
    party.exchange = lambda value=None: {0: value, 1: ["192.0.2.1", 1]}
    is_watched = []

    def request(*_):
        is_watched.append(not party.pulse.waits)
        raise NotConnectedError("unreachable")

    end = Mock(job=job, party=party, evidence={}, is_iwarp=is_iwarp)
    end.connection_manager().request = request
    side = transfer._Requester(end)
    side.queue_pair = Mock()
    assert not side._connect_through_cm({"timeout": 18, "retry_count": 6})
    assert (is_watched, end.evidence["errors"]) == ([not is_iwarp], {"rdma_cm_unreachable": 1})


def test_a_host_with_thousands_of_peers_greets_them_all_but_not_all_at_once():
    peers = Peers({f"gpu{number}": () for number in range(2000)}, 30, time.monotonic() + 600)
    greeted, may_answer = {}, threading.Event()

    def greet(host, _token):
        greeted[host] = threading.get_ident()
        may_answer.wait(60)

    peers._greet = greet
    peers.greet_all(b"token")
    may_answer.set()
    wait_until(lambda: greeted.keys() == peers.endpoints.keys(), "every greeting")
    assert len(set(greeted.values())) <= 100


def test_an_agent_may_open_as_many_connections_as_its_host_allows():
    code = f"""
import resource, socket
from {process.__name__} import _Agent
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (64, most))
_Agent({{"run": "", "idle_timeout": 0}}, [], b"", type("Mailbox", (), {{"serve": int}})).serve(socket.socket())
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0] == most)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60).stdout == "True\n"


def test_a_port_that_hung_in_the_first_round_is_not_read_in_the_second(monkeypatch):
    port = {"device": "mlx5_0", "port": 1, "emulated": "rxe", "link": "as surveyed"}
    agent = process._Agent({"run": "", "idle_timeout": 60}, [port], b"\0", Mock())
    rounds = [Mock(is_stuck=lambda _port: True), Mock(is_stuck=lambda _port: False)]
    monkeypatch.setattr(process, "Schedule", Mock(side_effect=rounds))
    monkeypatch.setattr(process, "link_state", lambda _port: "read")
    for job in (0, 1):
        agent._begin({"jobs": [{"id": job}], "sealed_token": "00", "deadline": 60})
        assert agent._idle.wait(60)
        assert agent._evidence(0)["links"] == ["as surveyed"]
