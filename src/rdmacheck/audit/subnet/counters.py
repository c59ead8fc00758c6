"""Judge the counters at both ends of each cable, by the rules that judge a host's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.port_counters import (
    TRAFFIC,
    Abilities,
    abilities_of,
)
from rdmacheck.audit.checks.counters import CounterCheck
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.facts import OneCounter, Remark, SomeCounters, Subject
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.audit.subnet.findings import Against, SweptPort, about_cable, about_subnet
from rdmacheck.audit.subnet.rules import SWEPT_COUNTERS, SubnetRules, card_of
from rdmacheck.audit.subnet.view import Link, Side, Subnet
from rdmacheck.catalogue.loading import unknown_driver
from rdmacheck.counters.growth import Growth
from rdmacheck.counters.readings import Counters
from rdmacheck.evidence.snapshot import StoredFolder
from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict
from rdmacheck.support.text import counted, listed

WAIT = "port_xmit_wait"
_NARROW_MAXIMUM = 2**32 - 1
#: Other errors come from congestion, from routes or from a cable further back.
_OF_THE_CABLE = ("link", "flap")


class AtEnd(Fact, frozen=True):
    """The port that counted."""

    at: str

    def topic(self, result: Result) -> str | None:
        # Both ends count a flap, and it is told once.
        return None if result.cause is Cause.LINK_FLAP else self.at


@dataclass(frozen=True, slots=True)
class Earlier:
    side: Side
    seconds: float


class PastReadings:
    """The baseline's reading of each port."""

    def __init__(self, subnet: Subnet, baseline: Subnet | None) -> None:
        self.exists = baseline is not None
        self._now, self._baseline = subnet.sweep.time, baseline

    def of(self, side: Side) -> Earlier | None:
        link = self._baseline.link_at.get(side.socket) if self._baseline else None
        if self._baseline is None or link is None:
            return None
        old = link.sides[link.sides[0].socket != side.socket]
        if not self._baseline.has_errors_read(old):
            return None
        return Earlier(old, (self._now - (link.cable.time or self._baseline.sweep.time)).total_seconds())

    def has_restarted(self, side: Side) -> bool:
        """Or has been replaced."""
        if self._baseline and side.end.node not in self._baseline.nodes:
            return True
        earlier = self.of(side)
        if earlier is None or earlier.side.end.traffic is None or side.end.traffic is None:
            return False
        return side.end.traffic.get("port_rcv_packets", 0) < earlier.side.end.traffic.get("port_rcv_packets", 0)


def check_counters(subnet: Subnet, past: PastReadings, rules: SubnetRules) -> Iterator[Result]:
    for link in subnet.links:
        link_rules, flaps = rules.for_link(link), []
        for side in filter(subnet.has_errors_read, link.sides):
            earlier = past.of(side)
            if _may_have_findings(side, earlier, link_rules):
                for finding in _judge(link, side, past, link_rules):
                    if finding.cause is Cause.LINK_FLAP:
                        flaps.append(finding)
                    else:
                        yield finding
        yield from flaps[:1]


def unapplied_limits(subnet: Subnet, past: PastReadings, rules: SubnetRules) -> Iterator[Result]:
    """A limit that could not be applied to a port must not look like one that was met."""
    ports: dict[tuple[str, str], list[Side]] = defaultdict(list)
    for link in subnet.links:
        link_rules = rules.for_link(link)
        if link_rules.maximum or link_rules.minimum or link_rules.per_hour:
            for side in filter(subnet.has_errors_read, link.sides):
                for gap in _gaps_at(side, past, link_rules):
                    ports[gap].append(side)
    sentences = [
        f"The policy's limit on {name} was not applied to {counted(len(sides), 'port')} {why}: "
        f"{listed(map(str, sides))}."
        for (name, why), sides in sorted(ports.items())
    ]
    if sentences:
        yield about_subnet("errors", Verdict.WARN, Cause.UNUSED_LIMIT, " ".join(sentences))


def _gaps_at(side: Side, past: PastReadings, rules: HostRules) -> Iterator[tuple[str, str]]:
    """Each counter whose limit cannot be applied, and why."""
    limited = {*rules.maximum, *rules.minimum, *rules.per_hour} & SWEPT_COUNTERS
    kept = {*_abilities(side).error_names, *TRAFFIC}
    for name in limited - kept:
        yield name, "without that counter"
    if past.exists and past.of(side) is None:
        for name in kept.intersection(rules.per_hour):
            yield name, "with no reading in the baseline"


