"""Read Slurm's topology.conf: the nodes and the switches below each switch."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rdmacheck.errors import InputError
from rdmacheck.support import hostlist
from rdmacheck.support.files import read_text

_KEYS = ("switchname", "nodes", "switches", "linkspeed")


@dataclass
class SlurmTopology:
    #: By node in lower case, in the file's order.
    leaves: dict[str, list[str]] = field(default_factory=dict)
    #: The lower switch, then the upper.
    links: list[tuple[str, str]] = field(default_factory=list)

    def leaves_of(self, host: str) -> list[str]:
        return _by_full_or_short_name(self.leaves, host)

    def uplinks_of(self, switch: str) -> list[str]:
        return _by_full_or_short_name(self._uplinks, switch)

    @cached_property
    def _uplinks(self) -> dict[str, list[str]]:
        uplinks: dict[str, list[str]] = {}
        for lower, upper in self.links:
            uplinks.setdefault(lower.lower(), []).append(upper)
        return uplinks


def _by_full_or_short_name(table: dict[str, list[str]], name: str) -> list[str]:
    """Inventories and LLDP often give a domain, which the file seldom does."""
    return table.get(name.lower()) or table.get(name.lower().partition(".")[0], [])


def load_slurm_topology(path: Path) -> SlurmTopology:
    topology = SlurmTopology()
    switches: dict[str, str] = {}
    names = 0
    for number, line in _statements(read_text(path)):
        try:
            names += _add_switch(_settings(line), topology, switches)
            if names > hostlist.MOST_NAMES:
                raise ValueError(f"the file lists more than {hostlist.MOST_NAMES:,} names")
        except ValueError as error:
            raise InputError(f"{path}: line {number}: {error}") from None
    if not topology.leaves:
        raise InputError(f"{path}: no switch has nodes; a line reads SwitchName=leaf1 Nodes=node[1-8]")
    for lower, upper in topology.links:
        if lower.lower() not in switches:
            raise InputError(f"{path}: {upper} lists the switch {lower}, which has no line of its own")
    topology.links = [(switches[lower.lower()], upper) for lower, upper in topology.links]
    return topology


def _statements(text: str) -> list[tuple[int, str]]:
    """Without comments, and with a line that ends in a backslash joined to the next."""
    statements, begun = [], ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        begun += line.partition("#")[0].rstrip()
        if begun.endswith("\\"):
            begun = begun.removesuffix("\\")
        elif begun:
            statements.append((number, begun))
            begun = ""
    return statements


def _settings(line: str) -> dict[str, str]:
    settings = {}
    for word in "=".join(map(str.strip, line.split("="))).split():
        key, _, value = word.partition("=")
        if key.lower() not in _KEYS or not value:
            raise ValueError(f"'{word:.60}' is not SwitchName=, Nodes=, Switches= or LinkSpeed= with a value")
        if key.lower() in settings:
            raise ValueError(f"{key} appears twice")
        settings[key.lower()] = value.strip('"')
    return settings


def _add_switch(settings: dict[str, str], topology: SlurmTopology, switches: dict[str, str]) -> int:
    """Returns the number of nodes and switches below it."""
    name = settings.get("switchname")
    if not name:
        raise ValueError("it has no SwitchName")
    if name.lower() in switches:
        raise ValueError(f"the switch {name} appears twice")
    switches[name.lower()] = name
    nodes = hostlist.expand(settings.get("nodes", "").lower())
    lowers = hostlist.expand(settings.get("switches", ""))
    for node in dict.fromkeys(nodes):
        topology.leaves.setdefault(node, []).append(name)
    topology.links += [(lower, name) for lower in lowers]
    return len(nodes) + len(lowers)
