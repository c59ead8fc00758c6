"""A job's class, service level and partition reach the traffic that does not use its own queue pairs."""

import contextlib
import errno
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma import by_ud, by_umad
from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios import multicast, pma
from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios import perftest as floors
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic import perftest
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.end import End
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import VerbsError

PORT = {"device": "mlx5_0", "port": 1, "link_layer": "InfiniBand", "lid": 5, "needs_grh": True}
PORT["gids"] = {"4": {"gid": "fe80::1", "index": 0}}
PEER = {"gid": "fe80::2", "lid": 7}


def end_of(index, **job):
    job |= {"traffic_class": 106, "service_level": 3, "pkey_index": 2, "ends": [PORT, PORT]}
    party = SimpleNamespace(
        waiting=contextlib.nullcontext, index=index, exchange=lambda *_: [PEER, PEER], address_of=lambda _: "127.0.0.1"
    )
    return End(job, PORT, None, party, Mock())


def test_a_get_from_a_queue_pair_is_in_the_jobs_partition(monkeypatch):
    device = Mock(**{"create_queue_pair.side_effect": VerbsError(errno.EINVAL, "that is far enough")})
    monkeypatch.setattr(by_ud, "open_device", lambda *_: device)
    pma.run(end_of(0, route="ud"))
    assert device.create_queue_pair.call_args.args[-1] == 2


def test_a_get_through_umad_takes_the_jobs_path(monkeypatch):
    library, packets = by_umad.load_libibumad(), []
    for name in ("umad_open_port", "umad_register", "umad_close_port", "umad_set_pkey"):
        setattr(library, name, Mock(return_value=0))
    library.umad_send = lambda _handle, _agent, packet, *_: packets.append(packet) or -1
    monkeypatch.setattr(by_umad, "load_libibumad", lambda: library)
    pma.run(end_of(0, route="umad"))
    (packet,) = packets
    address = library.umad_get_mad_addr(packet).contents
    assert (address.lid, address.sl, address.grh_present, address.traffic_class) == (7, 3, 1, 106)
    library.umad_set_pkey.assert_called_once_with(packet, 2)


@pytest.mark.parametrize(("asks_twice", "extended_gets"), [(False, 1), (True, 2)])
def test_the_extended_counters_are_asked_for_twice_where_the_job_says_so(monkeypatch, asks_twice, extended_gets):
    client = Mock(**{"get.side_effect": lambda attribute, *_: {"status": "ok", "attribute": attribute}})
    monkeypatch.setattr(pma, "PmaClient", lambda *_, **__: contextlib.nullcontext(client))
    end = end_of(0, asks_twice=asks_twice)
    pma.run(end)
    asked = [answer["attribute"] for answer in end.evidence["answers"]]
    assert asked == ["class_port_info", "port_counters", *["port_counters_extended"] * extended_gets]


def test_a_group_is_joined_on_the_interface_that_has_the_gid_as_a_vlan_does():
    def is_joined():
        return "FDFCFBEF" in Path("/proc/net/igmp").read_text()

    port = {"link_layer": "Ethernet", "netdev": "absent0", "gids": {"4": {"gid": "::1", "index": 0, "netdev": "lo"}}}
    job = {"id": 0, "group": "239.251.252.253", "count": 1, "size": 64, "phases": []}
    member = multicast._Member(End(job, port, Mock(), Mock(), Mock()))
    member.set_ip_membership(True)
    assert is_joined()
    member.set_ip_membership(False)
    assert not is_joined()


def test_both_ends_of_a_floor_take_the_jobs_path_and_the_server_its_port(monkeypatch):
    server, client = Mock(return_value=contextlib.nullcontext(Mock())), Mock(return_value={"gbps": 9.5})
    for name, stand_in in {"available": lambda: True, "Server": server, "run_client": client}.items():
        monkeypatch.setattr(perftest, name, stand_in)
    for index in (0, 1):
        floors.run(end_of(index, measure="bandwidth", size=4096, count=100, timeout=5, tcp_port=18515))
    assert server.call_args.args[-2:] == (perftest.Path(106, 3, 2), 18515)
    assert client.call_args.args[-1] == perftest.Path(106, 3, 2)
