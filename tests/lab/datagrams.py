"""Numbered UDP datagrams between two nodes, to see what the network does with no RDMA involved."""

import json
import shlex
import subprocess

GROUP4, GROUP6 = "239.77.0.1", "ff0e::77:1"
ROCE_PORT = 4791

# Waits for the expected number, and once the sender has finished, a little longer for any that should not come.
_RECEIVER = f"""
import select, socket, struct, sys
port, expected = map(int, sys.argv[1:])
index = socket.if_nametoindex("data0")
four, six = socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
six.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
four.bind(("", port))
six.bind(("", port))
four.setsockopt(0, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("{GROUP4}") + struct.pack("Ii", 0, index))
group = socket.inet_pton(socket.AF_INET6, "{GROUP6}") + struct.pack("I", index)
six.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group)
print("ready", flush=True)
numbers, sources = [], [four, six, sys.stdin]
while ready := select.select(sources, [], [], 30 if sys.stdin in sources or len(numbers) < expected else 0.1)[0]:
    for source in ready:
        sources.remove(source) if source is sys.stdin else numbers.append(int(source.recv(10000)))
print(sorted(numbers))
"""

_SENDER = """
import socket, sys
port, count, size = map(int, sys.argv[1:4])
addresses = sys.argv[4:]
for number in range(count):
    address = addresses[number % len(addresses)]
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(str(number).ljust(size).encode(), (address, port))
"""


def unicast(lab, node):
    return [lab.node(node).data_address, lab.node(node).data_address6]


def assert_arrivals(lab, sender, receiver, expected, *, to=None, count=10, size=32, port=ROCE_PORT):
    """Send datagrams 0 to count - 1, to the addresses in turn (by default the receiver's IPv4 and IPv6)."""
    expected = list(expected)
    listen = shlex.join(["python3", "-IS", "-c", _RECEIVER, str(port), str(len(expected))])
    command = [*lab.ssh_command(receiver), listen]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as listener:
        assert listener.stdout.readline() == "ready\n"
        lab.run(sender, ["python3", "-IS", "-c", _SENDER, port, count, size, *(to or unicast(lab, receiver))])
        arrived = json.loads(listener.communicate(timeout=120)[0])
    assert arrived == expected, f"{sender} -> {receiver}: got {arrived}, expected {expected}"


def assert_healthy(lab, sender, receiver):
    """Unicast and multicast of both IP versions arrive once, in frames that need the full MTU."""
    to = [*unicast(lab, receiver), GROUP4, GROUP6]
    assert_arrivals(lab, sender, receiver, range(8), to=to, count=8, size=lab.spec.mtu - 48)
    assert_arrivals(lab, sender, receiver, range(60), count=60)
