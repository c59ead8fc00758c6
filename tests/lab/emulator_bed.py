"""Real daemons in network namespaces on one bridge, which a test drives from its own process, with no ssh."""

import contextlib
import json
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.emulator import EmulatedDevice
from rdmacheck.lab.zipapp import build_emulator
from tests.lab.support import wait_until
from tests.unit.emulator.traffic import Node

#: The default of net.core.rmem_max, which is all that an unprivileged lab gets on most kernels.
USUAL_BUFFER = 212992
ALL_PROTOCOLS, SOL_PACKET, PACKET_IGNORE_OUTGOING = 3, 263, 23
ADD_NODE = """
ip netns add {name}
ip link add tap{number} mtu {mtu} type veth peer name eth0 mtu {mtu} address 52:54:00:00:00:1{number} netns {name}
ip link set tap{number} master bridge up
nsenter --net=/run/netns/{name} sysctl -qw net.ipv6.conf.eth0.accept_dad=0 net.ipv6.conf.eth0.keep_addr_on_down=1
ip -n {name} address add {ipv4}/24 dev eth0
ip -n {name} address add {ipv6}/64 dev eth0 nodad
ip -n {name} link set eth0 up
"""


class BedNode(Node):
    def __init__(self, bed, number):
        super().__init__(number)
        self.bed, self.number = bed, number
        self.sysfs, self.run_dir = bed.directory / self.name / "infiniband", bed.directory / self.name / "run"
        self.sysfs.mkdir(parents=True)
        self.verbs_socket, self.netlink_socket = str(self.run_dir / "verbs.sock"), str(self.run_dir / "netlink.sock")
        self.verbs = None

    def run(self, command, check=True):
        return self.bed.run(command, self.name, check)

    def socket(self, *arguments):
        return self.bed.socket(*arguments, node=self.name)

    def command(self, verb, *arguments):
        place = ("--netdev", "eth0", "--sysfs", self.sysfs) if verb in ("start", "run") else ()
        words = (sys.executable, self.bed.zipapp, verb, "--run-dir", self.run_dir, *place, *arguments)
        return shlex.join(map(str, words))

    def emulator(self, *arguments, check=True):
        return self.run(self.command(*arguments), check)

    def start(self, profile="rxe-7.3", *arguments):
        self.emulator("start", "--profile", profile, "--receive-buffer", USUAL_BUFFER, *arguments)
        self.pid = self.status()["pid"]
        (self.device,) = self.sysfs.iterdir()
        self.port = self.device / "ports" / "1"
        self.verbs = EmulatedDevice(self.verbs_socket)

    def status(self):
        return json.loads(self.emulator("status").stdout)

    def process_status(self, field):
        return int(self.run(f"grep '^{field}:' /proc/{self.pid}/status").stdout.split()[1])

    def counters(self):
        self.verbs.query_port()
        files = {path.name: path for path in self.port.glob("hw_counters/*") if path.name != "lifespan"}
        files.update({f"counters/{path.name}": path for path in self.port.glob("counters/*")})
        return {name: int(path.read_text()) for name, path in files.items()}

    @contextlib.contextmanager
    def joined(self, gid):
        group, ipv4 = socket.inet_pton(socket.AF_INET6, gid), gid.startswith("::ffff:")
        index = struct.pack("i", int(self.run("ip -o link show eth0").stdout.split(":")[0]))
        with self.socket(socket.AF_INET if ipv4 else socket.AF_INET6, socket.SOCK_DGRAM) as sock:
            if ipv4:
                sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group[12:] + bytes(4) + index)
            else:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group + index)
            yield

    @contextlib.contextmanager
    def firewall(self, hook, action):
        rules = f"table inet test {{ chain c {{ type filter hook {hook} priority 0; udp dport 4791 {action}; }}; }}"
        self.run(f"nft {shlex.quote(rules)}")
        try:
            yield
        finally:
            self.run("nft delete table inet test")


class Bed:
    """A profile of None leaves that node without a daemon. Everything ends with the `with` block."""

    def __init__(self, *profiles, mtu=1500):
        self._exits = contextlib.ExitStack()
        self._profiles, self._mtu = profiles, mtu
        self._taps = {}

    def __enter__(self):
        with contextlib.ExitStack() as self._exits:
            self._start_keeper()
            self.run("mount -t tmpfs run /run; ip link add bridge up type bridge mcast_snooping 0")
            nodes = [BedNode(self, number) for number in range(1, len(self._profiles) + 1)]
            self.nodes = {node.name: node for node in nodes}
            for node in nodes:
                self.run(ADD_NODE.format(mtu=self._mtu, **vars(node)))
                self._exits.callback(lambda node=node: node.verbs and node.verbs.close())
            self.wait_for_links()
            for node, profile in zip(nodes, self._profiles, strict=True):
                if profile:
                    node.start(profile)
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def __iter__(self):
        return iter(self.nodes.values())

    def _start_keeper(self):
        # In memory, as a lab's sysfs is, and short enough for socket paths.
        self.directory = Path(tempfile.mkdtemp(prefix="emulator-", dir="/dev/shm"))
        self._exits.callback(shutil.rmtree, self.directory)
        self.directory.chmod(0o755)
        self.zipapp = self.directory / "emulator.pyz"
        self.zipapp.write_bytes(build_emulator())
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(150)
        unshare = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        keeper = [sys.executable, "-I", Path(__file__).with_name("emulator_keeper.py"), str(theirs.fileno())]
        with theirs:
            process = subprocess.Popen([*unshare, *keeper], pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        self._exits.callback(process.wait, 150)
        self._exits.callback(self._channel.close)

    def wait_for_links(self):
        wait_until(lambda: self.run("bridge link").stdout.count("forwarding") == len(self.nodes), "the bridge")
        for node in self:
            wait_until(lambda node=node: "fe80:" in node.run("ip -6 address show dev eth0").stdout, "IPv6")

    def run(self, command, node=None, check=True):
        self._channel.send(json.dumps({"node": node, "command": f"set -e\n{command}"}).encode())
        done = subprocess.CompletedProcess(command, *json.loads(self._channel.recv(1 << 17)))
        assert not (check and done.returncode), done
        return done

    def socket(self, *arguments, node=None):
        self._channel.send(json.dumps({"node": node, "socket": arguments}).encode())
        return socket.socket(*arguments, fileno=socket.recv_fds(self._channel, 16, 1)[1][0])

    def take_ethernet_frames(self):
        """The RoCE frames that each node has put on the bridge since the last call. The first call starts that."""
        frames = []
        for node in self:
            tap = self._taps.get(node.name) or self._open_tap(node)
            with contextlib.suppress(BlockingIOError):
                while frame := tap.recv(1 << 14):
                    protocol, udp = (23, 34) if frame[12:14] == b"\x08\x00" else (20, 54)
                    if frame[protocol] == socket.IPPROTO_UDP and frame[udp + 2 : udp + 4] == (4791).to_bytes(2):
                        frames.append((node.name, frame))
        return frames

    def take_frames(self):
        return [(node, frame[14:]) for node, frame in self.take_ethernet_frames()]

    def _open_tap(self, node):
        tap = self._taps[node.name] = self._exits.enter_context(self.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        tap.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        tap.bind((f"tap{node.number}", ALL_PROTOCOLS))
        tap.setblocking(False)
        return tap
