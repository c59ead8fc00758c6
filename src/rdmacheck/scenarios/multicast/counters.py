"""Hold a port's counters against the multicast that it sent and was given.

A port counts a multicast packet once, however many of its queue pairs get a copy. Each phase is a trial of its own, so
stray packets in one spoil nothing if another is clean.
"""

import itertools

from rdmacheck.checks.busy import drowned
from rdmacheck.checks.case import Conclusion
from rdmacheck.checks.crossing import Crossing, Fit
from rdmacheck.checks.framing import framing_of
from rdmacheck.evidence.movement import NFTABLES, Movement
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Phase, Record
from rdmacheck.prediction import Flow
from rdmacheck.results import Cause, Verdict
from rdmacheck.scenarios.multicast import wording
from rdmacheck.scenarios.multicast.job import MulticastJob


class Tally:
    def __init__(self, job: MulticastJob, end: int, port: SurveyedPort, record: Record) -> None:
        self._job, self._end, self._port = job, end, port
        self._movements = [Movement(port, *readings) for readings in itertools.pairwise(record.readings)]
        self._framing = framing_of(port, job.ip, is_measured_kind=False, is_multicast=True)
        self.is_exact = self._framing.extra is not None

    def complaint(self) -> Conclusion | None:
        """The counters can be read, no phase shows a miscount, and on each side some phase shows the right count."""
        if blind := self._blind_spot():
            return blind
        trials: dict[str, list[Crossing]] = {"tx": [], "rx": []}
        for phase, movement in zip(self._job.phases, self._movements, strict=True):
            for side, crossings in trials.items():
                crossing = self._best_fit(phase, movement, side)
                if miscount := self._miscount(phase, crossing):
                    return miscount
                if crossing.flow.packets:
                    crossings.append(crossing)
        for crossings in trials.values():
            if crossings and not any(each.fit is Fit.RIGHT and each.stands_out for each in crossings):
                return drowned(wording.COUNTERS_UNCHECKED)
        return None

    def _blind_spot(self) -> Conclusion | None:
        for movement in self._movements:
            for figure, change in movement.traffic.items():
                if change.problem or (change.value is None and figure.endswith("packets")):
                    return Conclusion(Verdict.UNKNOWN, wording.uncounted(change), culprit=self._port.id)
        return None

    def _best_fit(self, phase: Phase, movement: Movement, side: str) -> Crossing:
        packets, size = movement.traffic[f"{side}_packets"], movement.traffic[f"{side}_bytes"]
        # nftables sees a looped copy on its way out as well, so it is no witness here.
        counted = (packets.value or 0, None if size.source == NFTABLES else size.value)
        crossings = (Crossing(movement, side, flow, self._framing, *counted) for flow in self._flows_due(phase, side))
        return max(crossings, key=lambda crossing: crossing.fit)

    def _miscount(self, phase: Phase, crossing: Crossing) -> Conclusion | None:
        text = wording.miscounted(phase, crossing)
        is_once_too_often = crossing.extra_packets == self._job.count and not crossing.movement.is_shared
        if crossing.fit is Fit.IMPOSSIBLE and self.is_exact:
            return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, self._port.id)
        if is_once_too_often and self._framing.is_verified:
            # The packets may be real: a copy that no queue pair was given.
            return Conclusion(Verdict.FAIL, text, culprit=self._port.id)
        if is_once_too_often or crossing.fit in (Fit.IMPOSSIBLE, Fit.UNEXPECTED):
            return Conclusion(Verdict.WARN, f"{text} {wording.UNMEASURED}")
        return None

    def _flows_due(self, phase: Phase, side: str) -> list[Flow]:
        """The largest first."""
        sends = phase.sender == self._end
        takes_part = {"tx": sends, "rx": any(phase.attached[self._end])}
        flow = self._job.flow(self._job.count)
        if not takes_part[side]:
            # A join through rdma_cm lasts for the whole job, and rxe counts what no queue pair is attached for.
            return [flow, Flow()] if side == "rx" and self._job.through_cm else [Flow()]
        counts_own_copy = self._job.behaviours[self._end] == "linux" and self._port.can.counts_own_multicast
        if side == "rx" and sends and not counts_own_copy:
            return [flow, Flow()]
        return [flow]
