"""Find few parts that explain every failed flow, and that no sound flow contradicts.

The part that explains most is taken first. Its flows are then set aside, since they can show nothing more, and the
search goes on among the rest.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.paths.fabric import Fabric
from rdmacheck.scenarios.paths.parts import Part, PortPart, SwitchPart
from rdmacheck.scenarios.paths.split import groups_of, spans
from rdmacheck.scenarios.paths.symptoms import Symptom, Trial, trials_of

#: Flows that should have lost so many packets lose none about once in a thousand times.
_TELLING_LOSS = 7
#: The share of the pairs through it that must have failed. A port needs more, since its host will be drained.
_PAIRS_FOR_A_PORT, _PAIRS_FOR_A_SWITCH = 0.75, 0.5


@dataclass(frozen=True)
class Fault:
    symptom: Symptom
    #: The flows that it stands for, sound ones included.
    trials: list[Trial]
    #: The likeliest first, then those that the evidence cannot tell from it. Empty where no part explains it.
    parts: tuple[Part, ...] = ()
    #: The sides of a split.
    groups: tuple[frozenset[PortId], ...] = ()

    @property
    def failures(self) -> list[Trial]:
        return _failures(self.trials)


def locate(fabric: Fabric) -> list[Fault]:
    if not any(crossing.flow.lost for crossing in fabric.crossings):
        return []
    return [fault for symptom in Symptom for fault in _faults(symptom, trials_of(symptom, fabric.crossings))]


def _faults(symptom: Symptom, trials: list[Trial]) -> Iterator[Fault]:
    while _failures(trials):
        fault = _split(symptom, trials) or _best_part(symptom, trials) or Fault(symptom, _failures(trials))
        yield fault
        explained = set(fault.trials)
        trials = [trial for trial in trials if trial not in explained]


def _failures(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.lost]


def _split(symptom: Symptom, trials: list[Trial]) -> Fault | None:
    """What passes for one leaf is really several groups of ports, each sound within itself."""
    by_leaf = defaultdict(list)
    for trial in trials:
        if trial.crossing.is_within_a_leaf:
            by_leaf[trial.crossing.route].append(trial)
    for within in by_leaf.values():
        if groups := groups_of(within):
            across = [trial for trial in within if spans(trial.crossing.flow.pair, groups)]
            return Fault(symptom, across, groups=groups)
    return None


def _best_part(symptom: Symptom, trials: list[Trial]) -> Fault | None:
    suspects = [suspect for suspect in _suspects(trials) if suspect.is_tenable(symptom)]
    if not suspects:
        return None
    best = min(suspects, key=_precedence)
    rivals = sorted((suspect.part for suspect in suspects if suspect.rivals(best)), key=repr)
    return Fault(symptom, list(dict.fromkeys([*best.trials, *best.failures])), (best.part, *rivals))


class _Suspect:
    def __init__(self, part: Part) -> None:
        self.part = part
        #: The flows that are known to cross it, and the failed ones that may.
        self.trials: list[Trial] = []
        self.failures: list[Trial] = []

    @property
    def sent(self) -> int:
        return sum(trial.sent for trial in {*self.trials, *self.failures})

    @property
    def fails_within_a_leaf(self) -> bool:
        return any(trial.crossing.is_within_a_leaf for trial in self.failures)

    def is_tenable(self, symptom: Symptom) -> bool:
        if isinstance(self.part, PortPart) and not self._fails_widely(_PAIRS_FOR_A_PORT):
            return False
        if isinstance(self.part, SwitchPart) and not self._fails_widely(_PAIRS_FOR_A_SWITCH):
            return False
        if symptom is Symptom.SOME_LOST:
            return not self._has_a_telling_sound_group()
        return all(trial.lost for trial in self.trials)

    def rivals(self, best: "_Suspect") -> bool:
        """It is another place, explains the same failures, and is not much less likely to have caused only those."""
        if self.part.place == best.part.place or self.failures != best.failures:
            return False
        return sum(trial.lost for trial in self.failures) * math.log(self.sent / best.sent) < _TELLING_LOSS

    def _fails_widely(self, share: float) -> bool:
        """Two pairs failed at least, and that share of all, and one within its leaf, which no uplink can explain."""
        pairs = {trial.crossing.flow.pair for trial in self.trials}
        failed = {trial.crossing.flow.pair for trial in self.failures}
        has_neighbours = any(trial.crossing.is_within_a_leaf for trial in self.trials)
        if has_neighbours and not self.fails_within_a_leaf:
            return False
        return len(failed) >= max(2, share * len(pairs))

    def _has_a_telling_sound_group(self) -> bool:
        """The flows that share a route or another part lost nothing, though at its rate they should have."""
        if not self.trials:
            return False
        sent: Counter[Hashable] = Counter()
        lossy: set[Hashable] = set()
        for trial in self.trials:
            groups = (trial.crossing.route, *trial.crossing.parts)
            sent.update(dict.fromkeys(groups, trial.sent))
            if trial.lost:
                lossy.update(groups)
        rate = sum(trial.lost for trial in self.trials) / sum(trial.sent for trial in self.trials)
        expected = {group: count * rate for group, count in sent.items() if count * rate >= _TELLING_LOSS}
        # The more groups there are, the likelier it is that one escapes by chance.
        enough = _TELLING_LOSS + math.log(len(expected) or 1)
        return any(loss >= enough and group not in lossy for group, loss in expected.items())


def _precedence(suspect: _Suspect) -> tuple[bool, int, int, str]:
    """Ports and leaves go before links: a link would take the blame for their other flows, and hide them."""
    return not suspect.fails_within_a_leaf, -len(suspect.failures), suspect.sent, repr(suspect.part)


def _suspects(trials: list[Trial]) -> list[_Suspect]:
    suspects: dict[Part, _Suspect] = {}
    for trial in _failures(trials):
        for part in trial.crossing.parts | trial.crossing.possible_parts:
            suspects.setdefault(part, _Suspect(part)).failures.append(trial)
    suspected = frozenset(suspects)
    for trial in trials:
        for part in trial.crossing.parts & suspected:
            suspects[part].trials.append(trial)
    return list(suspects.values())
