"""Which drivers let a flow label choose the UDP source port, and so the path through a routed fabric."""

import pytest

from tests.unit.emulator.network import Network
from tests.unit.emulator.recordings import udp_part
from tests.unit.emulator.traffic import Endpoint, Pair


def source_ports(network, node):
    return [int.from_bytes(udp_part(frame)[:2]) for sender, frame in network.take_frames() if sender == node.name]


def port_for(profile, transport, label, ip=4):
    network = Network(profile, profile)
    source, target = network
    source.flow_label = label
    pair = Pair(source, target, transport, size=1, ip=ip)
    pair.expect()
    pair.do("send")
    (port,) = source_ports(network, source)
    return port


@pytest.mark.parametrize("ip", [4, 6])
@pytest.mark.parametrize(
    ("profile", "transport"),
    [(profile, "rc") for profile in ("rxe-7.3", "rxe-6.12", "erdma", "mlx5", "irdma")]
    + [("mlx5", "uc"), ("mlx5", "ud"), ("erdma", "ud")],
)
def test_a_label_is_folded_into_the_port(profile, transport, ip):
    ports = [port_for(profile, transport, label, ip) for label in (1, 16383, 16384, 0xFFFFF)]
    assert ports == [49153, 65535, 49153, 0xFFC0]


@pytest.mark.parametrize(
    ("profile", "transport"), [("bnxt_re", "rc"), ("bnxt_re", "ud"), ("rxe-7.3", "ud"), ("irdma", "ud")]
)
def test_some_drivers_ignore_the_label(profile, transport):
    assert port_for(profile, transport, 0) == port_for(profile, transport, 77)


@pytest.mark.parametrize("profile", ["rxe-7.3", "mlx5", "irdma"])
def test_with_no_label_the_port_comes_from_both_queue_pair_numbers(profile):
    assert port_for(profile, "rc", 0) == 49152 + 17 * 17


def test_acknowledgements_take_the_label_of_their_own_end():
    network = Network("mlx5", "mlx5")
    source, target = network
    source.flow_label, target.flow_label = 1, 2
    Pair(source, target, size=1).do("write")
    assert source_ports(network, target) == [49154]


def test_mlx5_draws_a_port_for_each_unlabelled_ud_address():
    network = Network("mlx5", "mlx5")
    source, target = network
    endpoint = Endpoint(source)
    for ip in (4, 4, 6):
        endpoint.send(target.gid(ip), b"x", qpn=99)
    first, again, other = source_ports(network, source)
    assert first == again != other
