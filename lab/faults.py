"""Faults to rehearse with. Most live in the bridges, where they suit every back end and no node can see them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .spec import Node

LOSS_ONE_IN = 50
MISMATCHED_MTU = 1500


@dataclass(frozen=True)
class Fault:
    place: Literal["fabric", "interface", "emulator"]
    effect: str


FAULTS = {
    "blocked-port": Fault("fabric", "all UDP 4791 to the node is dropped"),
    "loss": Fault("fabric", f"one in {LOSS_ONE_IN} unicast RoCE packets to the node is dropped"),
    "multicast-drop": Fault("fabric", "RoCE multicast to the node is dropped"),
    "multicast-duplicate": Fault("fabric", "RoCE multicast to the node arrives twice"),
    "host-down": Fault("fabric", "the node cannot be reached at all"),
    "mtu-mismatch": Fault("interface", f"the node's data interface has MTU {MISMATCHED_MTU}"),
    "link-down": Fault("interface", "the node's data interface is down"),
    "counter-skew": Fault("emulator", "traffic is sound and the byte counters are wrong"),
    "packet-skew": Fault("emulator", "traffic is sound and the packet counters are wrong"),
    "pma-skew": Fault("emulator", "PMA disagrees with hw_counters"),
    "corrupt-payload": Fault("emulator", "payloads are corrupted"),
    "multicast-leak": Fault("emulator", "multicast reaches queue pairs that are not members"),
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


def fabric_rules(name: str, node: Node) -> str:
    """An nft script that adds the fault. It leaves other faults, and their place in the count of packets, alone."""
    port = node.data_port
    if name == "multicast-duplicate":
        return _duplicate(port)
    rules = {
        "blocked-port": [f"oifname {port} {_ROCE} drop"],
        # The last of every fifty, so that any fifty packets in a row lose exactly one.
        "loss": [f"oifname {port} {_UNICAST} {_ROCE} numgen inc mod {LOSS_ONE_IN} == {LOSS_ONE_IN - 1} drop"],
        "multicast-drop": [f"oifname {port} {_MULTICAST} {_ROCE} drop"],
        "host-down": [f"{side} {{ {port}, {node.management_port} }} drop" for side in ("iifname", "oifname")],
    }[name]
    return _table("bridge", "forward", "hook forward", rules)


def clearing_rules() -> str:
    # Adding first makes deleting safe.
    return "".join(f"{verb} table {family} {_TABLE}\n" for family in ("bridge", "netdev") for verb in ("add", "delete"))


def _duplicate(port: str) -> str:
    # Bridge tables cannot copy a frame. The copy passes this hook too, and the mark stops it from being copied again.
    rule = f"meta mark != {_COPY_MARK} {_MULTICAST} {_ROCE} meta mark set {_COPY_MARK} dup to {port}"
    return _table("netdev", f"to_{port}", f"hook egress device {port}", [rule])


def _table(family: str, chain: str, hook: str, rules: Iterable[str]) -> str:
    body = "\n".join([f"type filter {hook} priority 0;", *rules])
    return f"table {family} {_TABLE} {{\nchain {chain} {{\n{body}\n}}\n}}\n"
