"""What differs in the hosts themselves, and in how they answer the same traffic."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rdmacheck.checks.case import Observation
from rdmacheck.checks.unfinished import Omitted
from rdmacheck.comparison.difference import Difference, Traits, differences
from rdmacheck.comparison.hardware import Hardware
from rdmacheck.counters.readings import Counters
from rdmacheck.errors import InputError
from rdmacheck.plan import parse_plan
from rdmacheck.reports.report import Report
from rdmacheck.results import HostPlace, Verdict
from rdmacheck.scenarios.multicast.facts import Deliveries
from rdmacheck.scenarios.pma.wording import Answers
from rdmacheck.scenarios.transfer.facts import Account, Sent

#: For a port in one role of one workload, how far each counter moved, and whether only this traffic moved them.
Movements = dict[tuple[HostPlace, str], tuple[dict[str, int], bool]]


def compare_hardware(before: Hardware, after: Hardware) -> Iterator[Difference]:
    yield from _presence(before, after)
    yield from differences(_properties(before), _properties(after))
    for place, counters in after.counters.items():
        if place in before.counters and (old := _names(before.counters[place])) != (new := _names(counters)):
            yield Difference(place, "counters", "counters that only one has", sorted(old - new), sorted(new - old))


def compare_runs(before: Report, after: Report, hardware: tuple[Hardware, Hardware]) -> Iterator[Difference]:
    if before.run is None or after.run is None:
        return
    yield from differences(_plan(before.run.plan), _plan(after.run.plan))
    yield from differences(_checks(before.observations), _checks(after.observations))
    yield from differences(_answers(before.observations), _answers(after.observations))
    yield from _moved_otherwise(_movements(before.observations), _movements(after.observations), hardware)


def _presence(before: Hardware, after: Hardware) -> Iterator[Difference]:
    """A host that one side did not reach stands for its ports."""
    for place in before.properties | after.properties:
        seen = (place in before.properties, place in after.properties)
        has_host = all(HostPlace(place.host) in side.properties for side in (before, after))
        if not all(seen) and (place.device is None or has_host):
            yield Difference(place, "presence", "seen", *seen)


def _properties(hardware: Hardware) -> Traits:
    return {
        (place, "property", name): value for place, own in hardware.properties.items() for name, value in own.items()
    }


def _names(counters: Counters) -> set[str]:
    return {reading.name for reading in counters.readings().values() if reading.value is not None}


def _plan(stored: dict[str, Any]) -> Traits:
    """With today's defaults for the keys that an older release did not store."""
    try:
        keys = parse_plan(stored).model_dump(mode="json", by_alias=True)
    except InputError:
        # It may name a file that this machine lacks.
        keys = stored
    return {(None, "plan", key): value for key, value in keys.items()}


def _checks(observations: list[Observation]) -> Traits:
    """For each port and check, whether it ran, and why any of it was skipped."""
    ran: set[tuple[HostPlace, str]] = set()
    reasons: dict[tuple[HostPlace, str], set[str]] = defaultdict(set)
    for each in observations:
        result = each.result
        for key in _places_checked(each):
            if result.verdict is Verdict.SKIP:
                omitted = result.fact(Omitted)
                reasons[key].add(omitted.reason if omitted else "the devices do not support it")
            elif each.job:
                ran.add(key)
    return {(key[0], "check", key[1]): _outcome(key in ran, reasons[key]) for key in sorted({*ran, *reasons}, key=str)}


def _places_checked(observation: Observation) -> list[tuple[HostPlace, str]]:
    """A group's members each have an observation of their own, and a port that asks a PMA is not checked."""
    result = observation.result
    if observation.job and result.check in ("multicast", "pma") and isinstance(result.place, HostPlace):
        return [(result.place, result.check)]
    return [(end.place, result.check) for end in observation.ends]


def _outcome(has_run: bool, reasons: set[str]) -> str:
    if not reasons:
        return "runs"
    return f"{'is partly skipped' if has_run else 'is skipped'} ({'; '.join(sorted(reasons))})"


def _answers(observations: list[Observation]) -> Traits:
    traits: Traits = {}
    for result in (each.result for each in observations):
        if not isinstance(place := result.place, HostPlace) or result.verdict.is_bad:
            continue
        if (deliveries := result.fact(Deliveries)) and deliveries.hears_itself is not None:
            traits[place, "multicast", "a sender hears its own multicast"] = deliveries.hears_itself
        for answer in (result.fact(Answers) or Answers([])).answers:
            traits[place, "pma", f"the PMA's answer to {answer.attribute}"] = ", ".join(
                [answer.status, *answer.defects]
            )
    return traits


def _movements(observations: list[Observation]) -> Movements:
    """Of transfers that passed. What moved in one that failed is part of a finding."""
    movements: Movements = {}
    for each in observations:
        account, sent = each.result.fact(Account), each.result.fact(Sent)
        if not (account and sent) or each.result.verdict is not Verdict.PASS or len(set(each.ends)) == 1:
            continue
        workload = f"{sent.workload} over IPv{sent.workload.ip} at MTU {sent.workload.mtu}"
        for end, (role, deltas) in zip(each.ends, account.deltas.items(), strict=True):
            by_name = {path.rpartition("/")[2]: delta for path, delta in deltas.items()}
            movements.setdefault((end.place, f"the {role} of {workload}"), (by_name, account.rule == "exact"))
    return movements


def _moved_otherwise(before: Movements, after: Movements, hardware: tuple[Hardware, Hardware]) -> Iterator[Difference]:
    """Where other traffic may share the port, sizes always differ, so only whether a counter moved at all counts."""
    shared = {place: _shared_names(place, hardware) for place in {place for place, _ in after.keys() & before}}
    for (place, work), (now, is_exact) in after.items():
        if (place, work) not in before:
            continue
        then, was_exact = before[place, work]
        for name in sorted(shared[place].intersection(then | now)):
            old, new = then.get(name, 0), now.get(name, 0)
            if old != new and ((is_exact and was_exact) or not (old and new)):
                yield Difference(place, "movement", name, old, new, during=work)


def _shared_names(place: HostPlace, hardware: tuple[Hardware, Hardware]) -> set[str]:
    return set.intersection(*(_names(side.counters[place]) for side in hardware))
