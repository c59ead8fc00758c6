"""Where a lab keeps its files.

The directory that the user names holds the record, the inventory, the ssh configuration and the logs. Keys and
sockets go in a private folder under /tmp, whose path is short enough for a socket and needs no quoting.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text, write_atomically

from .fabric import Fabric
from .host import find_program
from .spec import FABRIC_ADDRESS, HEAD, LabSpec, Node, plan_nodes
from .topology import Topology

RECORD = "lab.json"
INVENTORY = "inventory.yml"
SSH_CONFIG = "ssh_config"
_FORMAT = 1


@dataclass(frozen=True)
class Site:
    directory: Path
    identity: str
    spec: LabSpec
    nodes: list[Node]

    @classmethod
    def create(cls, spec: LabSpec) -> Site:
        site = cls(Path(spec.directory).absolute(), secrets.token_hex(6), spec, plan_nodes(spec))
        for name in INVENTORY, SSH_CONFIG:
            if os.path.lexists(site.directory / name):
                raise InputError(f"{site.directory / name} is not a lab's, and would be lost; choose another --dir")
        fields = {name: value for name, value in dataclasses.asdict(spec).items() if name != "directory"}
        addresses = {node.name: node.management_address for node in site.nodes}
        record = {"format": _FORMAT, "rdmacheck_lab": site.identity, "spec": fields, "addresses": addresses}
        write_atomically(site.record, json.dumps(record, indent=2) + "\n", durable=False)
        site.runtime.mkdir(mode=0o700)
        site.logs.mkdir(exist_ok=True)
        return site

    @classmethod
    def load(cls, directory: Path) -> Site | None:
        """None if the directory holds no record."""
        path = directory.absolute() / RECORD
        if not os.path.lexists(path):
            if directory.exists() and not os.access(directory, os.X_OK):
                raise InputError(f"{directory}: not a directory that you may enter")
            return None
        try:
            record = json.loads(read_text(path))
            identity = record["rdmacheck_lab"]
            if record["format"] != _FORMAT:
                raise InputError(f"{path}: written by another version of rdmacheck; use that to bring the lab down")
            if not re.fullmatch("[0-9a-f]{12}", identity):
                raise ValueError(identity)
            spec = LabSpec(path.parent, **record["spec"])
            site = cls(path.parent, identity, spec, plan_nodes(spec))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{path}: not the record of a lab. If it was one, deleting it ends the lab") from error
        if site.runtime.exists() and site.runtime.lstat().st_uid != os.geteuid() and os.geteuid() != 0:
            raise InputError(f"the lab in {directory} belongs to another user (uid {site.runtime.lstat().st_uid})")
        return site

    @property
    def topology(self) -> Topology:
        return self.nodes[0].topology

    @property
    def record(self) -> Path:
        return self.directory / RECORD

    @property
    def runtime(self) -> Path:
        return Path(f"/tmp/rdmacheck-lab-{self.identity}")

    @property
    def fabric(self) -> Fabric:
        return Fabric(self.runtime / "control")

    @property
    def logs(self) -> Path:
        return self.directory / "logs"

    @property
    def fabric_log(self) -> Path:
        return self.logs / "fabric.log"

    @property
    def slurm_log(self) -> Path:
        return self.logs / "slurmctld.log"

    @property
    def client_key(self) -> Path:
        return self.runtime / "id_ed25519"

    def log(self, node: Node) -> Path:
        return self.logs / f"{node.name}.log"

    def host_key(self, node: Node) -> Path:
        return self.runtime / f"{node.name}.key"

    def script(self, name: str) -> Path:
        """A copy of one of the scripts in `inside`, which a running lab needs whatever happens to the package."""
        copy = self.runtime / name
        if not copy.exists():
            shutil.copyfile(Path(__file__).with_name("inside") / name, copy)
        return copy

    def machine_command(self, name: str, mode: str, config: dict[str, Any]) -> list[str]:
        """The command that makes the node or switch `name`, in the fabric."""
        path = self.runtime / f"{name}.json"
        path.write_text(json.dumps(config))
        return [find_program("python3"), "-IS", str(self.script("machine.py")), mode, str(path)]

    def hosts_file(self) -> str:
        hosts = ["127.0.0.1 localhost", "::1 localhost", *(f"{n.management_address} {n.name}" for n in self.nodes)]
        if self.spec.slurm:
            hosts.append(f"{FABRIC_ADDRESS} {HEAD}")
        # As a site's reverse DNS would name them.
        for switch in self.topology.switches:
            hosts += [f"{address} {switch.name}" for end, _ in switch.neighbours for address in end.addresses]
        return "\n".join(hosts) + "\n"

    def node_files(self, node: Node) -> dict[str, str]:
        """What makes a machine this node, by file name."""
        return {
            "hostname": f"{node.name}\n",
            "hosts": self.hosts_file(),
            "ssh_host_ed25519_key": self.host_key(node).read_text(),
            "authorized_keys": Path(f"{self.client_key}.pub").read_text(),
            # With these it reaches the other nodes, as a job's launcher must.
            "client_key": self.client_key.read_text(),
            "known_hosts": (self.runtime / "known_hosts").read_text(),
            "ssh_config": (Path(__file__).with_name("inside") / "ssh_config").read_text(),
        }

    def remove(self, *, keep_directory: bool = False) -> None:
        """Remove the lab's own files and nothing else. Logs that say something stay."""
        shutil.rmtree(self.runtime, ignore_errors=True)
        for log in self.fabric_log, self.slurm_log, *map(self.log, self.nodes):
            if log.exists() and not log.stat().st_size:
                log.unlink(missing_ok=True)
        for name in INVENTORY, SSH_CONFIG, RECORD:
            (self.directory / name).unlink(missing_ok=True)
        for folder in [self.logs] if keep_directory else [self.logs, self.directory]:
            with contextlib.suppress(OSError):
                if not folder.samefile("."):
                    folder.rmdir()
