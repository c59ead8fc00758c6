"""Turn located faults into observations, each of which knows the other failures that it explains."""

from collections.abc import Callable, Collection
from dataclasses import replace

from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.counters.port import PortId
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Probed
from rdmacheck.results.place import LinkPlace, Place, SwitchPlace
from rdmacheck.scenarios.paths import wording
from rdmacheck.scenarios.paths.avoided import avoided_places
from rdmacheck.scenarios.paths.coverage import coverage_of
from rdmacheck.scenarios.paths.fabric import Fabric
from rdmacheck.scenarios.paths.facts import Candidates, FailedFlows, Split
from rdmacheck.scenarios.paths.locate import Fault, locate
from rdmacheck.scenarios.paths.parts import PortPart
from rdmacheck.scenarios.paths.split import spans
from rdmacheck.scenarios.paths.symptoms import Symptom, pairs_in, ports_common_to

#: Nothing that drops packets can cause these.
_NOT_BY_LOSS = (Cause.COUNTER_SKEW, Cause.MULTICAST_DUPLICATE)

#: Whether traffic among these ports may meet a fault.
Exposure = Callable[[Collection[PortId]], bool]


class Findings:
    def __init__(self, case: Case, fabric: Fabric) -> None:
        self._case, self._fabric = case, fabric

    def observations(self) -> list[Observation]:
        """One for each fault and each avoided place. Where no flow failed, a pass that says what was covered."""
        faults = locate(self._fabric)
        found = list(map(self._of_fault, faults))
        blamed = {part.place for fault in faults for part in fault.parts}
        for place, flows in avoided_places(self._fabric).items():
            if place not in blamed:
                found.append(self._of_avoided(place, flows))
        if not faults:
            found += [*self._of_rails_apart(), self._of_coverage()]
        return found

    def _of_fault(self, fault: Fault) -> Observation:
        if fault.groups:
            return self._of_split(fault)
        if not fault.parts:
            return self._of_unlocated(fault)
        places = list(dict.fromkeys(part.place for part in fault.parts))
        if len(places) > 1:
            return self._of_several(fault, places)
        part, cause, failed = fault.parts[0], _cause(fault), _failed(fault)
        conclusion = Conclusion(Verdict.FAIL, wording.located(part, cause, failed), cause, facts=(failed,))
        if isinstance(part, PortPart):
            return self._case.observe("paths", "", replace(conclusion, culprit=part.port), [part.port])
        return self._finding(conclusion, part.place, lambda ends: self._may_cross(part.place, ends))

    def _of_several(self, fault: Fault, places: list[Place]) -> Observation:
        cause, failed = _cause(fault), _failed(fault)
        facts = (failed, Candidates(list(map(str, places))))
        conclusion = Conclusion(Verdict.FAIL, wording.one_of(places, cause, failed), cause, facts=facts)
        return self._finding(conclusion, None, lambda ends: any(self._may_cross(place, ends) for place in places))

    def _of_split(self, fault: Fault) -> Observation:
        cause, failed = _cause(fault), _failed(fault)
        facts = (failed, Split([sorted(port.host for port in group) for group in fault.groups]))
        conclusion = Conclusion(Verdict.FAIL, wording.split(fault.groups, cause, failed), cause, facts=facts)
        return self._finding(conclusion, None, lambda ends: spans(ends, fault.groups))

    def _of_unlocated(self, fault: Fault) -> Observation:
        cause, failed = _cause(fault), _failed(fault)
        pairs = sorted(map(sorted, pairs_in(fault.failures)))
        text = wording.unlocated(pairs, _clue(fault), cause, failed)
        conclusion = Conclusion(Verdict.FAIL, text, cause, facts=(failed,))
        if len(self._fabric.leaf_of) == 2:
            # With no third port, the retests know as much as the flows do.
            toward = tuple({trial.crossing.flow.destination: None for trial in fault.failures})
            return self._case.observe("paths", "", replace(conclusion, toward=toward), pairs[0])
        routes = {self._leaves(pair) for pair in pairs}

        def is_exposed(ends: Collection[PortId]) -> bool:
            leaves = self._leaves(ends)
            return sorted(ends) in pairs or (len(leaves) > 1 and any(leaves & route for route in routes))

        return self._finding(conclusion, None, is_exposed)

    def _of_avoided(self, place: Place, flows: int) -> Observation:
        verdict = Verdict(self._fabric.settings.missing_link)
        return self._finding(
            Conclusion(verdict, wording.avoided(place, flows), Cause.LINK_DOWN), place, lambda _: False
        )

    def _of_rails_apart(self) -> list[Observation]:
        """A rail with one leaf that has lost its uplinks looks like one that was never routed to the others."""
        fabric = self._fabric
        if not (fabric.rails_apart and fabric.routes_between_rails and fabric.settings.unrouted_rails == "auto"):
            return []
        conclusion = Conclusion(Verdict.WARN, wording.partly_routed(fabric.rails_apart), Cause.LINK_DOWN)
        return [self._placed(conclusion, None)]

    def _of_coverage(self) -> Observation:
        crossings = self._fabric.crossings
        coverage = coverage_of(self._fabric)
        text = wording.covered(coverage, self._fabric.rails_apart)
        places = frozenset(part.place for parts in {crossing.parts for crossing in crossings} for part in parts)
        probed = Probed(sorted({port.host for port in self._fabric.leaf_of}), places)
        return self._placed(Conclusion(Verdict.PASS, text, facts=(coverage, probed)), None)

    def _placed(self, conclusion: Conclusion, place: Place | None) -> Observation:
        observation = self._case.observe("paths", "", conclusion, [])
        result = replace(observation.result, place=place, emulated=self._case.emulated(self._fabric.leaf_of))
        return replace(observation, result=result)

    def _finding(self, conclusion: Conclusion, place: Place | None, is_exposed: Exposure) -> Observation:
        def explains(other: Observation) -> bool:
            return other.result.cause not in _NOT_BY_LOSS and is_exposed(other.ends)

        return replace(self._placed(conclusion, place), explains=explains)

    def _leaves(self, ends: Collection[PortId]) -> frozenset[str]:
        return frozenset(filter(None, map(self._fabric.leaf_of.get, ends)))

    def _may_cross(self, place: Place, ends: Collection[PortId]) -> bool:
        """Other traffic is not traced, so any route between its leaves is possible."""
        if isinstance(place, LinkPlace):
            switches = set(place.switches)
        elif isinstance(place, SwitchPlace):
            switches = {place.switch}
        else:
            return any(end.place == place for end in ends)
        leaves, own_leaves = self._leaves(ends), switches & self._fabric.rail_of.keys()
        if own_leaves and leaves.isdisjoint(own_leaves):
            return False
        return len(leaves) > 1 or switches == own_leaves == leaves


