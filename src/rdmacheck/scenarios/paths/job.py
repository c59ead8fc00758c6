"""The job of one pair of ports, and what each end records of it."""

from typing import Literal

from msgspec import Struct

from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios.paths import LARGE_ONE_IN
from rdmacheck.evidence.run import Count, Job, Pair

SourcePortRule = Literal["flow-label", "queue-pair", "unknown"]


class Leaf(Struct, frozen=True, omit_defaults=True):
    """What was known, before any traffic, of where a port is plugged in. Ports with equal leaves are neighbours."""

    rail: int
    name: str | None = None
    subnet: str | None = None
    #: The switches above it in topology.conf.
    uplinks: tuple[str, ...] = ()


class PathsJob(Job, tag="paths", kw_only=True):
    ends: Pair
    leaves: tuple[Leaf, Leaf]
    #: Each way.
    flows: Count
    count: Count
    mtu: int
    first_label: int
    source_ports: tuple[SourcePortRule, SourcePortRule]
    #: The ends are in different subnets, so there are routers to trace.
    is_routed: bool
    #: The ends are on different rails, which need not be routed together.
    may_be_apart: bool
    #: A pair that RC gave up on is the one whose flows tell most.
    tries_dead_path: bool = True

    @property
    def large_count(self) -> int:
        return self.count // LARGE_ONE_IN

    @property
    def small_count(self) -> int:
        return self.count - self.large_count

    def inconsistency(self) -> str | None:
        return f"job {self.id} probes from a port to itself" if self.ends[0] == self.ends[1] else None


class Seen(Struct):
    #: The peer's datagrams that arrived, by flow.
    small: list[int]
    large: list[int]
    #: The routers of this end's own flows. None stands for one that did not answer.
    hops: list[list[str | None]] = []
    #: What reverse lookups gave for them.
    names: dict[str, str] = {}
    #: Whether the peer's ordinary UDP arrived. It is tried only where a whole flow was lost.
    plain_udp: bool | None = None

    def fits(self, job: PathsJob) -> bool:
        if not len(self.small) == len(self.large) == job.flows or len(self.hops) not in (0, job.flows):
            return False
        return max(self.small) <= job.small_count and max(self.large) <= job.large_count
