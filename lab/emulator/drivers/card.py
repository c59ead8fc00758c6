"""What the drivers of PCI cards share: a place on the bus, and a long list of counters of which few move."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import NamedTuple

from ..core.driver import Driver, Symlink

PCIE_NARROW = "pcie-narrow"

_FIRST_BUS, _BUSES = 0x18, 256
_NARROW_LANES = 4


class Model(NamedTuple):
    bus_driver: str
    vendor_id: int
    device_id: int
    pcie_speed: str
    pcie_lanes: int
    #: By their paths in the RDMA device's folder.
    files: dict[str, str]


def pci_address(netdev: str) -> str:
    """One bus for each number that ends an interface's name, so that a rail has the same address on every node."""
    ending = re.search(r"[0-9]{1,6}$", netdev)
    domain, bus = divmod(_FIRST_BUS + (int(ending[0]) if ending else 0), _BUSES)
    return f"{domain:04x}:{bus:02x}:00.0"


def _function_folder(netdev: str) -> str:
    # /sys/devices is not ours to write in, so the links lead to a bus inside the device's own folder.
    return f"emulator/pci/{pci_address(netdev)}"


class Card(Driver):
    model: Model
    tick_ms = 1

    @abstractmethod
    def moving_counters(self) -> dict[str, int]:
        """The counters for which the emulator has an event."""

    def hardware_counters(self) -> dict[str, int]:
        return {**dict.fromkeys(self.counter_names, 0), **self.moving_counters()}

    def identity_files(self, netdev: str) -> dict[str, str | Symlink]:
        model, address = self.model, pci_address(netdev)
        function = _function_folder(netdev)
        uevent = (
            f"DRIVER={model.bus_driver}",
            f"PCI_ID={model.vendor_id:04X}:{model.device_id:04X}",
            f"PCI_SLOT_NAME={address}",
        )
        return {
            **model.files,
            "device": Symlink(function),
            f"emulator/pci/drivers/{model.bus_driver}/{address}": Symlink(f"../../{address}"),
            f"{function}/driver": Symlink(f"../drivers/{model.bus_driver}"),
            f"{function}/uevent": "\n".join(uevent),
            f"{function}/vendor": f"{model.vendor_id:#06x}",
            f"{function}/device": f"{model.device_id:#06x}",
            f"{function}/current_link_speed": model.pcie_speed,
            f"{function}/max_link_speed": model.pcie_speed,
            f"{function}/max_link_width": str(model.pcie_lanes),
            f"{function}/net/{netdev}/dev_port": "0",
        }

    def bus_files(self, netdev: str) -> dict[str, str]:
        function = _function_folder(netdev)
        lanes = _NARROW_LANES if PCIE_NARROW in self.device.faults else self.model.pcie_lanes
        return {
            f"{function}/current_link_width": str(lanes),
            f"{function}/net/{netdev}/statistics/rx_crc_errors": str(self.device.counters.values["damaged_frames"]),
        }
