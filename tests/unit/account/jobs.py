"""Jobs of our own making: hosts whose counters are told how far to move."""

import copy
from datetime import timedelta

from rdmacheck.account.judge import judge_job
from rdmacheck.audit import parse_policy
from rdmacheck.catalogue import FIGURES, drivers, standard
from rdmacheck.evidence.job import JobRecord
from rdmacheck.evidence.snapshot import Device, Host, Interface, NetworkInterface, StoredFolder, StoredPort, assemble
from tests.unit.audit.support import NOON

MB = 10**6
_START = 1000


def device(driver="mlx5", netdev="eth0", link_layer="Ethernet", without=(), **fields):
    """Idle, with every counter that the catalogue names for the driver."""
    known = drivers()[driver]
    own = {name: 0 for name, counter in known.counters.items() if "*" not in name and not counter.optional}
    folders = {"hw_counters": own}
    if known.prefer_standard or driver in ("mlx4", "qib"):
        folders["counters"] = {name: 0 for name in standard().counters if not name.endswith("_64")}
    counters = {
        folder: StoredFolder({name: 0 for name in values if name not in (*without, "lifespan")}, {})
        for folder, values in folders.items()
    }
    port = StoredPort(state="ACTIVE", rate=100.0, link_layer=link_layer, netdev=netdev, mtu=1500, counters=counters)
    if link_layer == "Ethernet":
        own_interface = {"interface": {"carrier_down_count": 1}, "netdev": {"rx_pause": 0, "rx_pause_duration": 0}}
        folders = {name: StoredFolder(values, {}) for name, values in own_interface.items()}
        port.interfaces = {netdev: Interface(True, 2, folders)}
    return Device(driver=known.modules[0], ifindex=1, ports={"1": port}, **fields)


class Job:
    """`before` and `after` are hosts by name. Each method moves something in `after`."""

    def __init__(self, hosts=2, rails=1, driver="mlx5", **options):
        self.before = {}
        for number in range(1, hosts + 1):
            own = driver if isinstance(driver, str) else driver[number - 1]
            devices = {f"dev{rail}": device(own, f"eth{rail}", **options) for rail in range(rails)}
            names = ["mgmt0", *(f"eth{rail}" for rail in range(rails))]
            network = {name: NetworkInterface(2, None, dict.fromkeys(FIGURES, _START)) for name in names}
            self.before[f"n{number}"] = Host(devices, time=NOON, boot_id="first", network=network)
        self.after = copy.deepcopy(self.before)
        for host in self.after.values():
            host.time = NOON + timedelta(seconds=10)

    def port(self, host, rail=0, when="after"):
        return getattr(self, when)[host].devices[f"dev{rail}"].ports["1"]

    def count(self, host, rail=0, when="after", **rises):
        port = self.port(host, rail, when)
        interfaces = (port.interfaces or {}).values()
        folders = [*port.counters.values(), *(folder for each in interfaces for folder in each.counters.values())]
        for name, rise in rises.items():
            next(folder for folder in folders if name in folder.values).values[name] += rise
        return self

    def move(self, host, direction, size, packets=None, rail=0):
        """On whichever counters the driver has for it."""
        port = self.port(host, rail)
        assemble(self.after)
        for unit, rise in (("bytes", size), ("packets", packets or size // 4000)):
            if source := port.sources[f"{direction}_{unit}"]:
                folder, name = source.split(" ")[0].split("/")
                port.counters[folder].values[name] += rise // 4 if source.endswith("x 4") else rise
        return self

    def send(self, source, destination, size, rail=0):
        return self.move(source, "tx", size, rail=rail).move(destination, "rx", size, rail=rail)

    def carry(self, host, interface, size, packets=None, direction="tx"):
        statistics = self.after[host].network[interface].statistics
        statistics[f"{direction}_bytes"] += size
        statistics[f"{direction}_packets"] += packets or size // 4000
        return self

    def snapshots(self):
        before, after = assemble(self.before, ["all", "gpu"]), assemble(self.after, ["all", "gpu"])
        before.time = NOON
        return before, after

    def record(self, policy=None, **fields):
        before, after = self.snapshots()
        return JobRecord(before=before, after=after, policy=parse_policy(policy).documents(), **fields)

    def judge(self, policy=None, **fields):
        return judge_job(self.record(policy, **fields))


def problems(judged):
    return {(r.verdict.value, r.check, r.cause, r.host) for r in judged.results if r.verdict.is_problem}


def only(judged, check, verdict=None):
    (result,) = (r for r in judged.results if r.check == check and verdict in (None, r.verdict))
    return result
