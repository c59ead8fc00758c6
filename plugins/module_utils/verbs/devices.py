"""Open a device through whichever verbs implementation serves it."""

from __future__ import annotations

from ..support.emulated import emulator_socket
from .interface import Device


def open_device(name: str, port: int = 1) -> Device:
    socket_path = emulator_socket(name)
    # Imported late so that a node loads only the implementation that it uses.
    if socket_path is not None:
        from .emulator import EmulatedDevice

        return EmulatedDevice(socket_path, port)
    from .ibv import IbvDevice

    return IbvDevice(name, port)
