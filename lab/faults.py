"""Faults to rehearse with. Most live in the bridges, where they suit every back end and no node can see them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from rdmacheck.errors import InputError

from .spec import ERDMA_PCI_PROFILE, GUEST_PROFILES, SIW_PROFILE, Node
from .topology import Port, Target

LOSS_ONE_IN = 50
MISMATCHED_MTU = 1500

Place = Literal["fabric", "cables", "interface", "device", "emulator"]


@dataclass(frozen=True)
class Fault:
    place: Place
    effect: str
    # What the same name means on a link or a switch, if anything.
    between_switches: Fault | None = None


FAULTS = {
    "blocked-port": Fault(
        "fabric",
        "all UDP 4791 to the node is dropped",
        Fault("fabric", "all UDP 4791 that crosses it is dropped"),
    ),
    "loss": Fault(
        "fabric",
        f"one in {LOSS_ONE_IN} unicast RoCE packets to the node is dropped",
        Fault("fabric", f"one in {LOSS_ONE_IN} unicast RoCE packets that cross it is dropped"),
    ),
    "multicast-drop": Fault("fabric", "RoCE multicast to the node is dropped"),
    "multicast-duplicate": Fault("fabric", "RoCE multicast to the node arrives twice"),
    "host-down": Fault("fabric", "the node cannot be reached at all"),
    "mtu-mismatch": Fault(
        "interface",
        f"the node's data interface has MTU {MISMATCHED_MTU}",
        Fault("fabric", f"packets of more than {MISMATCHED_MTU} bytes that cross it are dropped"),
    ),
    "link-down": Fault(
        "interface",
        "the node's data interface is down",
        Fault("cables", "it has no carrier, and routes avoid it"),
    ),
    "device-missing": Fault("device", "the RDMA device is gone, and its interface stays up"),
    "counter-skew": Fault("emulator", "traffic is sound and the byte counters are wrong"),
    "packet-skew": Fault("emulator", "traffic is sound and the packet counters are wrong"),
    "pma-skew": Fault("emulator", "PMA disagrees with hw_counters"),
    "corrupt-payload": Fault("emulator", "payloads are corrupted"),
    "multicast-leak": Fault("emulator", "multicast reaches queue pairs that are not members"),
    "crc-errors": Fault("emulator", "mlx5: one in 50 frames to the node arrives with a wrong CRC"),
    "pcie-narrow": Fault("emulator", "mlx5: the card's PCIe link has 4 of its 16 lanes"),
    "bad-magic": Fault("emulator", "erdma: statistics come back with a wrong magic number"),
    "pool-exhausted": Fault("emulator", "erdma: no DMA buffer is left for statistics"),
    "command-timeout": Fault("emulator", "erdma: the command queue times out"),
}

_TABLE = "rdmacheck_faults"
_ROCE = "udp dport 4791"
_GROUP_BIT = "ether daddr & 01:00:00:00:00:00"
_UNICAST = f"{_GROUP_BIT} == 00:00:00:00:00:00"
_MULTICAST = f"{_GROUP_BIT} == 01:00:00:00:00:00"
_COPY_MARK = 4791
_OF_ROCE_PACKETS = ("blocked-port", "loss", "multicast-drop", "multicast-duplicate")
_DROPPED = {
    "blocked-port": _ROCE,
    # The last of every fifty, so that any fifty packets in a row lose exactly one.
    "loss": f"{_UNICAST} {_ROCE} numgen inc mod {LOSS_ONE_IN} == {LOSS_ONE_IN - 1}",
    "multicast-drop": f"{_MULTICAST} {_ROCE}",
    # Silently, as a port does with a frame that is too long. ICMP would teach nodes an MTU that outlasts the fault.
    "mtu-mismatch": f"meta length > {MISMATCHED_MTU}",
}


def fault_on(name: str, target: Target) -> Fault:
    """What `name` means on this kind of target. Raises InputError if it means nothing."""
    if name not in FAULTS:
        near = difflib.get_close_matches(name, FAULTS, 1)
        hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(FAULTS)}"
        raise InputError(f"unknown fault {name!r}; {hint}")
    fault = FAULTS[name]
    if isinstance(target, Port):
        return fault
    if fault.between_switches is None:
        suitable = ", ".join(other for other in FAULTS if FAULTS[other].between_switches)
        raise InputError(f"{name} is a fault of a node; a switch or a link can have {suitable}")
    return fault.between_switches


def check(name: str, target: Target, nodes: Sequence[Node], mtu: int) -> None:
    """Raises InputError if this lab cannot have the fault there."""
    needs_emulator = fault_on(name, target).place in ("device", "emulator")
    profile = _owner(target, nodes).profile if isinstance(target, Port) else None
    if needs_emulator and isinstance(target, Port) and profile in GUEST_PROFILES and profile != ERDMA_PCI_PROFILE:
        raise InputError(f"{name} needs an emulated device, and {target.node} runs the kernel's driver")
    if name in _OF_ROCE_PACKETS and profile == SIW_PROFILE:
        raise InputError(f"{name} acts on RoCE packets, and siw sends TCP")
    if name == "mtu-mismatch" and mtu <= MISMATCHED_MTU:
        raise InputError(f"mtu-mismatch needs a lab whose MTU is above {MISMATCHED_MTU}")


def fabric_rules(name: str, target: Target, nodes: Sequence[Node]) -> str:
    """An nft script that adds the fault. It leaves other faults, and their place in the count of packets, alone."""
    if name == "multicast-duplicate":
        return "".join(map(_duplicate, target.exits))
    if name == "host-down" and isinstance(target, Port):
        return _isolate(_owner(target, nodes))
    # A rule for each exit, so that each counts its own packets.
    rules = [f'oifname "{port}" {_DROPPED[name]} drop' for port in target.exits]
    return _table("bridge", "forward", "hook forward", rules)


def clearing_rules() -> str:
    # Adding first makes deleting safe.
    return "".join(f"{verb} table {family} {_TABLE}\n" for family in ("bridge", "netdev") for verb in ("add", "delete"))


def _owner(port: Port, nodes: Sequence[Node]) -> Node:
    return nodes[port.node_number - 1]


def _isolate(node: Node) -> str:
    ports = ", ".join([node.management_port, *(port.end.bridge_port for port in node.ports)])
    rules = [f"{side} {{ {ports} }} drop" for side in ("iifname", "oifname")]
    # What Slurm's head sends is not forwarded. ssh is cut by the supervisor, which makes it fail at once.
    from_head = f'oifname "{node.management_port}" tcp dport != 22 drop'
    return _table("bridge", "forward", "hook forward", rules) + _table("bridge", "output", "hook output", [from_head])


def _duplicate(port: str) -> str:
    # Bridge tables cannot copy a frame. The copy passes this hook too, and the mark stops it from being copied again.
    rule = f"meta mark != {_COPY_MARK} {_MULTICAST} {_ROCE} meta mark set {_COPY_MARK} dup to {port}"
    return _table("netdev", f"to_{port}", f"hook egress device {port}", [rule])


def _table(family: str, chain: str, hook: str, rules: Iterable[str]) -> str:
    body = "\n".join([f"type filter {hook} priority 0;", *rules])
    return f"table {family} {_TABLE} {{\nchain {chain} {{\n{body}\n}}\n}}\n"
