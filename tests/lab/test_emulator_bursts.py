"""Packets that leave in one system call arrive, and fail, as those that leave one by one."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import json, select, socket, sys
from rdmacheck.lab.emulator.core.packets import Route
from rdmacheck.lab.emulator.wire import Wire

address = socket.inet_pton(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, sys.argv[1])
wire, route = Wire("lo", 1, True, 1 << 20), Route(address, address, 17, 0xC000)
outcomes = []
for count, too_long in (3, None), (20, None), (3, 0), (20, 0), (3, 2), (20, 2):
    datagrams = [route.encode(4, psn, bytes(2000 if psn == too_long else psn)) for psn in range(count)]
    (taken, error), arrived = wire.send(address, datagrams), []
    while len(arrived) < taken and select.select(wire.data_sockets, [], [], 30)[0]:
        wire.drain(arrived.extend)
    outcomes.append([taken, bool(error), sorted(arrived) == sorted(datagrams[:taken])])
print(json.dumps(outcomes))
"""


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_burst_stops_at_the_packet_that_the_kernel_refuses(address):
    alone = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up mtu 1500; exec "$@"', "sh"]
    printed = subprocess.check_output([*alone, sys.executable, "-c", SCRIPT, address], timeout=300)
    whole = [[3, False, True], [20, False, True]]
    assert json.loads(printed) == whole + [[0, True, True]] * 2 + [[2, True, True]] * 2
