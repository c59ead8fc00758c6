"""Recognise an emulated device.

Its sysfs folder has an `emulator` folder, which no kernel driver makes. Or the kernel's driver has it, and it is a PCI
card with a subsystem that no vendor uses.
"""

from __future__ import annotations

import os

_CARD_PROFILE = "erdma-pci"
_ERDMA_COUNTER = "ports/1/hw_counters/tx_pps_limit_drop_cnt"
_CARD_IDS = {"PCI_ID=1DED:107F", "PCI_SUBSYS_ID=1234:7263"}


def _attribute(device: str, name: str, root: str) -> str | None:
    try:
        with open(os.path.join(root, "class/infiniband", device, "emulator", name), encoding="utf-8") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return None


def emulator_profile(device: str, root: str = "/sys") -> str | None:
    """The profile that the device runs, or None for one of the kernel's."""
    return _attribute(device, "profile", root)


def is_emulated_card(bus_folder: str) -> bool:
    try:
        with open(os.path.join(bus_folder, "uevent"), encoding="utf-8") as file:
            return _CARD_IDS.issubset(file.read().split())
    except (OSError, ValueError):
        return False


def is_erdma_drivers(device: str, root: str = "/sys") -> bool:
    """That driver links no device to its card. One that was renamed is still known by its counters."""
    counter = os.path.join(root, "class/infiniband", device, _ERDMA_COUNTER)
    return (device.startswith("erdma_") or os.path.exists(counter)) and not emulator_profile(device, root)


def emulation(device: str, root: str = "/sys") -> str | None:
    """The profile of an emulated device of either kind, or None for a real device."""
    if not is_erdma_drivers(device, root):
        return emulator_profile(device, root)
    cards = _erdma_cards(root)
    return _CARD_PROFILE if cards and all(map(is_emulated_card, cards)) else None


def _erdma_cards(root: str) -> list[str]:
    driver = os.path.join(root, "bus/pci/drivers/erdma")
    try:
        return [os.path.join(driver, name) for name in os.listdir(driver) if ":" in name]
    except OSError:
        return []


def emulator_socket(device: str, root: str = "/sys") -> str | None:
    """The stream socket that stands in for the device's verbs."""
    return _attribute(device, "socket", root)


def emulator_netlink_socket(device: str, root: str = "/sys") -> str | None:
    """The SOCK_SEQPACKET socket that answers RDMA netlink messages for the device."""
    return _attribute(device, "netlink", root)
