"""Set faults in a running lab, remember them where no node can look, and undo them."""

from __future__ import annotations

import contextlib
import fcntl
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.files import write_atomically

from . import devices, faults, network, remote, switches
from .host import find_program
from .site import Site
from .spec import ERDMA_PCI_PROFILE
from .targets import target_named
from .topology import Link, Port, Switch, Target
from .vm import erdma_card


class _Keeper(Protocol):
    """What breaks and mends one kind of emulated device. `faults` are those that are active on the port."""

    def inject(self, site: Site, port: Port, fault: str) -> None: ...

    def heal(self, site: Site, port: Port, faults: list[str]) -> None: ...

    def remove(self, site: Site, port: Port) -> None: ...

    def put_back(self, site: Site, port: Port) -> None: ...


class ActiveFault(NamedTuple):
    name: str
    target: Target

    @property
    def place(self) -> faults.Place:
        return faults.fault_on(self.name, self.target).place


def active_faults(site: Site) -> list[ActiveFault]:
    """Oldest first."""
    try:
        recorded = json.loads(_fault_list(site).read_text())
    except FileNotFoundError:
        return []
    return [ActiveFault(name, target_named(site.topology, target)) for name, target in recorded]


def nodes_down(site: Site) -> list[str]:
    return [fault.target.name for fault in active_faults(site) if fault.name == "host-down"]


def inject(site: Site, name: str, target: Target) -> None:
    fault = ActiveFault(name, target)
    with changing_faults(site):
        active = active_faults(site)
        if fault in active:
            return
        if isinstance(target, Port) and fault.place != "fabric" and target.node in nodes_down(site):
            raise InputError(f"{name} is set on the node itself, and {target.node} is down; heal it first")
        # Recorded first, so that `heal` also undoes a fault that was interrupted.
        _record(site, [*active, fault])
        try:
            _apply(site, fault)
        except RdmacheckError:
            _record(site, active)
            raise


def heal(site: Site) -> list[ActiveFault]:
    """From the outside in: a node must be reachable, and its cable in place, before it can be mended."""
    with changing_faults(site):
        active = active_faults(site)
        if any(fault.place == "fabric" for fault in active):
            _nft(site, faults.clearing_rules())
            site.fabric.cut_off([])
        for port in _ports_broken_at("interface", active):
            lines = network.data_interface(port, site.topology, site.spec.mtu)
            remote.run(site, port.node, ["ip", "-batch", "-"], input=network.batch(lines))
        if unplugged := _unplugged(active):
            switches.bring_back(site, unplugged)
        for port in _ports_regaining_carrier(active):
            _wait_for_carrier(site, port)
        # A driver cannot probe a card that is still broken.
        for port in _ports_broken_at("emulator", active):
            _keeper(site, port).heal(site, port, [fault.name for fault in active if fault.target == port])
        for port in _ports_broken_at("device", active):
            _keeper(site, port).put_back(site, port)
        _record(site, [])
    return active


def _apply(site: Site, fault: ActiveFault) -> None:
    name, target = fault
    if fault.place == "fabric":
        _nft(site, faults.fabric_rules(name, target, site.nodes))
        site.fabric.cut_off(nodes_down(site))
    elif not isinstance(target, Port):
        switches.take_down(site, _unplugged(active_faults(site)))
    elif fault.place == "interface":
        change = ["down"] if name == "link-down" else ["mtu", str(faults.MISMATCHED_MTU)]
        remote.run(site, target.node, ["ip", "link", "set", target.end.interface, *change])
    elif fault.place == "device":
        _keeper(site, target).remove(site, target)
    else:
        _keeper(site, target).inject(site, target, name)


def _keeper(site: Site, port: Port) -> _Keeper:
    if site.nodes[port.node_number - 1].profile == ERDMA_PCI_PROFILE:
        return erdma_card
    return devices


def _ports_broken_at(place: faults.Place, active: Sequence[ActiveFault]) -> list[Port]:
    ports = [fault.target for fault in active if fault.place == place and isinstance(fault.target, Port)]
    return list(dict.fromkeys(ports))


def _unplugged(active: Sequence[ActiveFault]) -> list[Link | Switch]:
    return [fault.target for fault in active if fault.place == "cables" and not isinstance(fault.target, Port)]


def _ports_regaining_carrier(active: Sequence[ActiveFault]) -> list[Port]:
    ports = _ports_broken_at("interface", active)
    for target in _unplugged(active):
        if isinstance(target, Switch):
            ports += target.ports
    return ports


def _wait_for_carrier(site: Site, port: Port) -> None:
    up = f"grep -qx up /sys/class/net/{port.end.interface}/operstate"
    remote.run(site, port.node, f"for i in $(seq 600); do {up} && exit; sleep 0.05; done; exit 1")
    switches.wait_for_bridge_ports(site, port.exits)


def _nft(site: Site, script: str) -> None:
    site.fabric.run([find_program("nft"), "-f", "-"], input=script)


def _fault_list(site: Site) -> Path:
    return site.runtime / "faults.json"


def _record(site: Site, active: Sequence[ActiveFault]) -> None:
    names = [(fault.name, fault.target.name) for fault in active]
    write_atomically(_fault_list(site), json.dumps(names), durable=False)


@contextlib.contextmanager
def changing_faults(site: Site) -> Iterator[None]:
    with (site.runtime / "faults.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
