"""What became of each flow, from the records of both its ends."""

from collections import defaultdict
from dataclasses import dataclass

from rdmacheck.checks.case import Case
from rdmacheck.counters.port import PortId
from rdmacheck.scenarios.paths.job import Leaf, PathsJob, Seen


@dataclass(frozen=True, eq=False)
class Flow:
    job: PathsJob
    source: PortId
    destination: PortId
    #: Datagrams that arrived.
    small: int
    large: int
    hops: tuple[str | None, ...]
    plain_udp: bool | None

    @property
    def pair(self) -> frozenset[PortId]:
        return frozenset((self.source, self.destination))

    @property
    def lost(self) -> int:
        return self.job.count - self.small - self.large

    @property
    def is_dead(self) -> bool:
        return self.small + self.large == 0

    @property
    def lost_only_large(self) -> bool:
        """All of them, and too few small ones for that to be chance."""
        return self.large == 0 and 2 * self.small > self.job.small_count


@dataclass(frozen=True)
class Probing:
    """All the jobs of a run that finished."""

    flows: list[Flow]
    leaves: dict[PortId, Leaf]
    #: What reverse lookups gave for routers' addresses.
    names: dict[str, str]
    #: Rails between which nothing at all got through. Their flows are left out.
    rails_apart: list[tuple[int, int]]


def seen_in(case: Case, job: PathsJob) -> list[Seen] | None:
    """By end. None unless both finished."""
    ends = []
    for record in case.records_of(job):
        if record is None or record.failure:
            return None
        seen = record.own_as(Seen)
        if seen is None or not seen.fits(job):
            return None
        ends.append(seen)
    return ends


def probing_of(case: Case) -> Probing:
    by_rails: dict[tuple[int, int], list[Flow]] = defaultdict(list)
    probing = Probing([], {}, {}, [])
    for job in case.run.jobs:
        if isinstance(job, PathsJob) and (ends := seen_in(case, job)):
            by_rails[job.leaves[0].rail, job.leaves[1].rail] += _flows_from(0, job, ends) + _flows_from(1, job, ends)
            probing.leaves.update(zip(job.ends, job.leaves, strict=True))
            probing.names.update(ends[0].names | ends[1].names)
    for rails, flows in by_rails.items():
        if all(flow.job.may_be_apart and flow.is_dead for flow in flows):
            probing.rails_apart.append(rails)
        else:
            probing.flows.extend(flows)
    return probing


def _flows_from(end: int, job: PathsJob, ends: list[Seen]) -> list[Flow]:
    sender, receiver = ends[end], ends[1 - end]
    traces = sender.hops or [[]] * job.flows
    return [
        Flow(job, job.ends[end], job.ends[1 - end], small, large, tuple(hops), receiver.plain_udp)
        for small, large, hops in zip(receiver.small, receiver.large, traces, strict=True)
    ]
