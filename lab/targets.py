"""Find the port, switch or link that a user names."""

from __future__ import annotations

from collections.abc import Sequence

from rdmacheck.errors import InputError

from .topology import Link, Port, Switch, Target, Topology


def choose_target(
    topology: Topology,
    node: str | None = None,
    rail: int | None = None,
    switch: str | None = None,
    link: str | Sequence[str] | None = None,
) -> Target:
    """A link is two names in either order, as a pair or with a comma. A node with no rail means rail 0."""
    if [node, switch, link].count(None) != 2:
        raise InputError("give exactly one of --node, --switch and --link")
    if node is not None:
        return _find_port(topology, node, rail or 0)
    if rail is not None:
        raise InputError("--rail goes with --node; a switch's name already tells its rail")
    if switch is not None:
        return _find_switch(topology, switch)
    return _find_link(topology, link or ())


def target_named(topology: Topology, name: str) -> Target:
    """The one whose `name` this is."""
    targets: list[Target] = [*topology.ports, *topology.switches, *topology.links]
    return next(target for target in targets if target.name == name)


def _find_port(topology: Topology, node: str, rail: int) -> Port:
    if not 0 <= rail < topology.rails:
        rails = "its only rail is 0" if topology.rails == 1 else f"its rails are 0 to {topology.rails - 1}"
        raise InputError(f"the lab has no rail {rail}; {rails}")
    for port in topology.ports:
        if (port.node, port.rail) == (node, rail):
            return port
    raise InputError(f"the lab has no node {node!r}; its nodes are node1 to node{topology.nodes}")


def _find_switch(topology: Topology, name: str) -> Switch:
    if not topology.switches:
        raise InputError("the lab has no switches; start one with --leaves and --spines")
    for switch in topology.switches:
        if switch.name == name:
            return switch
    last = topology.links[-1]
    raise InputError(f"the lab has no switch {name!r}; its leaves end at {last.leaf} and its spines at {last.spine}")


def _find_link(topology: Topology, ends: str | Sequence[str]) -> Link:
    names = ends.split(",") if isinstance(ends, str) else list(ends)
    if len(names) != 2:
        raise InputError(f"a link is named by its two switches, as in leaf1,spine1, not {ends!r}")
    one, other = (_find_switch(topology, name.strip()) for name in names)
    for link in one.links:
        if {link.leaf, link.spine} == {one.name, other.name}:
            return link
    raise InputError(f"no link joins {one.name} and {other.name}; each joins a leaf and a spine")
