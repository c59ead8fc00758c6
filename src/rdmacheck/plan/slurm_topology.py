"""Read Slurm's topology.conf: the nodes and the switches below each switch."""

import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text

_MOST_NAMES = 100_000
_KEYS = ("switchname", "nodes", "switches", "linkspeed")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


@dataclass
class SlurmTopology:
    #: By node in lower case, in the file's order.
    leaves: dict[str, list[str]] = field(default_factory=dict)
    #: The lower switch, then the upper.
    links: list[tuple[str, str]] = field(default_factory=list)

    def leaves_of(self, host: str) -> list[str]:
        """Slurm knows a node by its short name."""
        name = host.lower()
        return self.leaves.get(name) or self.leaves.get(name.partition(".")[0], [])


def load_slurm_topology(path: Path) -> SlurmTopology:
    topology = SlurmTopology()
    switches: dict[str, str] = {}
    for number, line in _statements(read_text(path)):
        try:
            _add_switch(_settings(line), topology, switches)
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
    for word in re.sub(r"\s*=\s*", "=", line).split():
        key, _, value = word.partition("=")
        if key.lower() not in _KEYS or not value:
            raise ValueError(f"'{word:.60}' is not SwitchName=, Nodes=, Switches= or LinkSpeed= with a value")
        if key.lower() in settings:
            raise ValueError(f"{key} appears twice")
        settings[key.lower()] = value.strip('"')
    return settings


def _add_switch(settings: dict[str, str], topology: SlurmTopology, switches: dict[str, str]) -> None:
    name = settings.get("switchname")
    if not name:
        raise ValueError("it has no SwitchName")
    if name.lower() in switches:
        raise ValueError(f"the switch {name} appears twice")
    switches[name.lower()] = name
    for node in dict.fromkeys(_expand(settings.get("nodes", "").lower())):
        topology.leaves.setdefault(node, []).append(name)
    topology.links += [(lower, name) for lower in _expand(settings.get("switches", ""))]


def _expand(names: str) -> list[str]:
    expanded: list[str] = []
    for pattern in filter(None, _COMMA_OUTSIDE_BRACKETS.split(names)):
        pieces = _BRACKETS.split(pattern)
        if set("[]") & set("".join(pieces)):
            raise ValueError(f"the brackets of '{pattern:.60}' do not match")
        choices = [[piece] for piece in pieces]
        choices[1::2] = map(_numbers, pieces[1::2])
        _require_few(len(expanded) + math.prod(map(len, choices)))
        expanded += map("".join, itertools.product(*choices))
    return expanded


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"'{part:.60}' is not a number or a rising range")
        values = range(int(match[1]), int(match[2] or match[1]) + 1)
        _require_few(len(numbers) + len(values))
        numbers += [str(value).zfill(len(match[1])) for value in values]
    return numbers


def _require_few(names: int) -> None:
    if names > _MOST_NAMES:
        raise ValueError(f"it lists more than {_MOST_NAMES:,} names")
