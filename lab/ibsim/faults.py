"""The faults that a simulated subnet can have, each as the steps that set it and those that undo it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from rdmacheck.errors import InputError

from .simulator import Simulator
from .targets import Cable, Plug, Target
from .wiring import console_name

SYMBOL_ERRORS, FLAPS, LOST_PERCENT, WAIT_TICKS = 500, 3, 5, 900_000_000
_NODE_INFO = 17
#: As ibportstate takes them. ibsim picks the fastest that both ends enable.
_WIDTH_MASKS = {1: 1, 2: 17, 4: 3, 8: 7, 12: 15}
#: For each speed, its own setting and that of the next slower.
_SPEED_SETTINGS = {
    "HDR": ("espeed 7", "espeed 3"),
    "EDR": ("espeed 3", "espeed 1"),
    "QDR": ("speed 7", "speed 3"),
    "DDR": ("speed 3", "speed 1"),
}


@dataclass
class Steps:
    console: list[str] = field(default_factory=list)
    #: For ibportstate: a LID, a port and a setting.
    settings: list[tuple[int, int, str]] = field(default_factory=list)
    #: Console commands for after the manager's pass, if there is one.
    afterwards: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scene:
    target: Target
    #: Another cable of the same kind that has no fault, for the faults that take two.
    partner: Cable | None
    simulator: Simulator

    @property
    def cable(self) -> Cable:
        return self.target.cables[0]

    def require_partner(self) -> Cable:
        if self.partner is None:
            raise InputError(f"this fault needs a second cable like {self.cable}, and no other is free")
        return self.partner

    def lid(self, plug: Plug) -> int:
        return self.simulator.lid_of(console_name(plug.node), 0 if plug.node.kind == "switch" else plug.port)


Recipe = Callable[[Scene], tuple[Steps, Steps]]


@dataclass(frozen=True)
class SubnetFault:
    effect: str
    recipe: Recipe
    kinds: tuple[str, ...] = ("node", "link")
    #: It changes the cables, so the manager must pass over the subnet.
    reroutes: bool = False
    #: It would mislead that pass, or be repaired by it, and so is lifted meanwhile.
    upsets_manager: bool = False
    takes_two: bool = False


def _set(plug: Plug, counter: str, value: int) -> str:
    return f"PerformanceSet {plug.on_console} PortCounters.{counter}={value}"


def _counting(counter: str, value: int, *, at_both_ends: bool = False) -> Recipe:
    def recipe(scene: Scene) -> tuple[Steps, Steps]:
        plugs = scene.cable.plugs if at_both_ends else [scene.cable.near]
        return Steps([_set(plug, counter, value) for plug in plugs]), Steps([_set(plug, counter, 0) for plug in plugs])

    return recipe


def _forget_discards(cables: list[Cable]) -> list[str]:
    """A trap that ibsim sends as a link goes down may be discarded at that very link."""
    return [_set(plug, "PortXmitDiscards", 0) for cable in cables for plug in cable.plugs]


def _replug(old: list[Cable], new: list[tuple[Plug, Plug]], touched: list[Cable]) -> Steps:
    unplug = [f"Unlink {cable.near.on_console}" for cable in old]
    plug = [f"Link {one.on_console} {other.on_console}" for one, other in new]
    return Steps([*unplug, *plug], afterwards=_forget_discards(touched))


def _link_down(scene: Scene) -> tuple[Steps, Steps]:
    cables = list({cable.plugs: cable for cable in scene.target.cables}.values())
    return _replug(cables, [], cables), _replug([], [(cable.near, cable.far) for cable in cables], cables)


def _miscabled(scene: Scene) -> tuple[Steps, Steps]:
    cables = one, other = [scene.cable, scene.require_partner()]
    crossed, straight = [(one.near, other.far), (other.near, one.far)], [(one.near, one.far), (other.near, other.far)]
    return _replug(cables, crossed, cables), _replug(cables, straight, cables)


def _at_both_ends(scene: Scene, faulty: str, sound: str) -> tuple[Steps, Steps]:
    ports = [(scene.lid(plug), plug.port) for plug in (scene.cable.near, scene.cable.far)]
    return Steps(settings=[(*port, faulty) for port in ports]), Steps(settings=[(*port, sound) for port in ports])


def _narrow(scene: Scene) -> tuple[Steps, Steps]:
    if scene.cable.width not in (4, 8, 12):
        raise InputError(f"{scene.cable} is {scene.cable.width}x, and ibsim can narrow only a link of 4x or more")
    return _at_both_ends(scene, f"width {_WIDTH_MASKS[1]}", f"width {_WIDTH_MASKS[scene.cable.width]}")


def _slow(scene: Scene) -> tuple[Steps, Steps]:
    if scene.cable.speed not in _SPEED_SETTINGS:
        raise InputError(f"{scene.cable} runs at {scene.cable.speed}; ibsim can slow {', '.join(_SPEED_SETTINGS)}")
    own, slower = _SPEED_SETTINGS[scene.cable.speed]
    return _at_both_ends(scene, slower, own)


def _loss(scene: Scene) -> tuple[Steps, Steps]:
    plug = scene.cable.near
    # ibsim counts only the datagrams that it drops, and a sweep may send none this way.
    faulty = [f"Error {plug.on_console} {LOST_PERCENT}", _set(plug, "PortRcvErrors", SYMBOL_ERRORS)]
    return Steps(faulty), Steps([f"Error {plug.on_console} 0", _set(plug, "PortRcvErrors", 0)])


def _silent(scene: Scene) -> tuple[Steps, Steps]:
    name = f'"{console_name(scene.cable.near.node)}"'
    # A switch still forwards, as one does whose processor has hung.
    which = f" {_NODE_INFO}" if scene.target.kind == "switch" else ""
    cleared = [_set(cable.near, "PortRcvErrors", 0) for cable in scene.target.cables]
    return Steps([f"Error {name} 100{which}"]), Steps([f"Error {name} 0", *cleared])


def _duplicate_lid(scene: Scene) -> tuple[Steps, Steps]:
    plug = scene.cable.near
    own, taken = scene.lid(plug), scene.lid(scene.require_partner().near)
    return Steps([f"Baselid {plug.on_console} {taken}"]), Steps([f"Baselid {plug.on_console} {own}"])


def _duplicate_guid(scene: Scene) -> tuple[Steps, Steps]:
    plug = scene.cable.near

    def flash(node_guid: str | None, flaps: int) -> Steps:
        """A card takes a new GUID only as it starts again, which takes its link down."""
        guid = int(node_guid or "0", 16)
        node, port = f'Guid "{console_name(plug.node)}" {guid:#x}', f"Guid {plug.on_console} {guid + plug.port:#x}"
        return Steps([node, port, _set(plug, "LinkDownedCounter", flaps)])

    return flash(scene.require_partner().near.node.guid, 1), flash(plug.node.guid, 0)


_ANYWHERE, _ON_A_NODE = ("node", "link", "switch"), ("node",)
SUBNET_FAULTS = {
    "symbol-errors": SubnetFault(
        f"the port has counted {SYMBOL_ERRORS} symbol errors", _counting("SymbolErrorCounter", SYMBOL_ERRORS)
    ),
    "saturated": SubnetFault("its count of link recoveries is stuck", _counting("LinkErrorRecoveryCounter", 0xFF)),
    "link-flap": SubnetFault(
        f"the link has gone down {FLAPS} times", _counting("LinkDownedCounter", FLAPS, at_both_ends=True)
    ),
    "congestion": SubnetFault("the port has waited long to send", _counting("PortXmitWait", WAIT_TICKS)),
    "loss": SubnetFault(f"the port loses and counts {LOST_PERCENT}% of what arrives", _loss, upsets_manager=True),
    "narrow-link": SubnetFault("the link has one lane", _narrow),
    "slow-link": SubnetFault("the link runs at the next lower speed", _slow),
    "link-down": SubnetFault("the cable is out, or all of a switch's are", _link_down, _ANYWHERE, reroutes=True),
    "miscabled": SubnetFault("its far end is swapped with another's", _miscabled, reroutes=True, takes_two=True),
    "silent": SubnetFault(
        "the link is up, and the node does not answer", _silent, ("node", "switch"), upsets_manager=True
    ),
    "duplicate-lid": SubnetFault(
        "the port has another's LID", _duplicate_lid, _ON_A_NODE, upsets_manager=True, takes_two=True
    ),
    "duplicate-guid": SubnetFault(
        "the adapter has another's GUID", _duplicate_guid, _ON_A_NODE, upsets_manager=True, takes_two=True
    ),
}
