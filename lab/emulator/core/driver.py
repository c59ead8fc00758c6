"""What an adapter supplies: a `Profile` of how it behaves, and a `Driver` that reports on the device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

from .packets import connected_source_port, datagram_source_port, labelled_source_port

if TYPE_CHECKING:
    from .device import Device

ROCE_V1, ROCE_V2 = "IB/RoCE v1", "RoCE v2"


class Symlink(NamedTuple):
    target: str


class Option(NamedTuple):
    """A setting that one driver has: one of `choices` or, with none, a whole number."""

    default: int | str
    help: str
    choices: tuple[str, ...] = ()
    #: Whether it can change while the device runs.
    live: bool = True

    def allows(self, value: object) -> bool:
        if self.choices:
            return value in self.choices
        return isinstance(value, int) and 0 <= value < 2**63


class Driver(ABC):
    #: Devices are named by this and a number.
    device_prefix: str
    options: Mapping[str, Option] = {}
    #: In the driver's order, which netlink shows as each counter's index.
    counter_names: tuple[str, ...]
    #: `lifespan` is a whole number of the ticks of the kernel that the driver was seen on.
    tick_ms = 4

    def __init__(self, device: Device) -> None:
        self.device = device
        self.settings: dict[str, Any] = {name: option.default for name, option in self.options.items()}

    @abstractmethod
    def hardware_counters(self) -> dict[str, int]:
        """What `hw_counters/` shows. Raises OSError if the driver's query fails."""

    def port_counters(self) -> dict[str, int]:
        """What `counters/` shows, if there is such a folder."""
        return self.device.agent.port_counters() if self.device.profile.pma else {}

    def next_refresh(self) -> float | None:
        """When `hardware_counters` will show what it does not show yet."""
        return None

    def identity_files(self, netdev: str) -> dict[str, str | Symlink]:
        """Files that never change, by their paths in the device's folder. They replace the usual ones."""
        return {}

    def sysfs_files(self, netdev: str) -> dict[str, str]:
        """Files that follow the netdev."""
        return {}

    def bus_files(self, netdev: str) -> dict[str, str]:
        """Files of the bus device that change. They are renewed with `hw_counters/`."""
        return {}

    def connected_port(self, qpn: int, remote_qpn: int, flow_label: int) -> int:
        """The UDP source port of an RC or UC queue pair."""
        if flow_label:
            return labelled_source_port(flow_label)
        return connected_source_port(qpn, remote_qpn)

    def datagram_port(self, qpn: int, flow_label: int) -> int:
        """The UDP source port from a UD queue pair to one address."""
        return datagram_source_port(qpn)

    def configure(self, settings: Mapping[str, object]) -> None:
        self.settings.update(settings)

    def apply_faults(self) -> None:
        """Follow a change of the injected faults."""
        return

    def clock_moved(self) -> None:
        """Called before anything happens at the device's new time."""
        return

    def queue_pair_created(self) -> None:
        return


class Profile(NamedTuple):
    name: str
    driver: type[Driver]
    faults: tuple[str, ...]
    pma: bool = False
    #: rxe leaves the header of a PMA reply zeroed.
    pma_reply_header: bool = False
    #: Each address has one entry of each type in the GID table.
    gid_types: tuple[str, ...] = (ROCE_V2,)
    #: Bytes counted for each packet beyond its IP datagram.
    counted_framing: int = 0
    #: The responder merges ACKs, and volunteers one after a run of packets whose length is drawn from this range.
    ack_runs: range | None = None
    #: The errno of making a UC queue pair, on a device that has none.
    uc_refusal: int | None = None
    atomics: bool = True
    multicast: bool = True
    #: Attaching joins the IP group, and the device itself copies to local members other than the sender.
    multicast_loopback: bool = False
    #: ECN marks are answered with congestion notifications, and optional counters count both.
    congestion: bool = False
    #: Taking the netdev down fails every queue pair, QP 1 too, until the device is made again.
    down_fails_queue_pairs: bool = False
    counts_created_down: bool = False

    def device_name(self, number: int = 0) -> str:
        return f"{self.driver.device_prefix}{number}"
