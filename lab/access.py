"""The way into a lab: keys, one ssh configuration for every client, and the inventory."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from pathlib import Path

import yaml

from rdmacheck.support.files import write_atomically

from .backend import Backend
from .host import find_program
from .site import INVENTORY, SSH_CONFIG, Site
from .spec import SIW_PROFILE
from .topology import data_interface

# No GSSAPI option may appear here: testinfra's paramiko back end fails on any.
_SSH_CONFIG = """\
Host node*
    ProxyCommand {python} -IS {relay} {runtime}/control %h
    IdentityFile {key}
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {runtime}/known_hosts
    StrictHostKeyChecking yes
    UpdateHostKeys no
    KexAlgorithms curve25519-sha256
    BatchMode yes
    ConnectTimeout 60
    ControlMaster auto
    ControlPath {runtime}/%h.%r.ssh
    ControlPersist 600
    LogLevel ERROR
"""


def make_keys(site: Site) -> None:
    _make_key(site.client_key)
    pinned = [f"{node.name} {_make_key(site.host_key(node))}" for node in site.nodes]
    (site.runtime / "known_hosts").write_text("\n".join(pinned) + "\n")


def write_access_files(site: Site, backends: Mapping[str, Backend]) -> None:
    ssh_config = _ssh_config(site, backends)
    for folder in site.runtime, site.directory:
        write_atomically(folder / SSH_CONFIG, ssh_config, durable=False)
    inventory = yaml.safe_dump(_inventory(site, backends), sort_keys=False)
    write_atomically(site.directory / INVENTORY, f"---\n{inventory}", durable=False)


def _make_key(path: Path) -> str:
    command = [find_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(path)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=60)
    return Path(f"{path}.pub").read_text().strip()


def _ssh_config(site: Site, backends: Mapping[str, Backend]) -> str:
    logins = "".join(
        f"Host {' '.join(node.name for node in site.nodes if node.backend == name)}\n    User {backend.login()}\n\n"
        for name, backend in backends.items()
    )
    python, relay = find_program("python3"), site.script("relay.py")
    return logins + _SSH_CONFIG.format(python=python, relay=relay, runtime=site.runtime, key=site.client_key)


def _inventory(site: Site, backends: Mapping[str, Backend]) -> dict[str, object]:
    hosts = {
        node.name: {
            "ansible_user": backends[node.backend].login(),
            "ansible_python_interpreter": backends[node.backend].python(),
            # A guest has its siw device from boot, so there is nothing to provision.
            "rdmacheck_profile": "" if node.profile == SIW_PROFILE else node.profile,
            "rdmacheck_management_address": node.management_address,
        }
        for node in site.nodes
    }
    variables = {
        "ansible_connection": "ssh",
        # Ansible's own options would share one control socket between the node1 of every lab.
        "ansible_ssh_args": "-o ControlMaster=auto",
        "ansible_ssh_common_args": f"-F {site.runtime / SSH_CONFIG}",
        "ansible_host_key_checking": True,
        "ansible_pipelining": True,
        "ansible_ssh_timeout": 60,
        # The login has all the privilege that the node offers.
        "ansible_become": False,
        **_interface_variables(site.topology.rails),
        **backends[site.spec.backend].inventory_variables(),
    }
    return {"all": {"vars": variables, "hosts": hosts}}


def _interface_variables(rails: int) -> dict[str, object]:
    if rails == 1:
        return {"rdmacheck_interface": data_interface(0)}
    return {"rdmacheck_interfaces": [data_interface(rail) for rail in range(rails)]}
