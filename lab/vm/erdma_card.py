"""The profile `erdma-pci`: a guest with an emulated card for Linux's erdma driver, and the commands that break it."""

from __future__ import annotations

from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.files import write_atomically

from .. import remote
from ..emulator import control
from ..emulator.drivers.erdma import COMMAND_TIMEOUT
from ..emulator.errors import EmulatorError
from ..emulator.runtime import RunDirectory
from ..host import find_program
from ..site import Site
from ..spec import Node
from ..topology import Port
from ..zipapp import build_emulator

_SLOT = "10"
_ADDRESS = f"0000:00:{_SLOT}.0"
_DRIVER = "/sys/bus/pci/drivers/erdma"
_IS_BOUND = f"test -e {_DRIVER}/{_ADDRESS}"
_UNBIND, _BIND = (f"echo {_ADDRESS} > {_DRIVER}/{verb}" for verb in ("unbind", "bind"))


def with_card(site: Site, node: Node, qemu: list[str]) -> list[str]:
    """The command that runs QEMU under the card's process, which supplies the netdev of the data port."""
    emulator, folder = site.runtime / "emulator.pyz", _run_folder(site, node.ports[0])
    if not emulator.exists():
        write_atomically(emulator, build_emulator(), durable=False)
    folder.mkdir()
    options = {"tap": node.data_port, "mac": node.data_mac, "mtu": site.spec.mtu, "slot": _SLOT, "run-dir": folder}
    card = [find_program("python3"), "-IS", str(emulator), "pci"]
    return [*card, *(f"--{name}={value}" for name, value in options.items()), "--", *qemu]


def inject(site: Site, port: Port, fault: str) -> None:
    try:
        control.call(RunDirectory(str(_run_folder(site, port))), "inject", fault=fault)
    except EmulatorError as error:
        raise InputError(f"cannot inject {fault} on {port.name}: {error}") from error


def heal(site: Site, port: Port, faults: list[str]) -> None:
    try:
        control.call(RunDirectory(str(_run_folder(site, port))), "heal")
    except control.NotRunning:
        return
    except EmulatorError as error:
        raise RdmacheckError(f"{port.name}: {error}") from error
    if COMMAND_TIMEOUT in faults:
        # After one timeout the driver posts no command until it has probed the card anew.
        remote.run(site, port.node, f"if {_IS_BOUND}; then {_UNBIND}; fi")
        put_back(site, port)


def remove(site: Site, port: Port) -> None:
    if remote.run(site, port.node, _IS_BOUND, check=False).returncode == 1:
        raise InputError(f"cannot inject device-missing on {port.name}: its driver is not loaded; provision it first")
    remote.run(site, port.node, _UNBIND)


def put_back(site: Site, port: Port) -> None:
    """A teardown since then has the last word."""
    remote.run(site, port.node, f"if test -d {_DRIVER} && ! {_IS_BOUND}; then {_BIND}; fi")


def _run_folder(site: Site, port: Port) -> Path:
    return site.runtime / f"{port.node}.card"