def _cause(fault: Fault) -> Cause:
    if fault.symptom is Symptom.SOME_LOST:
        return Cause.LOSS
    if fault.symptom is Symptom.LARGE_LOST:
        return Cause.MTU_MISMATCH
    # Between rails that may be apart, ordinary UDP is not tried.
    if {trial.crossing.flow.plain_udp for trial in fault.failures} - {None} == {True}:
        return Cause.BLOCKED_PORT
    if fault.parts and not any(isinstance(part, PortPart) for part in fault.parts):
        return Cause.LINK_DOWN
    return Cause.UNDETERMINED


def _failed(fault: Fault) -> FailedFlows:
    return FailedFlows(
        failed_flows=len(fault.failures),
        flows=len(fault.trials),
        lost_datagrams=sum(trial.lost for trial in fault.trials),
        datagrams=sum(trial.sent for trial in fault.trials),
        failed_pairs=len(pairs_in(fault.failures)),
    )


def _clue(fault: Fault) -> str:
    """What the failed flows share, where no part explains them."""
    ports = ports_common_to(fault.failures)
    if len(ports) == 1:
        return wording.share_a_port(*ports)
    if not ports and (leaf := _common_leaf(fault)):
        return wording.share_a_leaf(leaf)
    return wording.NO_CLUE


def _common_leaf(fault: Fault) -> str | None:
    """The one leaf that every failed flow leaves or enters."""
    routes = [trial.crossing.route for trial in fault.failures]
    if any(len(route) == 1 for route in routes):
        return None
    shared = set.intersection(*({route[0], route[-1]} for route in routes))
    return shared.pop() if len(shared) == 1 else None
