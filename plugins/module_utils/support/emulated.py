"""Recognise an emulated device: its sysfs folder has an `emulator` folder, which no kernel driver makes."""

from __future__ import annotations

import os


def _attribute(device: str, name: str, root: str) -> str | None:
    try:
        with open(os.path.join(root, "class/infiniband", device, "emulator", name), encoding="utf-8") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return None


def emulator_profile(device: str, root: str = "/sys") -> str | None:
    """The profile that the device runs, or None for a real device."""
    return _attribute(device, "profile", root)


def emulator_socket(device: str, root: str = "/sys") -> str | None:
    """The stream socket that stands in for the device's verbs."""
    return _attribute(device, "socket", root)


def emulator_netlink_socket(device: str, root: str = "/sys") -> str | None:
    """The SOCK_SEQPACKET socket that answers RDMA netlink messages for the device."""
    return _attribute(device, "netlink", root)
