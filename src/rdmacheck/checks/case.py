"""What the checks work from and what they produce."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.movement import Movement, since_survey
from rdmacheck.evidence.ports import ports_of
from rdmacheck.evidence.run import Job, Record, Run
from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict
from rdmacheck.results.facts import Exercised


@dataclass(frozen=True)
class Doubt:
    #: The job to run in order to settle it.
    repeat: Job
    #: The repeat's result takes this one's place. Not so where messages were lost, which no later pass undoes.
    is_superseded: bool = True


@dataclass(frozen=True)
class Conclusion:
    """A rule's decision about one job or port."""

    verdict: Verdict
    text: str
    cause: Cause | None = None
    #: The port that this evidence alone convicts.
    culprit: PortId | None = None
    #: The ports that packets failed to reach.
    toward: tuple[PortId, ...] = ()
    facts: tuple[Fact, ...] = ()
    #: The evidence leaves a doubt that running the job again could settle.
    doubt: Doubt | None = None

    def with_facts(self, *facts: Fact) -> "Conclusion":
        return replace(self, facts=(*self.facts, *facts))


@dataclass(frozen=True)
class Reach:
    """What a job between two ports shows of the path between them."""

    made_a_round_trip: bool = False
    moved_nothing: bool = False
    has_large_packets: bool = False
    #: Ordinary UDP was tried beside it, and crossed both ways.
    plain_udp_crossed: bool = False


@dataclass(frozen=True)
class Observation:
    """What one check saw, before the diagnosis folds related failures into one finding."""

    result: Result
    ends: tuple[PortId, ...] = ()
    job: Job | None = None
    #: This evidence alone shows that `result.host` is at fault.
    conclusive: bool = False
    toward: tuple[PortId, ...] = ()
    reach: Reach = Reach()
    doubt: Doubt | None = None
    #: For a fault beyond any one host: whether it accounts for another failure.
    explains: "Callable[[Observation], bool] | None" = None
    #: Where one test was dealt into several jobs: what they all crossed, so that their failures make one finding.
    path: Hashable = None

    @property
    def is_bad(self) -> bool:
        return self.result.verdict.is_bad

    @property
    def is_retest(self) -> bool:
        return self.job is not None and self.job.retest_of is not None

    @property
    def is_own_state(self) -> bool:
        """It convicts a host by that host's state, with no traffic needed."""
        return self.conclusive and self.result.check in ("host", "link")


class Case:
    """A run, indexed."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.demands = run.demands
        self.ports = ports_of(run)
        self._records = {(record.job, record.end): record for host in run.hosts.values() for record in host.records}

    def record_of(self, job: Job, end: int) -> Record | None:
        if job.ends[end] not in self.ports:
            return None
        return self._records.get((job.id, end))

    def records_of(self, job: Job) -> list[Record | None]:
        return [self.record_of(job, end) for end in range(len(job.ends))]

    @cached_property
    def lead_ins(self) -> dict[PortId, Movement | None]:
        """What each port counted from the survey to its first job, all of which is the traffic of others."""
        found: dict[PortId, Movement | None] = {}
        for job in self.run.jobs:
            for end, record in zip(job.ends, self.records_of(job), strict=True):
                if end in found:
                    continue
                found[end] = None
                if record and record.readings:
                    found[end] = since_survey(self.ports[end], record.readings[0])
        return found

    def scope(self, place: HostPlace) -> HostPlace:
        """What a fault there is held against: the port alone, unless it is the host's only one or the host is lost."""
        host = self.run.hosts.get(place.host)
        if host is None or host.problem or len(host.ports) < 2:
            return HostPlace(place.host)
        return place

    def emulated(self, ends: Iterable[PortId]) -> str | None:
        profiles = {self.ports[end].emulated for end in ends if end in self.ports}
        return ", ".join(sorted(filter(None, profiles))) or None

    def observe(
        self,
        check: str,
        title: str,
        conclusion: Conclusion,
        ends: Sequence[PortId],
        job: Job | None = None,
        subject: PortId | None = None,
    ) -> Observation:
        """File a conclusion under its culprit or else under `subject`, the end that packets missed, or the first."""
        port = first([conclusion.culprit, subject, *conclusion.toward, *ends])
        cause = conclusion.cause
        if cause is None and conclusion.verdict.is_bad:
            cause = Cause.UNDETERMINED
        involved = ends
        if subject and len(ends) > 2:
            involved = [subject]
        message = ": ".join(filter(None, (title, conclusion.text)))
        place = None if port is None else port.place
        facts = conclusion.facts
        if job or conclusion.verdict.is_problem:
            is_loopback = job is not None and len(set(ends)) == 1
            facts = (*facts, Exercised(frozenset(end.place for end in involved), is_loopback))
        result = Result(check, conclusion.verdict, message, place, cause, self.emulated(involved), facts)
        is_conclusive = conclusion.culprit is not None
        return Observation(result, tuple(ends), job, is_conclusive, conclusion.toward, doubt=conclusion.doubt)


def first(ports: Iterable[PortId | None]) -> PortId | None:
    return next(filter(None, ports), None)


def sole(ports: Iterable[PortId]) -> PortId | None:
    """The one port that all of these are. Evidence against several convicts none."""
    distinct = set(ports)
    return distinct.pop() if len(distinct) == 1 else None
