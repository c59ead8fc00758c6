"""The simulated subnet of a running lab: set faults in it, remember them, and undo them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.support.files import write_json
from rdmacheck.support.ibnetdiscover import Wiring, load_wiring
from rdmacheck.support.text import suggestion

from ..injection import changing_faults
from ..site import Site
from .faults import SUBNET_FAULTS, Scene, Steps, SubnetFault
from .simulator import Simulator, net_file_of
from .targets import Cable, Cables, Target


class PlantedFault(msgspec.Struct):
    name: str
    #: The cable or the switch, as a finding names it.
    where: str
    #: The other cable, for a fault that takes two.
    partner: str | None
    #: The ports that it touches, as the console names them.
    ports: list[str]
    set_by: Steps
    undone_by: Steps

    @property
    def kind(self) -> SubnetFault:
        return SUBNET_FAULTS[self.name]

    @property
    def rearranges(self) -> bool:
        """No other fault could be set or undone at its ports."""
        return self.kind.reroutes or self.kind.takes_two


class SimulatedSubnet:
    def __init__(self, site: Site) -> None:
        self._site, self._record = site, site.runtime / "subnet-faults.json"
        self.simulator = Simulator(site)

    @cached_property
    def wiring(self) -> Wiring:
        """With no fault."""
        return load_wiring(net_file_of(self._site))

    @cached_property
    def cables(self) -> Cables:
        return Cables(self.wiring)

    def faults(self) -> list[PlantedFault]:
        """Oldest first."""
        if not self._record.exists():
            return []
        return msgspec.json.decode(self._record.read_bytes(), type=list[PlantedFault])

    def fault(
        self,
        name: str,
        node: str | None = None,
        *,
        rail: int | None = None,
        switch: str | None = None,
        link: str | Sequence[str] | None = None,
    ) -> PlantedFault:
        """Break a host's cable, a switch or a link until `heal`. Repeating changes nothing."""
        if name not in SUBNET_FAULTS:
            hint = suggestion(name, SUBNET_FAULTS) or f"; choose from {', '.join(SUBNET_FAULTS)}"
            raise InputError(f"a simulated subnet has no fault {name!r}{hint}")
        target = self.cables.choose(node, rail, switch, link)
        with changing_faults(self._site):
            active = self.faults()
            if same := [each for each in active if each.name == name and set(each.ports) >= _ports(target.cables)]:
                return same[0]
            planted = self._plan(name, target, active)
            # Recorded first, so that `heal` also undoes a fault that was interrupted.
            write_json(self._record, [*active, planted], durable=False)
            lifted = [each for each in active if each.kind.upsets_manager and not _is_only_counters(planted)]
            self._take([each.undone_by for each in lifted])
            self._take([planted.set_by], reroute=planted.kind.reroutes)
            self._take([each.set_by for each in lifted])
        return planted

    def heal(self) -> list[PlantedFault]:
        """Undo every fault, and return those that were active."""
        with changing_faults(self._site):
            active = self.faults()
            self._take([each.undone_by for each in active if each.kind.upsets_manager])
            if rerouted := [each.undone_by for each in active if each.kind.reroutes]:
                # A cable that an interrupted fault never took out cannot be plugged in again.
                self._take(rerouted, reroute=True, check=False)
            self._take([each.undone_by for each in active if not (each.kind.upsets_manager or each.kind.reroutes)])
            self._record.unlink(missing_ok=True)
        return active

    def _plan(self, name: str, target: Target, active: list[PlantedFault]) -> PlantedFault:
        kind = SUBNET_FAULTS[name]
        if target.kind not in kind.kinds:
            raise InputError(f"{name} needs {' or '.join(f'--{each}' for each in kind.kinds)}")
        if (kind.reroutes or name == "silent") and self.cables.origin.plugs in [each.plugs for each in target.cables]:
            raise InputError(f"{name} would cut off {self.cables.origin.near}, from which the subnet is managed")
        partner = self._partner(target.cables[0], active) if kind.takes_two else None
        ports = _ports([*target.cables, *filter(None, [partner])])
        for other in active:
            if (kind.reroutes or kind.takes_two or other.rearranges) and not ports.isdisjoint(other.ports):
                raise InputError(f"{name} cannot go with {other.name} on {other.where}; heal that first")
        set_by, undone_by = kind.recipe(Scene(target, partner, self.simulator))
        return PlantedFault(name, target.name, partner and str(partner), sorted(ports), set_by, undone_by)

    def _partner(self, cable: Cable, active: list[PlantedFault]) -> Cable | None:
        """The next in the file that is like it and has no fault. Between switches, one from the same switch."""
        busy = _ports([cable, self.cables.origin]).union(*(each.ports for each in active))
        position = self.cables.all.index(cable)
        for other in self.cables.all[position:] + self.cables.all[:position]:
            if _is_alike(cable, other) and busy.isdisjoint(_ports([other])):
                return other
        return None

    def _take(self, all_steps: list[Steps], *, reroute: bool = False, check: bool = True) -> None:
        if console := [command for steps in all_steps for command in steps.console]:
            self.simulator.tell(*console, check=check)
        for steps in all_steps:
            for lid, port, setting in steps.settings:
                self.simulator.set_port(lid, port, setting)
        if reroute:
            self.simulator.run_manager()
        if afterwards := [command for steps in all_steps for command in steps.afterwards]:
            self.simulator.tell(*afterwards)


def _is_only_counters(planted: PlantedFault) -> bool:
    """It sends nothing through the subnet, so no other fault can be in its way."""
    return not planted.kind.reroutes and not planted.set_by.settings


def _ports(cables: list[Cable]) -> set[str]:
    return {plug.on_console for cable in cables for plug in cable.plugs}


def _is_alike(cable: Cable, other: Cable) -> bool:
    if (cable.near.node.kind, cable.far.node.kind) != (other.near.node.kind, other.far.node.kind):
        return False
    if (cable.width, cable.speed) != (other.width, other.speed):
        return False
    if cable.near.node.kind == "switch":
        return cable.near.node == other.near.node
    return cable.near.node != other.near.node and cable.near.port == other.near.port
