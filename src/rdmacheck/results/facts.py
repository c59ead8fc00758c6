"""The facts that any check may give, and that reports know."""

import math
from typing import Any

from msgspec import Struct, field

from rdmacheck.results.cause import Cause
from rdmacheck.results.folding import in_ranges
from rdmacheck.results.place import HostPlace, Place
from rdmacheck.results.result import Fact, Result
from rdmacheck.results.verdict import Verdict
from rdmacheck.support.text import counted


class Between(Fact, frozen=True):
    source: str = field(name="from")
    destination: str = field(name="to")

    def __str__(self) -> str:
        return f"{self.source} -> {self.destination}"

    @property
    def hosts(self) -> frozenset[str]:
        return frozenset((self.source, self.destination))

    def suspects(self) -> list[str]:
        return sorted(self.hosts)


class Exercised(Fact, frozen=True):
    """The ports that a result of a validation is about."""

    ports: frozenset[HostPlace]
    is_loopback: bool = False

    def topic(self, result: Result) -> str | None:
        is_of_several = result.place is None and len(self.ports) > 1
        return str(sorted(map(str, self.ports))) if is_of_several else None

    def to_json(self) -> dict[str, Any]:
        return {}


class FailedTests(Fact, frozen=True):
    """The planned jobs that a finding stands for."""

    #: The `test` of each.
    tests: frozenset[tuple[str, ...]] = frozenset()
    #: The ends of those that have two.
    pairs: tuple[tuple[HostPlace, HostPlace], ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {}


class PortRead(Fact, frozen=True):
    """An audit gives one of these for each port that it reads."""

    @property
    def has_baseline(self) -> bool:
        raise NotImplementedError


class OfSweep(Fact, frozen=True):
    """Every result of a sweep has one."""


class HostsSwept(Fact, frozen=True):
    """The hosts whose cables a sweep's pass counts for."""

    hosts: list[str]
    cables: int

    def to_json(self) -> dict[str, Any]:
        return {"hosts": len(self.hosts), "cables": self.cables}


class Kept(Fact, frozen=True):
    """Stands for the facts of a finding that was stored without its evidence."""

    fields: dict[str, Any]
    names: list[str]

    def to_json(self) -> dict[str, Any]:
        return self.fields

    def suspects(self) -> list[str]:
        return self.names


class Topic(Fact, frozen=True):
    """Stands for the `topic` of one of those."""

    text: str

    def to_json(self) -> dict[str, Any]:
        return {}

    def topic(self, result: Result) -> str:
        return self.text


def pairs_covered(results: list[Result]) -> str:
    """The hosts that these results are between, and how many of their pairs."""
    directions = {result.require(Between) for result in results}
    if len(directions) == 1:
        return str(directions.pop())
    pairs = {frozenset((each.source, each.destination)) for each in directions}
    hosts = {host for pair in pairs for host in pair}
    tested = sum(len(pair) == 2 for pair in pairs)
    text = f"{in_ranges(map(HostPlace, hosts))}, {tested:,} of {counted(math.comb(len(hosts), 2), 'pair')}"
    ports = {result.place for result in results}
    return f"{text}, from {len(ports):,} ports" if len(ports) > len(hosts) else text


class Probed(Fact, frozen=True):
    """The hosts that a pass counts for."""

    hosts: list[str]
    #: The ports, switches and links that were crossed.
    places: frozenset[Place] = frozenset()

    def to_json(self) -> dict[str, Any]:
        return {"probed_hosts": len(self.hosts)}


class Duration(Fact, frozen=True):
    seconds: float


class Loss(Fact, frozen=True):
    lost_packets: int
    #: Every message arrived all the same.
    recovered: bool | None = None


def lost_packets(result: Result) -> int:
    return (result.fact(Loss) or Loss(0)).lost_packets


class Unproven(Fact, frozen=True):
    """The finding names the likelier of two hosts, which is no ground to drain it."""

    proven: bool


class Symptom(Struct):
    check: str
    verdict: Verdict
    cause: Cause | None
    message: str


class Symptoms(Fact, frozen=True):
    """The results that one finding stands for."""

    checks: list[str]
    symptom_count: int
    #: The worst of them.
    symptoms: list[Symptom]

    def evidence(self, result: Result) -> list[str]:
        return [f"- {symptom.message}" for symptom in symptoms_of(result)]


def symptoms_of(result: Result) -> list[Symptom]:
    """None where the only one is the result itself."""
    found = result.fact(Symptoms)
    return found.symptoms if found and found.symptom_count > 1 else []