def _may_have_findings(side: Side, earlier: Earlier | None, rules: HostRules) -> bool:
    """Most ports have counted no error, and need no closer look."""
    errors = side.end.errors or {}
    if errors.keys() - {WAIT} or errors.get(WAIT) == _NARROW_MAXIMUM:
        return True
    if earlier and (earlier.side.end.errors or {}).keys() - {WAIT}:
        return True
    return bool(rules.minimum) or any(map(rules.limits, (WAIT, *TRAFFIC)))


def _judge(link: Link, side: Side, past: PastReadings, rules: HostRules) -> Iterator[Result]:
    earlier, now = past.of(side), _counters(side)
    restarted = [each for each in link.sides if past.has_restarted(each)]
    before, history = Counters(now.driver, {}), None
    if earlier:
        # Counters that fell at both ends were cleared by a monitor. At one end, its node has started again.
        before = _counters(earlier.side)
        history = Past(card_of(SweptPort.of(side)), earlier.seconds, restarted=len(restarted) == 1)
    is_switch_restart = len(restarted) == 1 and restarted[0].is_switch
    subject = Subject(HostPlace(side.name.text))
    for finding in CounterCheck(subject, Growth(before, now), rules, history).findings():
        is_excused = is_switch_restart and finding.cause is Cause.LINK_FLAP
        yield _on_cable(finding, link, side, is_own_fault=_blames_the_cable(finding) and not is_excused)
    yield from _check_minimums(link, side, now, rules)


def _abilities(side: Side) -> Abilities:
    return abilities_of(*side.node.capabilities or (0, 0))


def _counters(side: Side) -> Counters:
    """With the zeros that a sweep leaves out, each in the folder that sysfs has for its width."""
    abilities, end = _abilities(side), side.end
    folders = {"counters": StoredFolder({}, {}), "counters_ext": StoredFolder({}, {})}
    errors = folders["counters_ext" if abilities.has_wide_errors else "counters"]
    errors.values |= {name: (end.errors or {}).get(name, 0) for name in abilities.error_names}
    for name, accepted in (end.settled or {}).items():
        errors.settle(name, accepted)
    traffic = folders["counters_ext" if abilities.has_wide_traffic else "counters"]
    if end.traffic is None:
        traffic.errors |= dict.fromkeys(TRAFFIC, end.unread or "not read")
    else:
        traffic.values |= {name: end.traffic.get(name, 0) for name in TRAFFIC}
    return Counters(unknown_driver(), folders)


def _blames_the_cable(finding: Result) -> bool:
    one = finding.fact(OneCounter)
    if one is None:
        return finding.verdict is not Verdict.FAIL
    counter = unknown_driver().describe("counters", one.counter)
    return counter is not None and counter.category in _OF_THE_CABLE


def _on_cable(finding: Result, link: Link, side: Side, *, is_own_fault: bool) -> Result:
    remark = finding.require(Remark)
    facts = [fact for fact in finding.facts if fact is not remark]
    assert finding.cause is not None, "a finding about counters has a cause"
    return about_cable(
        link,
        finding.check,
        finding.verdict,
        finding.cause,
        f"at {side}, {remark.text}",
        *facts,
        AtEnd(str(side)),
        summary=remark.summary or remark.text,
        size=_size(finding),
        is_own_fault=is_own_fault,
    )


def _size(finding: Result) -> int:
    some = finding.fact(SomeCounters) or SomeCounters()
    return sum(some.deltas.values()) or sum(filter(None, some.values.values()))


def _check_minimums(link: Link, side: Side, counters: Counters, rules: HostRules) -> Iterator[Result]:
    for reading in counters.readings().values() if rules.minimum else ():
        least = rules.minimum.get(reading.name)
        if least is None or (reading.value is not None and reading.value >= least):
            continue
        facts = OneCounter(counter=reading.name, value=reading.value, limit=least), AtEnd(str(side)), Against("policy")
        if reading.value is None:
            text = f"at {side}, {reading.name} could not be read, so its minimum is not judged."
            yield about_cable(link, "expect", Verdict.UNKNOWN, Cause.UNREADABLE, text, *facts)
        else:
            text = f"at {side}, {reading.name} is {reading.value:,}, below its minimum of {least:,}."
            yield about_cable(link, "expect", Verdict.FAIL, Cause.UNDER_LIMIT, text, *facts, is_own_fault=False)
