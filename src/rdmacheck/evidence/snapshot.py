"""The snapshot: what hosts said of their devices at one time. `docs/snapshots.md` describes the stored form."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from rdmacheck.catalogue import FIGURES, Driver, recognise
from rdmacheck.counters.readings import Counters, Folder, names_in
from rdmacheck.support.stored import require_utc_date

SNAPSHOT_FORMAT = 1
#: The host's name where the input gives none.
NAMELESS_HOST = "localhost"
_SOURCES_OF_ALL_DEVICES = frozenset(
    ("sysfs", "copy", "ibstat", "ibstatus", "ibv_devinfo", "rdma link", "rdma statistic", "node_exporter")
)

Count = Annotated[int, Meta(ge=0)]
Time = Annotated[datetime, Meta(tz=True)]
PortNumber = Annotated[str, Meta(pattern=r"^[0-9]{1,9}\Z")]


class StoredFolder(Folder, omit_defaults=False):
    values: dict[str, Count]
    errors: dict[str, str]
    lifespan: int | UnsetType | None = UNSET
    #: In a nightly baseline: by counter, the errors that were accepted or that a validation caused.
    settled: dict[str, Count] | UnsetType = UNSET

    def settled_part(self, name: str) -> int:
        return 0 if self.settled is UNSET else self.settled.get(name, 0)

    def settle(self, name: str, errors: int) -> None:
        if errors:
            self.settled = {**({} if self.settled is UNSET else self.settled), name: self.settled_part(name) + errors}


Folders = dict[str, StoredFolder]


class Gid(Struct, gc=False):
    index: int
    gid: str
    type: str | None = None
    netdev: str | None = None


class Interface(Struct, gc=False):
    """An Ethernet interface that carries a port's frames."""

    up: bool | None = None
    ifindex: int | None = None
    counters: Folders = {}
    #: `ethtool`, and the errno that it gave.
    failed_sources: dict[str, str] = {}


class Bond(Struct, gc=False):
    name: str
    members: list[str] = []
    #: How many members LACP uses. None in the other modes.
    aggregated: int | None = None


class PcieLink(Struct, frozen=True, gc=False):
    width: int
    #: In GT/s.
    speed: float

    def __str__(self) -> str:
        return f"x{self.width} at {self.speed:g} GT/s"

    @property
    def gigabits(self) -> float:
        """What it carries each way, after its line code."""
        efficiency = 8 / 10 if self.speed < 8 else 128 / 130
        return self.width * self.speed * efficiency


class Pcie(Struct, gc=False):
    link: PcieLink | None = None
    card_limit: PcieLink | None = None
    slot_limit: PcieLink | None = None
    counters: Folders = {}

    @property
    def best_link(self) -> PcieLink | None:
        """What this card can reach in this slot."""
        card, slot = self.card_limit, self.slot_limit
        if card is None or slot is None:
            return card
        return PcieLink(min(card.width, slot.width), min(card.speed, slot.speed))


class StoredPort(Struct, gc=False):
    tx_bytes: int | None = None
    rx_bytes: int | None = None
    tx_packets: int | None = None
    rx_packets: int | None = None
    #: The counters behind each of those four figures.
    sources: dict[str, str | None] = {}
    state: str | None = None
    phys_state: str | None = None
    rate: float | None = None
    link_layer: str | None = None
    lid: int | None = None
    netdev: str | None = None
    mtu: int | None = None
    lifespan: int | None = None
    gids: list[Gid] = []
    counters: Folders = {}
    #: `netlink` or `netdev`, and the errno that it gave.
    failed_sources: dict[str, str] = {}
    #: None where they were not looked for, as on InfiniBand.
    interfaces: dict[str, Interface] | None = None
    bond: Bond | None = None
    #: Its lanes. On Ethernet the kernel makes the number up from the rate.
    width: int | None = None
    #: From `iblinkinfo`: the other end, and the width or speed that both ends allow where the link has less.
    peer: str | None = None
    could_be: str | None = None
    #: From `mlxlink`: what the card's firmware or its transceiver finds wrong with the link.
    complaints: list[str] = []


class Device(Struct, gc=False):
    #: The bus driver's name, such as `mlx5_core`.
    driver: str | None = None
    #: The catalogue's name for the driver, such as `mlx5`. For readers: an audit recognises the driver afresh.
    catalogue: str | None = None
    emulated: str | None = None
    node_guid: str | None = None
    sys_image_guid: str | None = None
    node_type: str | None = None
    pci: str | None = None
    virtual_function: bool = False
    firmware: str | None = None
    board_id: str | None = None
    hca_type: str | None = None
    parent: str | None = None
    ifindex: int | None = None
    #: Why the device was not read to the end.
    error: str | None = None
    counters: Folders = {}
    ports: dict[PortNumber, StoredPort] = {}
    pcie: Pcie | None = None

    def counter_owners(self) -> Iterator[tuple[tuple[str, ...], Folders]]:
        """The counters of the device, its bus, its ports and their interfaces, each with a key for their owner."""
        yield (), self.counters
        if self.pcie:
            yield ("pcie",), self.pcie.counters
        for number, port in self.ports.items():
            yield (number,), port.counters
            for name, interface in (port.interfaces or {}).items():
                yield (number, name), interface.counters

    def counter_names(self) -> Iterator[str]:
        """Those of the RDMA driver."""
        yield from names_in(self.counters)
        for port in self.ports.values():
            yield from names_in(port.counters)

    def recognise(self) -> Driver:
        return recognise(self.counter_names(), self.driver, self.parent, self.hca_type)


