"""Hold a port's counters against the multicast that it sent and was given.

A port counts a multicast packet once, however many of its queue pairs get a copy.
"""

import itertools

from rdmacheck.checks.case import Conclusion
from rdmacheck.evidence.movement import NFTABLES, Movement
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Phase, Record
from rdmacheck.prediction import Flow
from rdmacheck.results import Cause, Verdict
from rdmacheck.scenarios.bounds import bounds
from rdmacheck.scenarios.multicast import wording
from rdmacheck.scenarios.multicast.job import MulticastJob


class Tally:
    def __init__(self, job: MulticastJob, end: int, port: SurveyedPort, record: Record) -> None:
        self._job, self._end, self._port = job, end, port
        self._movements = [Movement(port, *readings) for readings in itertools.pairwise(record.readings)]
        is_quiet = not any(movement.is_shared for movement in self._movements)
        self.is_exact = job.rule == "exact" or (job.rule == "auto" and is_quiet)

    def complaint(self) -> Conclusion | None:
        for phase, movement in zip(self._job.phases, self._movements, strict=True):
            for figure in movement.traffic:
                if complaint := self._judge(phase, movement, figure):
                    return complaint
        return None

    def _judge(self, phase: Phase, movement: Movement, figure: str) -> Conclusion | None:
        """The counter can be read, and it moved as one of the flows that are due would move it."""
        change, (side, unit) = movement.traffic[figure], figure.split("_")
        if change.problem or (change.value is None and unit == "packets"):
            return Conclusion(Verdict.UNKNOWN, wording.uncounted(change), culprit=self._port.id)
        # nftables sees a looped copy on its way out as well, so it is no witness here.
        if change.value is None or change.source == NFTABLES:
            return None
        flows = self._flows_due(phase, side)
        for flow in flows:
            least = most = flow.amount(unit)
            if not self.is_exact:
                least, most = bounds(movement, figure, flow, self._job.count)
            if least <= change.value <= most:
                return None
        due = flows[0].amount(unit)
        text = wording.miscounted(phase, change, due)
        # More packets than were delivered may be real: a copy that no queue pair was given.
        if unit == "packets" and change.value > due:
            return Conclusion(Verdict.FAIL, text, culprit=self._port.id)
        return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, self._port.id)

    def _flows_due(self, phase: Phase, side: str) -> list[Flow]:
        """The largest first."""
        sends = phase.sender == self._end
        takes_part = {"tx": sends, "rx": any(phase.attached[self._end])}
        if not takes_part[side]:
            return [Flow()]
        flow = self._job.flow(self._job.count)
        counts_own_copy = self._job.behaviours[self._end] == "linux" and self._port.can.counts_own_multicast
        if side == "rx" and sends and not counts_own_copy:
            return [flow, Flow()]
        return [flow]
