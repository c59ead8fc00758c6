"""The three ways in which a flow fails. Each is located apart, so that one fault does not hide another."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.paths.fabric import Crossing

#: Flows that should have lost so many packets lose none about once in a thousand times.
TELLING_LOSS = 7


class Symptom(Enum):
    SILENCE = auto()
    LARGE_LOST = auto()
    SOME_LOST = auto()


@dataclass(frozen=True, eq=False)
class Trial:
    """The datagrams of one flow that could have shown a symptom, and those that did."""

    crossing: Crossing
    sent: int
    lost: int


def failures_among(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.lost]


def pairs_in(trials: Iterable[Trial]) -> set[frozenset[PortId]]:
    return {trial.crossing.flow.pair for trial in trials}


def ports_common_to(trials: Iterable[Trial]) -> frozenset[PortId]:
    pairs = pairs_in(trials)
    return frozenset.intersection(*pairs) if pairs else frozenset()


def may_be_spared_by_chance(trials: Collection[Trial]) -> bool:
    """The loss is so faint that the pairs which lost nothing may be no better than the others."""
    failed_pairs = pairs_in(failures_among(trials))
    sent_by_failed = sum(trial.sent for trial in trials if trial.crossing.flow.pair in failed_pairs)
    sent_by_spared = sum(trial.sent for trial in trials) - sent_by_failed
    # The first loss of each pair is what made it count as failed, so only further ones show the rate.
    further_losses = sum(trial.lost for trial in trials) - len(failed_pairs)
    return further_losses * sent_by_spared < TELLING_LOSS * sent_by_failed


def trials_of(symptom: Symptom, crossings: list[Crossing]) -> list[Trial]:
    read = {Symptom.SILENCE: _silence, Symptom.LARGE_LOST: _large_lost, Symptom.SOME_LOST: _some_lost}[symptom]
    return list(filter(None, map(read, crossings)))


def _silence(crossing: Crossing) -> Trial:
    flow = crossing.flow
    return Trial(crossing, flow.job.count, flow.job.count if flow.is_dead else 0)


def _large_lost(crossing: Crossing) -> Trial | None:
    flow = crossing.flow
    if flow.lost_only_large:
        return Trial(crossing, flow.job.large_count, flow.job.large_count)
    if flow.large:
        return Trial(crossing, flow.job.large_count, 0)
    return None


def _some_lost(crossing: Crossing) -> Trial | None:
    flow = crossing.flow
    if flow.is_dead:
        return None
    if flow.lost_only_large:
        return Trial(crossing, flow.job.small_count, flow.job.small_count - flow.small)
    return Trial(crossing, flow.job.count, flow.lost)