class NetworkInterface(Struct, gc=False):
    """An interface by which IP traffic leaves and reaches the host."""

    ifindex: int | None = None
    #: The interface of which it is an InfiniBand partition.
    parent: str | None = None
    #: Those of `FIGURES` that could be read.
    statistics: dict[str, Count] = {}


class Trouble(StrEnum):
    UNCLEAR = "unclear"
    #: The line says that a command failed.
    FAILED = "failed"
    #: Two readings of one thing differ.
    AT_ODDS = "at-odds"


class Gap(Struct, frozen=True, order=True, gc=False):
    """A part of pasted output that could hold a fault and was not read."""

    #: Empty, except in a sosreport.
    file: str
    line: int
    why: str
    trouble: Trouble = Trouble.UNCLEAR

    @property
    def place(self) -> str:
        return f"{self.file} line {self.line}".lstrip()

    def __str__(self) -> str:
        return f"{self.place}: {self.why}"


class ErrorScan(Struct, gc=False):
    """The summary of `ibqueryerrors`, which does not name the ports on which it found nothing."""

    quiet_ports: int
    thresholds: str = ""
    suppressed: str = ""


class Host(Struct, gc=False):
    devices: dict[str, Device]
    #: Why nothing could be read from the host.
    error: str | None = None
    #: `sysfs`, `copy`, or the tools whose output was pasted, with commas.
    source: str = "sysfs"
    time: Time | None = None
    uptime: float | None = None
    boot_id: str | None = None
    hostname: str | None = None
    kernel: str | None = None
    namespace_mode: str | None = None
    excluded: list[str] = []
    groups: list[str] = []
    #: The host's variable `rdmacheck_policy`.
    policy: Any = None
    #: The selectors that narrowed the reading to some devices.
    include: list[str] = []
    #: Those of `excluded` that are virtual functions.
    excluded_virtual: list[str] = []
    #: Unset where they were not asked for, and None where they could not be read.
    network: dict[str, NetworkInterface] | UnsetType | None = UNSET
    gaps: list[Gap] = []
    #: Set on a node of a pasted listing of the fabric that is no host, or whose host is not known.
    role: Literal["switch", "other"] | None = None
    error_scan: ErrorScan | None = None

    @property
    def excluded_adapters(self) -> list[str]:
        return [name for name in self.excluded if name not in self.excluded_virtual]

    @property
    def is_pasted(self) -> bool:
        return self.source not in ("sysfs", "copy")

    @property
    def shows_every_device(self) -> bool:
        """Other tools show only the ports that they were asked for, or that have errors."""
        return not _SOURCES_OF_ALL_DEVICES.isdisjoint(self.source.split(", "))


class Snapshot(Struct, kw_only=True):
    format: int
    time: Time | None = None
    #: Every group of the inventory. None where there was no inventory.
    groups: list[str] | None = None
    #: Ansible's `--limit`, or the hosts that were named: others may have been kept out.
    limit: str | None = None
    hosts: dict[str, Host]

    def __post_init__(self) -> None:
        require_utc_date(self.time)


def _scrubbed(value: Any) -> Any:
    """File names that are not UTF-8 arrive with surrogates, which JSON cannot store."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {_scrubbed(key): _scrubbed(item) for key, item in value.items()}
    return [_scrubbed(item) for item in value] if isinstance(value, list) else value


def host_from_record(record: Mapping[str, Any]) -> Host:
    """A host from what its node returned. A record that makes no sense spoils only that host."""
    try:
        try:
            encoded = msgspec.json.encode(record)
        except UnicodeEncodeError:
            encoded = msgspec.json.encode(_scrubbed(record))
        return msgspec.json.decode(encoded, type=Host)
    except msgspec.ValidationError as error:
        return failed_host(f"its answer is malformed: {error}")


def failed_host(reason: str) -> Host:
    return Host({}, error=_scrubbed(" ".join(reason.split())) or "no reason was given")


def assemble(hosts: dict[str, Host], groups: list[str] | None = None, limit: str | None = None) -> Snapshot:
    """A snapshot of these hosts, with each port's bytes and packets worked out."""
    for host in hosts.values():
        for device in host.devices.values():
            driver = device.recognise()
            device.catalogue = driver.name
            for port in device.ports.values():
                for name in FIGURES:
                    figure = Counters(driver, port.counters).traffic(name)
                    setattr(port, name, figure.value)
                    port.sources[name] = figure.source
    return Snapshot(format=SNAPSHOT_FORMAT, time=datetime.now(UTC), groups=groups, limit=limit, hosts=hosts)
