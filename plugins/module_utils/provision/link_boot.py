"""The systemd unit that re-creates an rxe device whenever its interface appears, as it does at boot."""

from __future__ import annotations

import glob
import os
import re
import shlex
from typing import Sequence

from .link_host import Host, LinkError, Step, command_step, write_file

_UNITS = "etc/systemd/system"


def unit_text(name: str, netdev: str, modules: Sequence[str], extra_commands: Sequence[Sequence[str]]) -> str:
    device = _device_unit(netdev)
    lines = [
        "# Written by rdmacheck.fabric.rdma_link.",
        "[Unit]",
        f"Description=Soft-RoCE device {name} on {netdev}",
        f"BindsTo={device}",
        "Wants=network-online.target",
        f"After={device} network-online.target nftables.service",
        f"ConditionPathExists=!/sys/class/infiniband/{name}",
        "",
        "[Service]",
        "Type=oneshot",
        "RemainAfterExit=yes",
        f"ExecStart=modprobe -a {' '.join(modules)}",
        f"ExecStart=rdma link add {name} type rxe netdev {netdev}",
        *(f"ExecStart=-{shlex.join(command)}" for command in extra_commands),
        "",
        "[Install]",
        f"WantedBy={device}",
    ]
    return "\n".join(lines) + "\n"


def install_steps(host: Host, name: str, netdev: str, text: str) -> list[Step]:
    if not os.path.isdir(host.path("run/systemd/system")):
        raise LinkError(
            f"{name} cannot be made to survive a reboot: this host does not run systemd. Turn persistence off."
        )
    unit = _unit_path(host, name)
    wanted = host.path(_UNITS, f"{_device_unit(netdev)}.wants", os.path.basename(unit))
    if host.read(unit) == text and _enabling_links(unit) == [wanted]:
        return []

    def install() -> None:
        write_file(unit, text)
        _disable(unit)
        os.makedirs(os.path.dirname(wanted), exist_ok=True)
        os.symlink(unit, wanted)

    return [Step(f"install {unit}", install), _reload()]


def removal_steps(host: Host, name: str) -> list[Step]:
    unit = _unit_path(host, name)
    if not os.path.exists(unit):
        return []

    def remove() -> None:
        _disable(unit)
        os.unlink(unit)

    stop = command_step(f"stop {os.path.basename(unit)}", "systemctl", "stop", os.path.basename(unit))
    return [stop, Step(f"remove {unit}", remove), _reload()]


def _reload() -> Step:
    return command_step("reload systemd", "systemctl", "daemon-reload")


def _unit_path(host: Host, name: str) -> str:
    return host.path(_UNITS, f"rdmacheck-rxe-{name}.service")


def _device_unit(netdev: str) -> str:
    escaped = re.sub(r"[^A-Za-z0-9:_.]", lambda match: f"\\x{ord(match[0]):02x}", netdev)
    return f"sys-subsystem-net-devices-{escaped}.device"


def _enabling_links(unit: str) -> list[str]:
    folder, name = os.path.split(unit)
    return glob.glob(os.path.join(glob.escape(folder), "*.wants", name))


def _disable(unit: str) -> None:
    for link in _enabling_links(unit):
        os.unlink(link)
        if not os.listdir(os.path.dirname(link)):
            os.rmdir(os.path.dirname(link))
