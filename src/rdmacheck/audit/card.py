"""A snapshot's device and its ports, with their names and their driver."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.selection import matches
from rdmacheck.audit.facts import Subject
from rdmacheck.catalogue import Driver
from rdmacheck.counters.port import Port, PortId
from rdmacheck.counters.readings import Counters
from rdmacheck.evidence.snapshot import Device, Host, Interface, PcieLink, StoredPort
from rdmacheck.results import HostPlace

_SYSFS_FOLDERS = {"counters", "counters_ext", "hw_counters"}
#: In Gb/s. No wider link has these, so they give the width where ibstat or an old snapshot does not.
_RATES_OF_ONE_LANE = (2.5, 14, 25)


class AuditedPort(Port):
    def __init__(self, card: "Card", number: int, stored: StoredPort) -> None:
        port, counters = PortId(card.host, card.name, number), Counters(card.driver, stored.counters)
        super().__init__(port, counters, stored.state, stored.link_layer, card.device.emulated)
        self.stored = stored

    @property
    def subject(self) -> Subject:
        return Subject(self.id.place, self.emulated)

    @property
    def interfaces(self) -> dict[str, Interface]:
        return self.stored.interfaces or {}

    @property
    def lanes(self) -> int | None:
        """Only InfiniBand has a real width."""
        if not self.is_infiniband:
            return None
        return self.stored.width or (1 if self.stored.rate in _RATES_OF_ONE_LANE else None)

    @property
    def netlink_failure(self) -> str | None:
        """Old kernels refuse the request. But silence means a stuck driver, and an emulator's files may be stale."""
        error = self.stored.failed_sources.get("netlink")
        return error if error == "ETIMEDOUT" or self.is_daemon else None

    @property
    def shows_sysfs_counters(self) -> bool:
        return not _SYSFS_FOLDERS.isdisjoint(self.counters.folders)

    def unread_sources(self) -> Iterator[str]:
        """Why whole folders of its counters are missing or not to be trusted."""
        for name, folder in self.counters.folders.items():
            if error := folder.errors.get("*"):
                yield f"{name}/ could not be read ({error})"
        if self.netlink_failure:
            yield f"it gave no statistics through netlink ({self.netlink_failure}), so its counters may be stale"


class Card:
    def __init__(self, host: str, name: str, device: Device, driver: Driver | None = None) -> None:
        self.host, self.name, self.device = host, name, device
        self.driver = driver or device.recognise()
        self.subject = Subject(HostPlace(host, name), device.emulated)
        #: Those that it keeps for all its ports.
        self.counters = Counters(self.driver, device.counters)
        self.ports = {int(number): AuditedPort(self, int(number), port) for number, port in device.ports.items()}

    @property
    def is_software(self) -> bool:
        return self.driver.software or self.device.emulated is not None

    @property
    def model(self) -> Hashable:
        return self.driver.name, self.device.board_id or self.device.hca_type

    @property
    def pcie_link(self) -> PcieLink | None:
        """A virtual function has no link of its own."""
        if self.device.pcie is None or self.device.virtual_function:
            return None
        return self.device.pcie.link

    def selected_ports(self, selectors: Sequence[str]) -> list[AuditedPort]:
        """The ports that any of a policy's selectors picks; with no selector, all."""
        return [port for port in self.ports.values() if self.is_selected(selectors, port)]

    def is_selected(self, selectors: Sequence[str], port: AuditedPort | None = None) -> bool:
        def look_up(key: str) -> list[Any]:
            if key in ("netdev", "link_layer"):
                return [getattr(each.stored, key) for each in ([port] if port else self.ports.values())]
            if key == "driver":
                return [self.device.driver, self.driver.name]
            return [self.name if key == "name" else getattr(self.device, "node_guid" if key == "guid" else key)]

        return not selectors or matches(selectors, look_up)


def cards_of(name: str, host: Host) -> list[Card]:
    return [Card(name, device_name, device) for device_name, device in host.devices.items()]
