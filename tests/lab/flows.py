"""UDP flows between two ports of a lab, told apart by source port: where they go, and how much of each arrives."""

import json
import shlex
import subprocess
from collections import Counter

from tests.lab.datagrams import ROCE_PORT

SOURCE_PORTS = range(49153, 49177)
WITHOUT_CAPABILITIES = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--bounding-set=-all"]

_OPEN = """
import json, select, socket, sys
def open_at(address, port):
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind((address, port))
    return sock
job = json.loads(sys.argv[1])
"""

_TRACER = f"""{_OPEN}
def hop(port, ttl):
    with open_at(job["source"], port) as probe:
        is_six = probe.family == socket.AF_INET6
        level, errors, limit = (41, 25, socket.IPV6_UNICAST_HOPS) if is_six else (0, 11, socket.IP_TTL)
        probe.setsockopt(level, errors, 1)
        probe.setsockopt(level, limit, ttl)
        probe.sendto(b"", (job["destination"], {ROCE_PORT}))
        assert select.select([probe], [], [], 20)[0], f"hop {{ttl}} from port {{port}} did not answer"
        ((_, _, error),) = probe.recvmsg(1, 512, socket.MSG_ERRQUEUE)[1]
        return socket.inet_ntop(probe.family, error[24:40] if is_six else error[20:24])
print(json.dumps([[hop(port, ttl) for ttl in (1, 2, 3)] for port in job["ports"]]))
"""

_RECEIVER = f"""{_OPEN}
sock = open_at(job["destination"], job["to_port"])
print("ready", flush=True)
ports, sources = [], [sock, sys.stdin]
while ready := select.select(sources, [], [], 60 if sys.stdin in sources else 0.1)[0]:
    ports.append(sock.recvfrom(1)[1][1]) if sock in ready else sources.remove(sys.stdin)
print(ports)
"""

_SENDER = f"""{_OPEN}
for port in job["ports"]:
    with open_at(job["source"], port) as sock:
        for _ in range(job["count"]):
            sock.sendto(bytes(job["size"]), (job["destination"], job["to_port"]))
"""


class Flows:
    def __init__(self, lab, sender, receiver, version, rails=(0, 0)):
        self.lab, self.sender, self.receiver = lab, sender, receiver
        family = (4, 6).index(version)
        self._ends = {
            "source": lab.node(sender).ports[rails[0]].end.addresses[family],
            "destination": lab.node(receiver).ports[rails[1]].end.addresses[family],
        }

    def _command(self, script, **job):
        return ["python3", "-IS", "-c", script, json.dumps({**self._ends, **job})]

    def trace(self, ports=SOURCE_PORTS):
        """The addresses that answer for leaf, spine and leaf, by source port."""
        command = [*WITHOUT_CAPABILITIES, *self._command(_TRACER, ports=list(ports))]
        return dict(zip(ports, json.loads(self.lab.run(self.sender, command).stdout), strict=True))

    def spines(self, ports=SOURCE_PORTS):
        """The spine that each source port is traced through."""
        owners = {address: link.spine for link in self.lab.topology.links for address in link.spine_end.addresses}
        return {port: owners[hops[1]] for port, hops in self.trace(ports).items()}

    def send(self, ports=SOURCE_PORTS, *, count=1, size=32, to_port=ROCE_PORT):
        """How many datagrams arrived, by source port."""
        listen = [*self.lab.ssh_command(self.receiver), shlex.join(self._command(_RECEIVER, to_port=to_port))]
        with subprocess.Popen(listen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as listener:
            assert listener.stdout.readline() == "ready\n"
            job = {"ports": list(ports), "count": count, "size": size, "to_port": to_port}
            self.lab.run(self.sender, self._command(_SENDER, **job))
            return Counter(json.loads(listener.communicate(timeout=120)[0]))

    def arriving(self, **options):
        return set(self.send(**options))


def read_pcap(path, display_filter, *fields):
    """The fields of each matching frame, as tshark reads them."""
    columns = [word for field in fields for word in ("-e", field)]
    command = ["tshark", "-n", "-r", path, "-Y", display_filter, "-T", "fields", *columns]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return [tuple(line.split("\t")) for line in done.stdout.splitlines()]
