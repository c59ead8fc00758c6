"""Labs from Python.

with up(LabSpec(Path("lab"), nodes=2, tied=True)) as lab:
    lab.run("node1", ["ip", "address"])
"""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.emulator_service import ZIPAPP
from rdmacheck.errors import InputError, RdmacheckError

from . import background, faults, injection, remote, slurm, startup
from .backend import Progress, load_backend
from .capture import DEFAULT_COUNT, DEFAULT_SECONDS, Capture
from .fabric import Job
from .ibsim.subnet import SimulatedSubnet
from .injection import ActiveFault
from .site import INVENTORY, SSH_CONFIG, Site
from .spec import DEFAULT_DIRECTORY, IBSIM_BACKEND, LabSpec, Node
from .targets import choose_target

__all__ = ["DEFAULT_DIRECTORY", "ActiveFault", "Capture", "Lab", "LabSpec", "Node", "up"]

# Where the emulator role installs it.
EMULATOR = ZIPAPP


def up(spec: LabSpec, progress: Progress = lambda message: None) -> Lab:
    """Start a lab, and return once every node answers on ssh. The nodes have no RDMA device until provisioned."""
    return Lab(startup.start(spec, progress))


class Lab:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.spec = site.spec
        self.topology = site.topology
        self.directory = site.directory
        self.inventory = site.directory / INVENTORY
        self.ssh_config = site.directory / SSH_CONFIG
        self.logs = site.logs
        self.nodes = [node.name for node in site.nodes]
        #: An ibsim lab has one, which takes its faults.
        self.subnet = SimulatedSubnet(site) if site.spec.backend == IBSIM_BACKEND else None

    @classmethod
    def find(cls, directory: Path | str) -> Lab | None:
        """The lab in `directory`, running or crashed, if there is one."""
        site = Site.load(Path(directory))
        return cls(site) if site else None

    @classmethod
    def open(cls, directory: Path | str) -> Lab:
        lab = cls.find(directory)
        if lab is None:
            raise InputError(f"there is no lab in {directory}; `rdmacheck lab up` starts one")
        return lab

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def down(self) -> None:
        startup.stop(self._site)

    def running(self) -> bool:
        return self._site.fabric.running()

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            raise InputError(f"the lab has no node {name!r}; its nodes are node1 to {self.nodes[-1]}")
        return self._site.nodes[self.nodes.index(name)]

    def answers(self, node: str) -> bool:
        """Whether the node's sshd can be reached."""
        self.node(node)
        return self.running() and ("host-down", node) not in self.faults() and self._site.fabric.greets(node, 5)

    def ssh_command(self, node: str, *options: str) -> list[str]:
        """Append a shell command, or nothing for a login."""
        self._require_running()
        return remote.ssh_command(self._site, self.node(node).name, *options)

    def run(
        self, node: str, argv: Sequence[str] | str, *, input: str = "", timeout: float = 120, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a program on a node; a string is a shell command. With `check`, a failure raises RdmacheckError."""
        self._require_running()
        return remote.run(self._site, self.node(node).name, argv, input=input, timeout=timeout, check=check)

    def head_command(self, argv: Sequence[str | Path], user: str | None = None) -> list[str]:
        """The command that runs `argv` where the lab's Slurm can be used, with this machine's files."""
        if not self.spec.slurm:
            raise InputError(f"the lab in {self.directory} has no Slurm; `rdmacheck lab up --slurm` starts one with it")
        self._require_running()
        return slurm.head_command(self._site, argv, user)

    def run_in_fabric(
        self, argv: Sequence[str | Path], *, input: str = "", timeout: float = 120, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a program beside the bridges, where it sees every frame and this machine's files."""
        return self._site.fabric.run(argv, input=input, timeout=timeout, check=check)

    def spawn_in_fabric(self, argv: Sequence[str | Path], log: Path) -> Job:
        """The same in the background, with its output in `log`. Closing the job kills it."""
        return self._site.fabric.spawn(argv, log, detach=False)

    def kernel_complaints(self) -> dict[str, list[str]]:
        """Kernel warnings and oopses since boot, for each VM that has any."""
        nodes = [node for node in self._site.nodes if node.backend == self.spec.backend]
        logged = [node for node in nodes if self._site.log(node).exists()]
        return load_backend(self.spec.backend).kernel_complaints(self._site, logged)

    def faults(self) -> list[tuple[str, str]]:
        """The active faults as (name, where), oldest first: at `node2`, `node2/data1`, `leaf1` or `leaf1,spine2`."""
        if self.subnet:
            return [(fault.name, fault.where) for fault in self.subnet.faults()]
        return _named(self.active_faults())

    def active_faults(self) -> list[ActiveFault]:
        """The same, each with its port, switch or link."""
        return injection.active_faults(self._site)

    def fault(
        self,
        name: str,
        node: str | None = None,
        *,
        rail: int | None = None,
        switch: str | None = None,
        link: str | Sequence[str] | None = None,
    ) -> ActiveFault:
        """Break a node's port (by default on rail 0), a switch or a link until `heal`. Repeating changes nothing."""
        if self.subnet:
            self._require_running()
            raise InputError("the faults of an ibsim lab are set through its `subnet`")
        target = choose_target(self.topology, node, rail, switch, link)
        faults.check(name, target, self._site.nodes, self.spec.mtu)
        if name == "host-down" and rail is not None:
            raise InputError("host-down takes the whole node, so it has no --rail; link-down takes one port")
        self._require_running()
        injection.inject(self._site, name, target)
        return ActiveFault(name, target)

    def heal(self) -> list[tuple[str, str]]:
        """Undo every fault, and return those that were active."""
        self._require_running()
        if self.subnet:
            return [(fault.name, fault.where) for fault in self.subnet.heal()]
        return _named(injection.heal(self._site))

    def capture(
        self,
        path: Path | str,
        node: str | None = None,
        *,
        rail: int | None = None,
        link: str | Sequence[str] | None = None,
        count: int = DEFAULT_COUNT,
        seconds: float = DEFAULT_SECONDS,
    ) -> Capture:
        """Start writing the frames on a node's port or a link to a pcap file, until the first of the two limits."""
        if (node is None) == (link is None):
            raise InputError("give exactly one of --node and --link")
        target = choose_target(self.topology, node, rail, link=link)
        self._require_running()
        return Capture(self._site, target, Path(path), count, seconds)

    def start_background(self, rate: int = background.DEFAULT_RATE, seconds: int = background.DEFAULT_SECONDS) -> None:
        """Have every port write `rate` bytes a second to a peer, in place of any such traffic that runs already."""
        self._require_running()
        background.start(self._site, rate, seconds)

    def stop_background(self) -> None:
        self._require_running()
        background.stop(self._site)

    def background_rate(self) -> int | None:
        """The bytes a second that each port writes, or None if there is no background traffic."""
        return background.current_rate(self._site)

    def _require_running(self) -> None:
        if not self.running():
            raise RdmacheckError(f"the lab in {self.directory} is not running; `rdmacheck lab up` starts it again")


def _named(active: Sequence[ActiveFault]) -> list[tuple[str, str]]:
    return [(fault.name, fault.target.name) for fault in active]
