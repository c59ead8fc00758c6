"""Decide which end of a failed pair is at fault, from how each end fared against a good port."""

from collections import defaultdict
from dataclasses import dataclass, replace

from rdmacheck.checks import wording
from rdmacheck.checks.case import Observation, first
from rdmacheck.checks.scenario import scenario_of
from rdmacheck.checks.unfinished import Unfinished
from rdmacheck.counters.port import PortId
from rdmacheck.results import Cause, Verdict


@dataclass(frozen=True)
class Blame:
    port: PortId
    #: How we know, as a sentence.
    reason: str
    #: What the retest showed, where it tells more than the first failure did.
    cause: Cause | None = None
    is_proven: bool = True


def is_open_failure(observation: Observation) -> bool:
    """A pair failed or hung, and the evidence does not say through which end."""
    if observation.conclusive or observation.job is None or not scenario_of(observation.job).is_retested:
        return False
    unfinished = observation.result.fact(Unfinished)
    return observation.result.verdict is Verdict.FAIL or (unfinished is not None and unfinished.has_hung)


class Retests:
    def __init__(self, observations: list[Observation]) -> None:
        self._failed_at_first: set[PortId] = set()
        self._reached: set[PortId] = set()
        by_pair: dict[tuple[PortId, PortId], list[Observation]] = defaultdict(list)
        for each in observations:
            if each.reach.made_a_round_trip:
                self._reached.update(each.ends)
            if each.job and (suspect := each.job.retest_of):
                partner = first(end for end in each.ends if end != suspect)
                by_pair[suspect, partner or suspect].append(each)
            elif is_open_failure(each):
                self._failed_at_first.update(each.ends)
        #: Ports that passed a whole retest, on either side of it.
        self.cleared: set[PortId] = set()
        for pair, found in by_pair.items():
            if not any(each.is_bad for each in found):
                self.cleared.update(pair)
        self.blamed: dict[PortId, Blame] = {}
        for pair, found in by_pair.items():
            for blame in self._at_fault(*pair, found):
                self.blamed.setdefault(blame.port, self._with_cause(blame, pair, found))

    def _at_fault(self, suspect: PortId, partner: PortId, found: list[Observation]) -> list[Blame]:
        """The end that is trusted less. With none to trust more, those that packets failed to reach."""
        failures = list(filter(is_open_failure, found))
        if not failures:
            return []
        if suspect == partner:
            return [Blame(suspect, wording.FAILS_ON_LOOPBACK)]
        if {suspect, partner} <= self.cleared:
            return []
        if self._trust(suspect) != self._trust(partner):
            bad, good = sorted((suspect, partner), key=self._trust)
            return [Blame(bad, wording.failed_retest(good))]
        return [Blame(port, wording.NO_SOUND_PORT, is_proven=False) for failure in failures for port in failure.toward]

    def _trust(self, port: PortId) -> tuple[bool, bool]:
        return port in self.cleared, port not in self._failed_at_first

    def _with_cause(self, blame: Blame, pair: tuple[PortId, PortId], found: list[Observation]) -> Blame:
        # Silence between the two says nothing of a port that gets through to others, if its peer does not.
        is_bystander = blame.port in self._reached and not self._reached.issuperset(pair)
        cause = _cause_shown_by(found)
        if is_bystander or cause is None:
            return blame
        return replace(blame, reason=f"{blame.reason} {wording.RETEST_SHOWS[cause]}", cause=cause)


def _cause_shown_by(retests: list[Observation]) -> Cause | None:
    """The first retest sends small packets, and ordinary UDP beside them. The second repeats what failed."""
    probe, *repeats = retests
    if probe.reach.moved_nothing and probe.reach.plain_udp_crossed:
        return Cause.BLOCKED_PORT
    if probe.reach.moved_nothing:
        return Cause.UNDETERMINED
    if not probe.is_bad and any(map(_lost_all_its_large_packets, repeats)):
        return Cause.MTU_MISMATCH
    return None


def _lost_all_its_large_packets(observation: Observation) -> bool:
    return observation.reach.has_large_packets and observation.reach.moved_nothing and bool(observation.toward)
