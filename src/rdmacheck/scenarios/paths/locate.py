"""Find few parts that explain every failed flow, and that no sound flow contradicts.

The part that explains most is taken first. Its flows are then set aside, since they can show nothing more, and the
search goes on among the rest.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.paths.fabric import Fabric, Route
from rdmacheck.scenarios.paths.parts import LinkPart, Part, PortPart
from rdmacheck.scenarios.paths.split import groups_of, spans
from rdmacheck.scenarios.paths.symptoms import (
    TELLING_LOSS,
    Symptom,
    Trial,
    failures_among,
    may_be_spared_by_chance,
    pairs_in,
    ports_common_to,
    trials_of,
)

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
        return failures_among(self.trials)


def locate(fabric: Fabric) -> list[Fault]:
    if not any(crossing.flow.lost for crossing in fabric.crossings):
        return []
    return [fault for symptom in Symptom for fault in _faults(symptom, trials_of(symptom, fabric.crossings))]


def _faults(symptom: Symptom, trials: list[Trial]) -> Iterator[Fault]:
    lone_pairs = _lone_pairs(trials)
    while failures := failures_among(trials):
        fault = (
            _split(symptom, trials)
            or _on_every_route(symptom, [trial for trial in trials if trial.crossing.flow.pair in lone_pairs])
            or _best_part(symptom, trials)
            or Fault(symptom, failures)
        )
        yield fault
        explained = set(fault.trials)
        trials = [trial for trial in trials if trial not in explained]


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


def _lone_pairs(trials: list[Trial]) -> set[frozenset[PortId]]:
    """Those whose ports have no other peer, and so can never be named."""
    pairs = pairs_in(trials)
    peers = Counter(port for pair in pairs for port in pair)
    return {pair for pair in pairs if all(peers[port] == 1 for port in pair)}


def _on_every_route(symptom: Symptom, trials: list[Trial]) -> Fault | None:
    """Where all routes from one port to another fail, either port is likelier than a link on each route."""
    by_direction = defaultdict(list)
    for trial in trials:
        by_direction[trial.crossing.flow.source, trial.crossing.flow.destination].append(trial)
    for ends, one_way in by_direction.items():
        if _routes(one_way) == _routes(failures_among(one_way)):
            return Fault(symptom, failures_among([*one_way, *by_direction.get(ends[::-1], [])]))
    return None


def _routes(trials: list[Trial]) -> set[Route]:
    return {trial.crossing.route for trial in trials}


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
        if not isinstance(self.part, LinkPart) and not self._fails_widely():
            return False
        if symptom is Symptom.SOME_LOST:
            return not self._follows_one_port() and not self._has_a_telling_sound_group()
        return all(trial.lost for trial in self.trials)

    def rivals(self, best: "_Suspect") -> bool:
        """It is another place, explains the same failures, and is not much less likely to have caused only those."""
        if self.part.place == best.part.place or self.failures != best.failures:
            return False
        return sum(trial.lost for trial in self.failures) * math.log(self.sent / best.sent) < TELLING_LOSS

    def _fails_widely(self) -> bool:
        """Enough of its pairs failed, two at least, and one within its leaf, which no uplink can explain."""
        pairs, failed = len(pairs_in(self.trials)), len(pairs_in(self.failures))
        has_neighbours = any(trial.crossing.is_within_a_leaf for trial in self.trials)
        if has_neighbours and not self.fails_within_a_leaf:
            return False
        if isinstance(self.part, PortPart):
            return failed >= max(2, _PAIRS_FOR_A_PORT * pairs)
        if failed < 2:
            # A spine that only one pair crosses is as likely as its links.
            return pairs == 1 and not has_neighbours
        return failed >= _PAIRS_FOR_A_SWITCH * pairs or may_be_spared_by_chance(self.trials)

    def _follows_one_port(self) -> bool:
        """A link or switch that failed only one of the ports that use it may be standing in for that port."""
        if isinstance(self.part, PortPart) or not self.trials:
            return False
        return bool(ports_common_to(self.failures) - ports_common_to(self.trials))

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
        expected = {group: count * rate for group, count in sent.items() if count * rate >= TELLING_LOSS}
        # The more groups there are, the likelier it is that one escapes by chance.
        enough = TELLING_LOSS + math.log(len(expected) or 1)
        return any(loss >= enough and group not in lossy for group, loss in expected.items())


def _precedence(suspect: _Suspect) -> tuple[bool, int, int, str]:
    """Ports and leaves go before links: a link would take the blame for their other flows, and hide them."""
    return not suspect.fails_within_a_leaf, -len(suspect.failures), suspect.sent, repr(suspect.part)


def _suspects(trials: list[Trial]) -> list[_Suspect]:
    suspects: dict[Part, _Suspect] = {}
    for trial in failures_among(trials):
        for part in trial.crossing.parts | trial.crossing.possible_parts:
            suspects.setdefault(part, _Suspect(part)).failures.append(trial)
    suspected = frozenset(suspects)
    for trial in trials:
        for part in trial.crossing.parts & suspected:
            suspects[part].trials.append(trial)
    return list(suspects.values())
