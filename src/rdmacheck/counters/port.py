"""A port, whichever kind of evidence tells of it."""

from collections.abc import Hashable
from dataclasses import dataclass

from msgspec import Struct

from rdmacheck.catalogue import Capabilities, Driver
from rdmacheck.counters.readings import Counters
from rdmacheck.results import HostPlace


class PortId(Struct, frozen=True, order=True):
    host: str
    device: str
    port: int

    def __str__(self) -> str:
        return str(self.place)

    @property
    def place(self) -> HostPlace:
        return HostPlace(self.host, self.device, self.port)


def is_active(state: str | None) -> bool:
    """ACTIVE_DEFER is a port that carries traffic while it recovers from errors."""
    return (state or "").strip().upper() in ("ACTIVE", "ACTIVE_DEFER")


@dataclass(eq=False)
class Port:
    id: PortId
    counters: Counters
    state: str | None
    link_layer: str | None
    #: The emulator's profile. None on a real device.
    emulated: str | None

    def __str__(self) -> str:
        return str(self.id)

    @property
    def driver(self) -> Driver:
        return self.counters.driver

    @property
    def can(self) -> Capabilities:
        return self.driver.emulated.get(self.emulated or "", self.driver.capabilities)

    @property
    def is_daemon(self) -> bool:
        """The emulator stands in for the kernel too: its files, its verbs and its netlink."""
        return self.emulated is not None and not self.can.has_kernel_driver

    @property
    def stated_rail(self) -> Hashable:
        """The rail that the inventory puts it on, if the evidence has that."""
        return None

    @property
    def network_kind(self) -> Hashable:
        """Ports of different kinds cannot talk to each other."""
        return self.link_layer

    @property
    def is_active(self) -> bool:
        return is_active(self.state)

    @property
    def is_infiniband(self) -> bool:
        return self.link_layer == "InfiniBand"
