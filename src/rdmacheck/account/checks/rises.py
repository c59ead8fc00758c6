"""Hold the counters that rose during the job against their limits.

A port that resends, drops or is paused suffers from something that may be anywhere on the path, so those findings name
the ports and blame none. Only errors of a port's own link or hardware count against its host.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import date

from rdmacheck.account.limits import Limit, Limits, limit_for
from rdmacheck.account.measured import MeasuredJob
from rdmacheck.account.meters import Meter, MeteredHost
from rdmacheck.account.tally import total
from rdmacheck.account.troubles import Trouble, trouble_of
from rdmacheck.audit.checks.waivers import Waived, waiver_for
from rdmacheck.audit.facts import OneCounter, Subject
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.counters.readings import Reading
from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict
from rdmacheck.support.text import increases, listed

_OWN_FAULTS = ("link", "flap", "hardware")
_FAULTS = (Trouble.RESENDS, Trouble.DROPS, Trouble.ERRORS)
_MOST_PLACES = 4
#: The check of a counter that is no trouble by nature, and that the policy limits.
_OTHER = "counters"
_NO_BLAME = "The ports that count this need not be at fault. Run `rdmacheck validate` to find the place."


class Rises(Fact, frozen=True):
    #: By place, then by counter.
    counters: dict[str, dict[str, int]]


@dataclass(frozen=True)
class _Rise:
    subject: Subject
    reading: Reading
    delta: int
    limit: Limit
    verdict: Verdict
    waiver: Waived | None

    @property
    def check(self) -> str:
        return trouble_of(self.reading) or _OTHER

    @property
    def category(self) -> str | None:
        return self.reading.counter.category if self.reading.counter else None

    @property
    def culprit(self) -> HostPlace | None:
        return self.subject.place if self.category in _OWN_FAULTS else None


def check_rises(job: MeasuredJob, limits: Limits, today: date) -> Iterator[Result]:
    groups: dict[Hashable, list[_Rise]] = defaultdict(list)
    for host in job.hosts:
        for meter in host.meters:
            for rise in _rises(host, meter, limits.of(host.name), today):
                groups[rise.check, rise.verdict, rise.culprit, rise.waiver].append(rise)
    for rises in groups.values():
        yield _finding(rises, job.emulated)
    quiet = [trouble for trouble in Trouble if trouble in job.troubles and job.troubles[trouble].exact == 0]
    if quiet:
        yield Result("errors", Verdict.PASS, f"No port counted any {_either(quiet)}.", emulated=job.emulated)
    yield from _idle_limits(job, limits)


def _rises(host: MeteredHost, meter: Meter, rules: HostRules, today: date) -> Iterator[_Rise]:
    if not meter.rises:
        return
    packets = _packets(host, meter.subject.place)
    was_down = any(meter in port.meters and port.before.state and not port.before.is_active for port in host.ports)
    for reading, delta in meter.rises:
        limit = limit_for(reading, rules, host.seconds or 0, packets)
        if limit is None:
            continue
        verdict, waiver = _verdict(reading, delta, limit, was_training=meter.restarted or was_down), None
        if verdict is Verdict.FAIL and rules.waivers:
            failure = meter.subject.result("errors", verdict, None, "", None, OneCounter(counter=reading.name))
            waiver = waiver_for(failure, rules.waivers, {card.name: card for card in host.cards}, today)
        if waiver and not waiver.expired:
            verdict = Verdict.WARN
        yield _Rise(meter.subject, reading, delta, limit, verdict, waiver)


def _packets(host: MeteredHost, place: HostPlace) -> int | None:
    """Both ways, on a port or on all the ports of a device."""
    on_device = (port for port in host.ports if port.now.id.device == place.device)
    chosen = (port for port in on_device if place.port in (None, port.now.id.port))
    return total(port.traffic("tx_packets") + port.traffic("rx_packets") for port in chosen).exact


def _verdict(reading: Reading, delta: int, limit: Limit, *, was_training: bool) -> Verdict:
    if delta > limit.most:
        # A link that is not yet up logs flaps and errors while it trains.
        return Verdict.WARN if was_training and trouble_of(reading) is Trouble.ERRORS else Verdict.FAIL
    # A job that survives its own bad requests and flushes has said so by its status.
    is_routine = not reading.is_error or (reading.counter and reading.counter.category == "application")
    return Verdict.PASS if limit.is_policy or is_routine else Verdict.WARN


def _finding(rises: list[_Rise], emulated: str | None) -> Result:
    rises = sorted(rises, key=lambda rise: -rise.delta)
    worst = rises[0]
    counters: dict[str, dict[str, int]] = defaultdict(dict)
    for rise in rises:
        prefix = f"{rise.subject.interface}/" if rise.subject.interface else ""
        counters[str(rise.subject.place)][prefix + rise.reading.name] = rise.delta
    limit = None if worst.limit.most == math.inf else worst.limit.most
    facts = (OneCounter(counter=worst.reading.name, delta=worst.delta, limit=limit), Rises(dict(counters)))
    message = " ".join(filter(None, (_seen(worst, counters), _advice(worst), str(worst.waiver or ""))))
    if worst.culprit:
        emulated = worst.subject.emulated
    return Result(worst.check, worst.verdict, message, worst.culprit, _cause(worst), emulated, facts)


def _cause(rise: _Rise) -> Cause | None:
    if rise.verdict is Verdict.PASS:
        return None
    if rise.category == "flap":
        return Cause.LINK_FLAP
    if rise.check in (Trouble.RESENDS, Trouble.DROPS) or rise.category == "gave_up":
        return Cause.LOSS
    return Cause.OVER_LIMIT if rise.limit.is_policy else Cause.GROWING


def _seen(worst: _Rise, counters: dict[str, dict[str, int]]) -> str:
    if worst.culprit:
        return f"{worst.culprit}: {increases(counters[str(worst.culprit)])} during the job, {_against(worst)}."
    places = [f"{place} ({increases(risen)})" for place, risen in counters.items()]
    return f"The job had {worst.check}, {_against(worst)}: {listed(places, _MOST_PLACES)}."


def _against(rise: _Rise) -> str:
    side = "above" if rise.delta > rise.limit.most else "within"
    if rise.limit.most == math.inf:
        return "for which no limit is set"
    if rise.limit.is_policy:
        return f"{side} the policy's limit of {int(rise.limit.most):,}"
    return f"{side} the default limit of {int(rise.limit.most):,}"


def _advice(rise: _Rise) -> str | None:
    counter = rise.reading.counter
    if rise.verdict is Verdict.PASS or counter is None:
        return None
    if rise.check == Trouble.RESENDS:
        return f"Packets were lost or late, and were sent again. {_NO_BLAME}"
    meaning = f"{rise.reading.name} counts {counter.meaning}."
    return f"{meaning} {counter.advice}" if rise.reading.is_error else meaning


def _either(words: list[Trouble]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _idle_limits(job: MeasuredJob, limits: Limits) -> Iterator[Result]:
    """A limit that could not be applied must not look like one that was met."""
    idle = sorted(limits.named_counters() - limits.rulebook.counters_present) if limits.named_counters() else []
    for trouble in Trouble:
        is_blind = trouble not in job.troubles or (trouble not in _FAULTS and job.troubles[trouble].most is None)
        if is_blind and limits.strictest(trouble.policy_key) is not None:
            idle.append(trouble.policy_key)
    if idle:
        text = f"These limits could not be applied, for lack of a counter that can be read: {listed(idle)}."
        yield Result("expect", Verdict.WARN, text, cause=Cause.UNUSED_LIMIT)
    if groups := limits.rulebook.unusable_groups():
        text = f"The policy's groups ({listed(groups)}) were not applied: the hosts were read without an inventory."
        yield Result("expect", Verdict.UNKNOWN, text, cause=Cause.NO_GROUPS)
