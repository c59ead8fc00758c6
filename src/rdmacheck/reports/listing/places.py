"""Fold the ports that have something in common into few lines, such as `gpu[01-16]` and `mlx5_[0-7]/1`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rdmacheck.support import hostlist

#: A device, and what follows its name: `/1`, or nothing.
Part = tuple[str, str]


def part_of(device: str | None, port: int | None, interface: str | None = None) -> Part:
    return device or "", ("" if port is None else f"/{port}") + (f" {interface}" if interface else "")


def fold_places(places: Iterable[tuple[str, Part]]) -> list[tuple[str, str]]:
    """Pairs of hosts and ports, in which each of the hosts has each of the ports."""
    parts_by_host: dict[str, set[Part]] = defaultdict(set)
    for host, part in places:
        parts_by_host[host].add(part)
    hosts_by_parts: dict[frozenset[Part], list[str]] = defaultdict(list)
    for host, parts in parts_by_host.items():
        hosts_by_parts[frozenset(parts)].append(host)
    return [(hostlist.fold(hosts), _fold_parts(parts)) for parts, hosts in hosts_by_parts.items()]


def _fold_parts(parts: Iterable[Part]) -> str:
    devices_by_ending: dict[str, list[str]] = defaultdict(list)
    for device, ending in parts:
        devices_by_ending[ending].append(device)
    families = (
        family + ending
        for ending, devices in devices_by_ending.items()
        for family in hostlist.parts(hostlist.fold(devices))
    )
    return ",".join(sorted(families))


def natural_order(name: str) -> list[tuple[int, str]]:
    """`node2` comes before `node10`."""
    return [(len(run), run) if run.isdecimal() else (0, run) for run in re.split(r"(\d+)", name)]
