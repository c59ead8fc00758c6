"""Labs from Python.

with up(LabSpec(Path("lab"), nodes=2, tied=True)) as lab:
    lab.run("node1", ["ip", "address"])
"""

from __future__ import annotations

import contextlib
import difflib
import fcntl
import json
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.files import write_atomically

from . import faults, network, startup
from .backend import Progress, load_backend
from .fabric import Job
from .host import find_program
from .site import INVENTORY, SSH_CONFIG, Site
from .spec import DATA_INTERFACE, DEFAULT_DIRECTORY, KERNEL_PROFILE, LabSpec, Node

__all__ = ["DEFAULT_DIRECTORY", "Lab", "LabSpec", "Node", "up"]

# Where the emulator role installs it.
EMULATOR = "/var/opt/rdmacheck/emulator.pyz"
_SSH_FAILED = 255


def up(spec: LabSpec, progress: Progress = lambda message: None) -> Lab:
    """Start a lab, and return once every node answers on ssh. The nodes have no RDMA device until provisioned."""
    return Lab(startup.start(spec, progress))


class Lab:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.spec = site.spec
        self.directory = site.directory
        self.inventory = site.directory / INVENTORY
        self.ssh_config = site.directory / SSH_CONFIG
        self.logs = site.logs
        self.nodes = [node.name for node in site.nodes]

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
        return [find_program("ssh"), "-F", str(self.ssh_config), *options, "--", self.node(node).name]

    def run(
        self, node: str, argv: Sequence[str] | str, *, input: str = "", timeout: float = 120, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a program on a node; a string is a shell command. With `check`, a failure raises RdmacheckError."""
        command = argv if isinstance(argv, str) else shlex.join(map(str, argv))
        ssh = [*self.ssh_command(node), command]
        try:
            done = subprocess.run(ssh, input=input, capture_output=True, text=True, errors="replace", timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise RdmacheckError(f"{node}: `{command[:200]}` did not end within {timeout:g} s") from error
        if check and done.returncode != 0:
            complaint = done.stderr.strip() or done.stdout.strip()
            raise RdmacheckError(f"{node}: `{command[:200]}` ended with status {done.returncode}: {complaint}")
        return done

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
        """The active faults as (name, node), oldest first."""
        try:
            return [(name, node) for name, node in json.loads(self._fault_list.read_text())]
        except FileNotFoundError:
            return []

    def fault(self, name: str, node: str) -> None:
        """Break a node until `heal`. Repeating an active fault changes nothing."""
        target = self.node(node)
        self._check_fault(name, target)
        with self._changing_faults():
            active = self.faults()
            if (name, node) in active:
                return
            if faults.FAULTS[name].place != "fabric" and ("host-down", node) in active:
                raise InputError(f"{name} is set on the node itself, and {node} is down; heal it first")
            # Recorded first, so that `heal` also undoes a fault that was interrupted.
            self._record_faults([*active, (name, node)])
            try:
                self._apply(name, target)
            except RdmacheckError:
                self._record_faults(active)
                raise

    def heal(self) -> list[tuple[str, str]]:
        """Undo every fault, and return those that were active."""
        with self._changing_faults():
            active = self.faults()
            places = {(faults.FAULTS[name].place, node) for name, node in active}
            if any(place == "fabric" for place, _ in places):
                self._nft(faults.clearing_rules())
                self._site.fabric.cut_off([])
            for place, node in sorted(places):
                if place == "interface":
                    lines = network.data_interface(self.node(node), self._site.nodes, self.spec.mtu)
                    self.run(node, ["ip", "-batch", "-"], input=network.batch(lines))
                    self._wait_for_carrier(node)
                elif place == "emulator":
                    # An emulator that has stopped since has no fault left to heal.
                    self._emulator(node, "heal")
            self._record_faults([])
        return active

    def _check_fault(self, name: str, node: Node) -> None:
        if name not in faults.FAULTS:
            near = difflib.get_close_matches(name, faults.FAULTS, 1)
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(faults.FAULTS)}"
            raise InputError(f"unknown fault {name!r}; {hint}")
        if faults.FAULTS[name].place == "emulator" and node.profile == KERNEL_PROFILE:
            raise InputError(f"{name} needs an emulated device, and {node.name} runs the kernel's driver")
        if name == "mtu-mismatch" and self.spec.mtu <= faults.MISMATCHED_MTU:
            raise InputError(f"mtu-mismatch needs a lab whose MTU is above {faults.MISMATCHED_MTU}")

    def _apply(self, name: str, node: Node) -> None:
        place = faults.FAULTS[name].place
        if place == "fabric":
            self._nft(faults.fabric_rules(name, node))
            self._site.fabric.cut_off([host for fault, host in self.faults() if fault == "host-down"])
        elif place == "interface":
            change = ["down"] if name == "link-down" else ["mtu", str(faults.MISMATCHED_MTU)]
            self.run(node.name, ["ip", "link", "set", DATA_INTERFACE, *change])
        elif (done := self._emulator(node.name, "inject", name)).returncode != 0:
            reason = "it has no emulator; provision it first" if EMULATOR in done.stderr else done.stderr.strip()
            raise InputError(f"cannot inject {name} on {node.name}: {reason}")

    def _wait_for_carrier(self, node: str) -> None:
        # The kernel takes up to a second to tell the bridge, and until then frames are lost.
        up = f"grep -qx up /sys/class/net/{DATA_INTERFACE}/operstate"
        self.run(node, f"for i in $(seq 600); do {up} && exit; sleep 0.05; done; exit 1")
        forwarding = f"bridge link show dev {self.node(node).data_port} | grep -q 'state forwarding'"
        self.run_in_fabric(["sh", "-c", f"until {forwarding}; do sleep 0.05; done"], timeout=30)

    def _emulator(self, node: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        done = self.run(node, ["python3", EMULATOR, *arguments], check=False)
        if done.returncode == _SSH_FAILED:
            raise RdmacheckError(f"{node} cannot be reached: {done.stderr.strip()}")
        return done

    def _nft(self, script: str) -> None:
        self.run_in_fabric([find_program("nft"), "-f", "-"], input=script)

    @property
    def _fault_list(self) -> Path:
        return self._site.runtime / "faults.json"

    def _record_faults(self, active: list[tuple[str, str]]) -> None:
        write_atomically(self._fault_list, json.dumps(active), durable=False)

    @contextlib.contextmanager
    def _changing_faults(self) -> Iterator[None]:
        self._require_running()
        with (self._site.runtime / "faults.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _require_running(self) -> None:
        if not self.running():
            raise RdmacheckError(f"the lab in {self.directory} is not running; `rdmacheck lab up` starts it again")
