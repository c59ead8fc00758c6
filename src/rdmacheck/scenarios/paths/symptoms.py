"""The three ways in which a flow fails. Each is located apart, so that one fault does not hide another."""

from dataclasses import dataclass
from enum import Enum, auto

from rdmacheck.scenarios.paths.fabric import Crossing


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
