"""Find the cables of the simulated subnet that a user names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from rdmacheck.errors import InputError
from rdmacheck.support.ibnetdiscover import Wiring, WrittenCable, WrittenNode
from rdmacheck.support.text import suggestion

from .wiring import console_name

_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):.*")
_WITH_PORT = re.compile(r"(.+)/(\d+)")


class Plug(NamedTuple):
    node: WrittenNode
    port: int

    def __str__(self) -> str:
        return f"{self.node.description}/{self.port}"

    @property
    def on_console(self) -> str:
        return f'"{console_name(self.node)}"[{self.port}]'


class Cable(NamedTuple):
    """`near` is the end that was named."""

    near: Plug
    far: Plug
    width: int
    speed: str

    def __str__(self) -> str:
        return f"{self.near} <-> {self.far}"

    @property
    def plugs(self) -> frozenset[Plug]:
        return frozenset((self.near, self.far))


class Target(NamedTuple):
    #: `node`, `switch` or `link`.
    kind: str
    #: A switch has all its cables, and the others have one.
    cables: list[Cable]

    @property
    def name(self) -> str:
        return self.cables[0].near.node.description if self.kind == "switch" else str(self.cables[0])


class Cables:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        #: Each cable from either end.
        self.all = [each for cable in wiring.cables for each in self._both_ways(cable)]
        self.origin = next(each for each in self.all if each.near.node.guid == wiring.origin and each.near.port == 1)

    def _both_ways(self, cable: WrittenCable) -> tuple[Cable, Cable]:
        one, other = (Plug(self._wiring.nodes[name], port) for name, port in (cable.one, cable.other))
        rate = (cable.width or 0, cable.speed or "")
        return Cable(one, other, *rate), Cable(other, one, *rate)

    def choose(
        self, node: str | None, rail: int | None, switch: str | None, link: str | Sequence[str] | None
    ) -> Target:
        """A name is a description, the host or switch that it names, or a GUID. In a link, `/PORT` may follow it."""
        if [node, switch, link].count(None) != 2:
            raise InputError("give exactly one of --node, --switch and --link")
        if node is not None:
            cables = sorted(self._of(node, "adapter"), key=lambda each: (each.near.node.description, each.near.port))
            if not 0 <= (rail or 0) < len(cables):
                raise InputError(f"{node} has no rail {rail}; its cables are numbered 0 to {len(cables) - 1}")
            return Target("node", [cables[rail or 0]])
        if rail is not None:
            raise InputError("--rail goes with --node")
        if switch is not None:
            return Target("switch", self._of(switch, "switch"))
        return Target("link", [self._link(link.split(",") if isinstance(link, str) else list(link or ()))])

    def _link(self, names: list[str]) -> Cable:
        if len(names) != 2:
            raise InputError(f"a link is named by its two switches, as in leaf1,spine1, not {','.join(names)!r}")
        near, far = (self._at(name.strip()) for name in names)
        far_plugs = {cable.near for cable in far}
        joining = [cable for cable in near if cable.far in far_plugs]
        if not joining:
            raise InputError(f"no link joins {names[0]} and {names[1]}")
        return min(joining, key=lambda cable: cable.near.port)

    def _at(self, name: str) -> list[Cable]:
        with_port = _WITH_PORT.fullmatch(name)
        if with_port is None:
            return self._of(name, "switch")
        return [cable for cable in self._of(with_port[1], "switch") if cable.near.port == int(with_port[2])]

    def _of(self, name: str, kind: str) -> list[Cable]:
        nodes = [node for node in self._wiring.nodes.values() if node.kind == kind]
        named = {node for node in nodes if name.lower() in map(str.lower, _aliases(node))}
        noun = "switch" if kind == "switch" else "node"
        if kind == "switch" and len(named) > 1:
            raise InputError(f"{len(named)} switches are called {name!r}; give the GUID of one")
        cables = [cable for cable in self.all if cable.near.node in named]
        if not cables:
            hint = suggestion(name, (alias for node in nodes for alias in _aliases(node)))
            raise InputError(f"the subnet has no {noun} {name!r}{hint}")
        return cables


def _aliases(node: WrittenNode) -> tuple[str, ...]:
    managed = _MANAGED_SWITCH.fullmatch(node.description)
    short = managed[1] if managed else node.description.partition(" ")[0]
    return node.description, short, f"0x{node.guid}", console_name(node)
