"""Nodes that are Linux namespaces: this machine's programs, read-only, with a network and an sshd of their own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import network, slurm
from .backend import Backend, Progress
from .fabric import Job
from .host import find_program
from .site import Site
from .spec import MANAGEMENT_INTERFACE, LabSpec, Node

SSHD_CONFIG_PATH = "/run/ssh/sshd_config"
_HOME = "/run/home"
_STOCK_PROGRAMS = "/run/stock"
_PATH = f"{_STOCK_PROGRAMS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SSH_FILES = ("ssh_host_ed25519_key", "authorized_keys", "client_key", "known_hosts")
_SSHD_CONFIG = Path(__file__).with_name("inside") / "sshd_config"
_STOCK_SCRIPT = _SSHD_CONFIG.with_name("stock.sh")


class NamespaceBackend(Backend):
    boot_seconds = 300

    def prepare(self, spec: LabSpec, progress: Progress) -> None:
        find_program("sshd")
        if spec.slurm:
            slurm.require_programs()

    def login(self) -> str:
        return "root" if os.geteuid() == 0 else "lab"

    def python(self) -> str:
        return find_program("python3")

    def start(self, site: Site, nodes: Sequence[Node], progress: Progress) -> dict[str, Job]:
        unshare = [find_program("unshare"), "--mount", "--uts", "--ipc", "--pid", "--fork"]
        accounts = self._accounts()
        if site.spec.slurm:
            slurm.start_head(site)
        jobs = {}
        for node in nodes:
            config = {**wiring(site, node), **_system(site, node, accounts)}
            self.customise(site, config)
            if site.spec.slurm:
                slurm.add_to_node(site, config)
            jobs[node.name] = site.fabric.spawn(
                [*unshare, *site.machine_command(node.name, "boot", config)], site.log(node)
            )
        return jobs

    def finish(self, site: Site, progress: Progress) -> None:
        if site.spec.slurm:
            progress("Wait for Slurm")
            slurm.wait_until_idle(site)

    def customise(self, site: Site, config: dict[str, Any]) -> None:
        """For a subclass to change a node's `files` and `command`."""

    def _accounts(self) -> dict[str, str]:
        """The host's accounts, behind one for the login. Only root can give a terminal to the group `tty`."""
        login, shell = self.login(), "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
        user = f"{login}:x:{os.geteuid()}:{os.getegid()}::{_HOME}:{shell}\n"
        return {
            "passwd": user + _entries("/etc/passwd", without=(login,)),
            "group": f"{login}:x:{os.getegid()}:\n" + _entries("/etc/group", without=(login, "tty")),
            "shadow": f"{login}:*:::::::\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
        }


def wiring(site: Site, node: Node) -> dict[str, Any]:
    """How to connect a network namespace to the bridges."""
    mtu = site.spec.mtu
    cables = [network.cable(node.management_port, MANAGEMENT_INTERFACE, node.management_mac)]
    cables += [network.cable(port.end.bridge_port, port.end.interface, port.end.mac) for port in node.ports]
    interfaces = network.data_interfaces(node, mtu) + network.management_interface(node, site.nodes)
    return {
        "cables": network.batch(cables + network.plug(node, mtu)),
        "sysctls": network.node_sysctls(node),
        "interfaces": network.batch(interfaces),
        "rules": network.routing_rules(node),
    }


def _system(site: Site, node: Node, accounts: dict[str, str]) -> dict[str, Any]:
    own = site.node_files(node)
    return {
        "name": node.name,
        "etc": {**accounts, "hostname": own["hostname"], "hosts": own["hosts"]},
        "folders": [],
        "files": {
            SSHD_CONFIG_PATH: _SSHD_CONFIG.read_text(),
            **{f"/run/ssh/{name}": own[name] for name in _SSH_FILES},
            f"{_HOME}/.ssh/config": own["ssh_config"],
            f"{_HOME}/.profile": f"PATH={_PATH}\n",
        },
        "prepare": ["/bin/sh", "-c", _STOCK_SCRIPT.read_text(), "stock.sh", _STOCK_PROGRAMS, find_program("python3")],
        "command": [find_program("sshd"), "-D", "-e", "-f", SSHD_CONFIG_PATH],
    }


def _entries(path: str, without: tuple[str, ...]) -> str:
    lines = Path(path).read_text(errors="replace").splitlines()
    return "".join(f"{line}\n" for line in lines if line.partition(":")[0] not in without)
