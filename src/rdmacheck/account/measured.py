"""A job's two readings, measured: its hosts, ports and rails, and their sums."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from rdmacheck.account import split
from rdmacheck.account.meters import MeteredHost, MeteredPort, add_troubles
from rdmacheck.account.tally import Tally, greater, total
from rdmacheck.account.troubles import Trouble
from rdmacheck.audit.card import AuditedPort
from rdmacheck.evidence.snapshot import Snapshot, failed_host
from rdmacheck.support.text import named
from rdmacheck.topology.rails import joined_into_rails


@dataclass(eq=False)
class Rail:
    """One port of each host, all taken to be on the same network."""

    number: int
    ports: list[MeteredPort]

    def __str__(self) -> str:
        return f"rail {self.number} ({self.devices})"

    @property
    def devices(self) -> str:
        return named((f"{port.now.id.device}/{port.now.id.port}" for port in self.ports), most=2)

    def traffic(self, figure: str) -> Tally:
        return total(port.traffic(figure) for port in self.ports)

    @property
    def troubles(self) -> dict[Trouble, Tally]:
        return add_troubles(port.troubles for port in self.ports)


class MeasuredJob:
    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        absent = failed_host("it was not among the hosts")
        #: Further names of hosts, each with the name under which the host is counted.
        self.aliases = _aliases(before)
        self.hosts = [
            MeteredHost(name, before.hosts.get(name, absent), after.hosts.get(name, absent))
            for name in {**before.hosts, **after.hosts}
            if name not in self.aliases
        ]
        self.ports = [port for host in self.hosts for port in host.ports]

    @property
    def seconds(self) -> float | None:
        """Between the two readings of a typical host."""
        spans = [host.seconds for host in self.hosts if host.seconds is not None and not host.why_unread]
        return round(median(spans), 2) if spans else None

    @cached_property
    def emulated(self) -> str | None:
        return ", ".join(sorted({port.now.emulated for port in self.ports if port.now.emulated})) or None

    @cached_property
    def rails(self) -> list[Rail]:
        """Ports are matched by PCI address, then by name, then by order. A rail with no active port is left out."""
        metered = {port.now: port for host in self.hosts for port in sorted(host.ports, key=_natural_order)}
        slots = {port: card.device.pci for host in self.hosts for card in host.cards for port in card.ports.values()}

        def slot(port: AuditedPort) -> object:
            return slots[port] and (slots[port], port.id.port)

        joined = joined_into_rails(metered, (slot, lambda port: (port.id.device, port.id.port)))
        rails = ([metered[port] for port in rail] for rail in joined)
        in_use = [rail for rail in rails if any(port.is_in_use for port in rail)]
        return [Rail(number, ports) for number, ports in enumerate(in_use)]

    def traffic(self, figure: str) -> Tally:
        return total(host.traffic(figure) for host in self.hosts)

    @cached_property
    def troubles(self) -> dict[Trouble, Tally]:
        return add_troubles(host.troubles for host in self.hosts)

    @cached_property
    def rdma_bytes(self) -> Tally:
        """What was sent or what was received, whichever is more, since one end may be outside the set."""
        sent, received = (total(split.rdma_bytes(host, way) for host in self.hosts) for way in ("tx", "rx"))
        return greater(sent, received)

    def ip_bytes(self, direction: str = "tx") -> Tally:
        return total(split.ip_bytes(host, direction) for host in self.hosts)


def _aliases(snapshot: Snapshot) -> dict[str, str]:
    """Containers share their host's boot, and may share its name, so the devices must be the same too."""
    first_names: dict[Hashable, str] = {}
    aliases = {}
    for name, host in snapshot.hosts.items():
        if host.boot_id and host.hostname:
            devices = frozenset((own, device.node_guid, device.ifindex) for own, device in host.devices.items())
            first = first_names.setdefault((host.boot_id, host.hostname, devices), name)
            if first != name:
                aliases[name] = first
    return aliases


def _natural_order(port: MeteredPort) -> tuple[str, int]:
    """mlx5_2 comes before mlx5_10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(9), port.now.id.device), port.now.id.port
