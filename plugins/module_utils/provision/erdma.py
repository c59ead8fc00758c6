"""Load or unload the erdma driver. Every refusal comes from planning, before the first step changes anything."""

from __future__ import annotations

import os
import struct
from typing import Any

from ..support.emulated import is_emulated_card, is_erdma_drivers
from .link import refuse_if_held
from .link_host import Host, LinkError, Step, command_step, run, take_steps, write_file

_DRIVER = "erdma"
# Verbs and the connection manager for programs. A kernel may lack the second.
_COMPANIONS = ("ib_uverbs", "rdma_ucm")
_CARDS, _PCI_ID = "sys/bus/pci/devices", "PCI_ID=1DED:107F"
_BOOT_LIST = "etc/modules-load.d/rdmacheck-erdma.conf"
_LIMITERS = ("tx_pps", "rx_pps", "tx_bps", "rx_bps")
# In the emulated card's configuration space: whether the port is disabled, and then the limiters.
_SETTINGS, _SETTINGS_OFFSET = struct.Struct("<?4x4Q"), 0x53
_UNLIMITED = bytes(_SETTINGS.size)

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "persistent": {"type": "bool", "default": True},
    "port": {"type": "str", "choices": ["enabled", "disabled"], "default": "enabled"},
    **{name: {"type": "int", "default": 0} for name in _LIMITERS},
}


def plan_erdma(arguments: dict[str, Any], host: Host) -> list[Step]:
    if arguments["state"] == "absent":
        return _unloading(host) + _limiting(host, _UNLIMITED) + _listing_for_boot(host, [])
    if not _cards(host):
        raise LinkError(
            "this host has no erdma card (PCI 1ded:107f). In a lab, start the node with --backend vm "
            "--profile erdma-pci; in Alibaba Cloud, attach an Elastic RDMA Interface."
        )
    if not _can_load(host, _DRIVER):
        raise LinkError(f"kernel {host.release} has no erdma module. Boot one built with CONFIG_INFINIBAND_ERDMA.")
    modules = [*(name for name in _COMPANIONS if _can_load(host, name)), _DRIVER]
    steps = _limiting(host, _settings(arguments)) + _loading(host, modules)
    return steps + _listing_for_boot(host, modules if arguments["persistent"] else [])


def _cards(host: Host) -> list[str]:
    return [card for card in host.entries(_CARDS) if _PCI_ID in host.read(_CARDS, card, "uevent").split()]


def _devices(host: Host) -> list[str]:
    return [name for name in host.entries("sys/class/infiniband") if is_erdma_drivers(name, host.path("sys"))]


def _is_bound(host: Host, card: str) -> bool:
    return os.path.lexists(host.path(_CARDS, card, "driver"))


def _can_load(host: Host, name: str) -> bool:
    """A module that was built apart from its kernel may be known only to a rule of modprobe's."""
    rules = (host.read("etc/modprobe.d", file) for file in host.entries("etc/modprobe.d"))
    lines = (line.split() for text in rules for line in text.splitlines())
    return host.module_exists(name) or any(words[:2] == ["install", name] for words in lines)


def _loading(host: Host, modules: list[str]) -> list[Step]:
    unloaded = [name for name in modules if not host.module_is_active(name)]
    steps = [command_step(f"load {', '.join(unloaded)}", "modprobe", "-a", *unloaded)] if unloaded else []
    return steps + [_binding(host, card) for card in _cards(host) if not _is_bound(host, card)]


def _binding(host: Host, card: str) -> Step:
    """Loading a driver succeeds even if it fails to take the card."""

    def bind() -> None:
        with open(host.path("sys/bus/pci/drivers_probe"), "w", encoding="ascii") as file:
            file.write(card)
        if not _is_bound(host, card):
            raise LinkError(f"the erdma driver did not take the card {card}. See dmesg.")

    return Step(f"bind {card}", bind)


def _unloading(host: Host) -> list[Step]:
    def require_unused() -> None:
        for name in _devices(host):
            refuse_if_held(name)

    def unload() -> None:
        require_unused()
        run("rmmod", _DRIVER)

    if not host.module_is_active(_DRIVER):
        return []
    if not host.read("sys/module", _DRIVER, "initstate"):
        raise LinkError(f"erdma is built into kernel {host.release}, so it cannot be unloaded")
    require_unused()
    return [Step(f"unload {_DRIVER}", unload)]


def _settings(arguments: dict[str, Any]) -> bytes:
    for name in _LIMITERS:
        if not 0 <= arguments[name] < 2**63:
            raise LinkError(f"{name} must be a whole number from 0, which is no limit, to 2^63 - 1")
    return _SETTINGS.pack(arguments["port"] == "disabled", *(arguments[name] for name in _LIMITERS))


def _limiting(host: Host, settings: bytes) -> list[Step]:
    steps = []
    for card in _cards(host):
        if not is_emulated_card(host.path(_CARDS, card)):
            if settings != _UNLIMITED:
                raise LinkError(f"{card} is a real card, whose port and limiters only the cloud can set")
        elif _current_settings(host, card) != settings:
            steps.append(_setting(host, card, settings))
    return steps


def _current_settings(host: Host, card: str) -> bytes:
    try:
        with open(host.path(_CARDS, card, "config"), "rb", buffering=0) as config:
            return os.pread(config.fileno(), _SETTINGS.size, _SETTINGS_OFFSET)
    except OSError as error:
        raise LinkError(f"cannot read the limiters of {card}: {error.strerror}") from None


def _setting(host: Host, card: str, settings: bytes) -> Step:
    def write() -> None:
        with open(host.path(_CARDS, card, "config"), "r+b", buffering=0) as config:
            os.pwrite(config.fileno(), settings, _SETTINGS_OFFSET)

    return Step(f"set the port and limiters of {card}", write)


def _listing_for_boot(host: Host, modules: list[str]) -> list[Step]:
    path = host.path(_BOOT_LIST)
    if not modules:
        return [Step(f"remove {path}", lambda: os.unlink(path))] if os.path.exists(path) else []
    text = "\n".join(["# Written by rdmacheck.fabric.rdma_erdma.", *modules, ""])
    return [] if host.read(path) == text else [Step(f"install {path}", lambda: write_file(path, text))]


def manage_erdma(arguments: dict[str, Any]) -> dict[str, Any]:
    """The module's result. After a refusal it has `refusal`, and `steps` still says what was changed."""
    host = Host()
    done: list[str] = []
    try:
        take_steps(plan_erdma(arguments, host), done, arguments["_ansible_check_mode"])
    except LinkError as error:
        return {"steps": done, "refusal": str(error)}
    return {
        "steps": done,
        "devices": _devices(host),
        "os_family": host.family(),
        "missing": host.missing_programs("liberdma"),
        "diff": {"before": {"steps": []}, "after": {"steps": done}},
    }
