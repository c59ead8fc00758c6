"""What a lab is made of: the user's wishes, and the names and addresses that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rdmacheck.errors import InputError

from .emulator.drivers import DEFAULT_PROFILE, PROFILES
from .emulator.drivers.erdma import PCI_PROFILE
from .topology import Port, Topology, data_interface

DEFAULT_DIRECTORY = Path(".rdmacheck/lab")
IBSIM_BACKEND = "ibsim"
BACKENDS = ("namespace", "container", "vm", IBSIM_BACKEND)
_BACKENDS_WITH_RAILS = ("namespace", "container")
KERNEL_PROFILE = "kernel"
SIW_PROFILE = "siw"
ERDMA_PCI_PROFILE = PCI_PROFILE.name
#: Those that use one of the kernel's own drivers.
GUEST_PROFILES = (KERNEL_PROFILE, SIW_PROFILE, ERDMA_PCI_PROFILE)
EMULATOR_PROFILES = tuple(PROFILES)
ACCELERATORS = ("kvm", "tcg")
MAX_NODES = 250
# IPv6 needs 1280.
MIN_MTU, MAX_MTU = 1280, 9216

# Inside a node.
MANAGEMENT_INTERFACE = "mgmt0"
DATA_INTERFACE = data_interface(0)
# Inside the fabric.
MANAGEMENT_BRIDGE = "mgmt"
FABRIC_ADDRESS = "10.77.0.254"
#: What that address is called in a lab with Slurm.
HEAD = "head"

_ONE_BRIDGE = Topology(MAX_NODES)


@dataclass(frozen=True)
class LabSpec:
    directory: Path = DEFAULT_DIRECTORY
    backend: str = "namespace"
    nodes: int = 3
    # By default `kernel` on VMs and `rxe-7.3` elsewhere.
    profile: str | None = None
    kernel: str | None = None
    accel: str | None = None
    mtu: int = 9000
    # Namespace nodes that share a VM lab's bridges, numbered after its guests.
    emulated_nodes: int = 0
    # Exceptions to `profile`, by node name.
    profiles: dict[str, str] | None = None
    # The lab ends when the process that brought it up does, however that ends.
    tied: bool = False
    # The ports of each node.
    rails: int = 1
    # Routers: `leaves` on each rail, and `spines` that join them all. Without them a rail is one bridge.
    leaves: int = 0
    spines: int = 0
    # For ibsim: an `ibnetdiscover` file, in place of the fat tree that the four above describe.
    cabling: str | None = None
    # For namespace nodes: run slurmd on each, and slurmctld beside them.
    slurm: bool = False

    @property
    def topology(self) -> Topology:
        if self.backend == IBSIM_BACKEND:
            # Its hosts and switches are simulated, inside one node.
            return Topology(1)
        return Topology(self.nodes + self.emulated_nodes, self.rails, self.leaves, self.spines)


@dataclass(frozen=True)
class Node:
    number: int
    backend: str
    profile: str
    topology: Topology = _ONE_BRIDGE

    @property
    def ports(self) -> list[Port]:
        """By rail. The properties that begin with `data_` describe the first."""
        return self.topology.ports_of(self.number)

    @property
    def name(self) -> str:
        return f"node{self.number}"

    @property
    def management_address(self) -> str:
        return f"10.77.0.{self.number}"

    @property
    def data_address(self) -> str:
        return self.ports[0].end.address

    @property
    def data_address6(self) -> str:
        return self.ports[0].end.address6

    @property
    def management_mac(self) -> str:
        return f"02:77:00:00:00:{self.number:02x}"

    @property
    def data_mac(self) -> str:
        return self.ports[0].end.mac

    @property
    def management_port(self) -> str:
        """The node's port on the management bridge."""
        return f"m{self.number}"

    @property
    def data_port(self) -> str:
        """The node's port on the data bridge."""
        return self.ports[0].end.bridge_port


def plan_nodes(spec: LabSpec) -> list[Node]:
    """The nodes that `spec` asks for. Raises InputError if no lab can match it."""
    _check(spec)
    own_nodes = 1 if spec.backend == IBSIM_BACKEND else spec.nodes
    backends = [spec.backend] * own_nodes + ["namespace"] * spec.emulated_nodes
    exceptions = dict(spec.profiles or {})
    topology = spec.topology
    nodes = []
    for number, backend in enumerate(backends, 1):
        profile = spec.profile or KERNEL_PROFILE
        if backend != "vm" and profile in GUEST_PROFILES and (spec.profile is None or spec.backend == "vm"):
            profile = DEFAULT_PROFILE
        profile = exceptions.pop(f"node{number}", profile)
        _check_choice("profile", profile, (*EMULATOR_PROFILES, *GUEST_PROFILES))
        if profile in GUEST_PROFILES and backend != "vm":
            raise InputError(f"the profile '{profile}' needs --backend vm: {backend} nodes share this machine's kernel")
        if profile == ERDMA_PCI_PROFILE and spec.accel == "kvm":
            raise InputError(f"the profile '{profile}' needs software emulation; leave out --accel kvm")
        nodes.append(Node(number, backend, profile, topology))
    if exceptions:
        raise InputError(f"a profile is given for {', '.join(exceptions)}, but the nodes end at {nodes[-1].name}")
    return nodes


def _check(spec: LabSpec) -> None:
    _check_choice("back end", spec.backend, BACKENDS)
    if spec.nodes < 1 or spec.emulated_nodes < 0 or spec.nodes + spec.emulated_nodes > MAX_NODES:
        raise InputError(f"a lab has 1 to {MAX_NODES} nodes, not {spec.nodes + spec.emulated_nodes}")
    if not MIN_MTU <= spec.mtu <= MAX_MTU:
        raise InputError(f"the data network's MTU must be {MIN_MTU} to {MAX_MTU}, not {spec.mtu}")
    if spec.accel is not None:
        _check_choice("accelerator", spec.accel, ACCELERATORS)
    for option, value in ("kernel", spec.kernel), ("accel", spec.accel), ("emulated-nodes", spec.emulated_nodes):
        if value and spec.backend != "vm":
            raise InputError(f"--{option} needs --backend vm")
    if spec.slurm and spec.backend != "namespace":
        raise InputError(f"--slurm needs --backend namespace: {spec.backend} nodes do not have this machine's Slurm")
    if spec.cabling and (spec.backend != IBSIM_BACKEND or spec.rails != 1 or spec.leaves or spec.spines):
        raise InputError("--topology needs --backend ibsim, and takes the place of --rails, --leaves and --spines")
    if spec.backend == IBSIM_BACKEND and spec.profile:
        raise InputError("--profile is for emulated devices, which an ibsim lab does not have")
    spec.topology.check()
    if not spec.topology.is_plain and spec.backend not in _BACKENDS_WITH_RAILS:
        raise InputError(f"--rails, --leaves and --spines need --backend {' or '.join(_BACKENDS_WITH_RAILS)}")


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")
