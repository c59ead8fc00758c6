"""The subnet to simulate: a fat tree or the user's own file, written again in the form that ibsim reads."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from rdmacheck.errors import InputError
from rdmacheck.support.ibnetdiscover import Wiring, WrittenCable, WrittenNode, load_wiring

from ..spec import LabSpec
from ..topology import Topology

#: ibsim's own limit on LIDs is higher, but a larger subnet takes minutes to start.
MAX_SIMULATED_NODES = 20_000
_MOST_PORTS = 254
_HOSTS_ON_A_LEAF = 18
#: Locally administered, so that no real node has one. An adapter's ports take the numbers after its own.
_FIRST_GUID, _GUID_STEP = 0x0200_0000_0001_0000, 0x100
_SWITCH_ID, _ADAPTER_ID = 0xD2F0, 0x101B
#: ibsim knows nothing faster than HDR, and would run such a link at SDR.
_SPEEDS = ("SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR")
_KEYWORDS = {"switch": ("Switch", "switchguid"), "adapter": ("Ca", "caguid"), "router": ("Rt", "rtguid")}


def wiring_for(spec: LabSpec) -> Wiring:
    """Every node has a GUID, and every cable a rate that ibsim can run."""
    wiring = load_wiring(Path(spec.cabling)) if spec.cabling else _fat_tree(spec)
    if len(wiring.nodes) > MAX_SIMULATED_NODES:
        raise InputError(f"{spec.cabling}: a lab has at most {MAX_SIMULATED_NODES:,} nodes, not {len(wiring.nodes):,}")
    for number, (name, node) in enumerate(wiring.nodes.items()):
        wiring.nodes[name] = replace(node, guid=node.guid or f"{_FIRST_GUID + number * _GUID_STEP:016x}")
    wiring.cables = [
        cable._replace(width=cable.width or 4, speed=cable.speed if cable.speed in _SPEEDS else _SPEEDS[-1])
        for cable in wiring.cables
    ]
    wiring.origin = wiring.nodes[_origin(wiring, spec)].guid
    return wiring


def _origin(wiring: Wiring, spec: LabSpec) -> str:
    """The adapter that the file was made on, or else its first. ibsim attaches its clients to port 1."""
    cabled = {end for cable in wiring.cables for end in (cable.one, cable.other)}
    adapters = [name for name, node in wiring.nodes.items() if node.kind == "adapter" and (name, 1) in cabled]
    if not adapters:
        raise InputError(f"{spec.cabling}: no adapter has a cable in its port 1, so there is nowhere to sweep from")
    return next((name for name in adapters if wiring.nodes[name].guid == wiring.origin), adapters[0])


def _fat_tree(spec: LabSpec) -> Wiring:
    """With the names of a routed lab."""
    leaves = spec.leaves or min(spec.nodes, max(2, -(-spec.nodes // _HOSTS_ON_A_LEAF)))
    tree = Topology(spec.nodes, spec.rails, leaves, spec.spines or 2)
    tree.check()
    adapters = {f"{port.node} mlx5_{port.rail}": str(port.subnet.leaf) for port in tree.ports}
    used: Counter[str] = Counter()
    wiring = Wiring()
    for one, other in [*adapters.items(), *((link.leaf, link.spine) for link in tree.links)]:
        used.update((one, other))
        wiring.cables.append(WrittenCable((one, used[one]), (other, used[other])))
    for name, ports in used.items():
        if ports > _MOST_PORTS:
            raise InputError(f"{name} would need {ports} ports, and a switch has at most {_MOST_PORTS}; add --leaves")
        switch = WrittenNode("switch", ports, name, device_id=_SWITCH_ID)
        wiring.nodes[name] = WrittenNode("adapter", 1, name, device_id=_ADAPTER_ID) if name in adapters else switch
    return wiring


def console_name(node: WrittenNode) -> str:
    """What ibsim calls it."""
    return f"{'S' if node.kind == 'switch' else 'H'}-{node.guid}"


def net_file(wiring: Wiring) -> str:
    """It is also a file that `load_wiring` reads."""
    ports: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for cable in wiring.cables:
        for (name, port), (far, far_port) in (cable.one, cable.other), (cable.other, cable.one):
            line = f'[{port}]\t"{console_name(wiring.nodes[far])}"[{far_port}]\t# lid 0 {cable.width}x{cable.speed}'
            ports[name].append((port, line))
    lines = [f"# Initiated from node {wiring.origin}", ""]
    for name, node in wiring.nodes.items():
        keyword, guid_key = _KEYWORDS[node.kind]
        description = node.description.replace('"', "'").encode()[:63].decode(errors="ignore")
        lines += [f"devid={node.device_id:#x}", f"{guid_key}=0x{node.guid}"]
        lines += [f'{keyword}\t{node.port_count} "{console_name(node)}"\t# "{description}"']
        lines += [*(line for _, line in sorted(ports[name])), ""]
    return "\n".join(lines) + "\n"
