"""Run the leaves and spines of a lab, and take their cables out and put them back."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from rdmacheck.errors import RdmacheckError

from . import network, routing
from .fabric import Job
from .host import find_program
from .site import Site
from .topology import Link, Switch, Topology

_WAIT_SECONDS = 120
_SYSCTL_ROOT = Path("/proc/sys")


def check_host(topology: Topology) -> None:
    if not topology.switches:
        return
    find_program("nsenter")
    if not (_SYSCTL_ROOT / routing.HASH_FIELDS).exists():
        raise RdmacheckError("a routed lab needs Linux 5.14 or later, built with CONFIG_IP_ROUTE_MULTIPATH")


def start(site: Site) -> None:
    seeded = (_SYSCTL_ROOT / routing.HASH_SEED).exists()
    jobs = {}
    for switch in site.topology.switches:
        config = routing.wiring(switch, site.topology, site.spec.mtu, seeded=seeded)
        command = site.machine_command(switch.name, "switch", {**config, "handle": str(_handle(site, switch))})
        jobs[switch] = site.fabric.spawn(command, _log(site, switch))
    for switch, job in jobs.items():
        _wait_for_start(site, switch, job)


def take_down(site: Site, targets: Collection[Link | Switch]) -> None:
    """Leave exactly these links, and all the cables of these switches, without carrier. Routes avoid them first."""
    _reroute(site, [link for target in targets for link in _links(target)])
    site.fabric.ip([f"link set {port} down" for port in _bridge_ports(targets)])


def bring_back(site: Site, targets: Collection[Link | Switch]) -> None:
    site.fabric.ip([f"link set {port} up" for port in _bridge_ports(targets)])
    wait_for_bridge_ports(site, _bridge_ports(targets))
    for switch in site.topology.switches:
        _wait_for_carrier(site, switch)
    _reroute(site, down=())


def wait_for_bridge_ports(site: Site, ports: Iterable[str]) -> None:
    """The kernel takes up to a second to tell a bridge of a carrier, and until then frames are lost."""
    wanted = set(ports)

    def all_forward() -> bool:
        listed = json.loads(site.fabric.run(["bridge", "-json", "link", "show"]).stdout)
        return wanted <= {port["ifname"] for port in listed if port["state"] == "forwarding"}

    _wait(all_forward, "the bridges did not start forwarding")


def _wait_for_start(site: Site, switch: Switch, job: Job) -> None:
    def has_started() -> bool:
        if job.poll() is not None:
            raise RdmacheckError(f"{switch.name} did not start: {_log(site, switch).read_text().strip()}")
        return os.path.lexists(_handle(site, switch))

    _wait(has_started, f"{switch.name} did not start")


def _wait_for_carrier(site: Site, switch: Switch) -> None:
    def all_up() -> bool:
        listed = json.loads(_ip(site, switch, "-json", "link", "show", "type", "veth"))
        return all(interface["operstate"] == "UP" for interface in listed)

    _wait(all_up, f"the links of {switch.name} did not come up")


def _wait(condition: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RdmacheckError(f"{failure} within {_WAIT_SECONDS} s")
        time.sleep(0.02)


def _reroute(site: Site, down: Collection[Link]) -> None:
    for switch in site.topology.switches:
        _ip(site, switch, "-batch", "-", input=network.batch(routing.routes(switch, site.topology, set(down))))


def _ip(site: Site, switch: Switch, *arguments: str, input: str = "") -> str:
    enter = [find_program("nsenter"), f"--net={_handle(site, switch)}"]
    return site.fabric.run([*enter, "ip", *arguments], input=input).stdout


def _links(target: Link | Switch) -> tuple[Link, ...]:
    return target.links if isinstance(target, Switch) else (target,)


def _bridge_ports(targets: Iterable[Link | Switch]) -> list[str]:
    ports = set()
    for target in targets:
        ports.update(target.exits)
        for link in _links(target):
            ports.update(link.exits)
    return sorted(ports)


def _handle(site: Site, switch: Switch) -> Path:
    return site.runtime / f"{switch.name}.net"


def _log(site: Site, switch: Switch) -> Path:
    return site.runtime / f"{switch.name}.log"
