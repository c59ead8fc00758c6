"""Hold what a policy lists under `same` against the rest of its group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import date
from functools import lru_cache

from rdmacheck.audit.card import Card, cards_of
from rdmacheck.audit.checks.waivers import Waived, waiver_for, with_waiver
from rdmacheck.audit.facts import Named
from rdmacheck.audit.policy.rules import Comparison, HostRules
from rdmacheck.audit.samples import Sample, Sampling, sample
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.results.folding import in_ranges
from rdmacheck.support.text import listed

#: The waiver that would cover a finding about one place.
_FindWaiver = Callable[[Result], Waived | None]


def check_sameness(snapshot: Snapshot, rules: Mapping[str, HostRules], today: date) -> list[Result]:
    @lru_cache(maxsize=1)
    def cards(name: str) -> list[Card]:
        return cards_of(name, snapshot.hosts[name])

    def find_waiver(result: Result) -> Waived | None:
        assert result.host is not None
        return waiver_for(result, rules[result.host].waivers, {card.name: card for card in cards(result.host)}, today)

    samplings: dict[Comparison, Sampling] = {}
    for name, host in snapshot.hosts.items():
        for comparison in rules[name].same:
            sampling = samplings.setdefault(comparison, Sampling(comparison.name, "same"))
            if not host.error:
                sample(sampling, name, host, cards(name), comparison.devices)
    results = [result for each, sampling in samplings.items() for result in _judge(each, sampling, find_waiver)]
    # Two groups of one host may ask for the same thing.
    return list({(result.place, result.message): result for result in results}.values())


def _judge(comparison: Comparison, sampling: Sampling, find_waiver: _FindWaiver) -> Iterator[Result]:
    """Any difference fails. The odd ones are named only if most values agree, and most hosts have no odd one."""
    yield from sampling.gaps
    samples = sampling.samples
    by_value: dict[Hashable, list[Sample]] = defaultdict(list)
    for each in samples:
        by_value[each.value].append(each)
    if len(samples) < 2:
        yield from _too_few(comparison, sampling)
        return
    usual = max(by_value.values(), key=len)
    odd = [each for each in samples if each.value != usual[0].value]
    if not odd:
        yield _alike(comparison, samples)
    elif _are_outnumbered(odd, samples):
        yield from (_odd_one(comparison, each, usual, len(samples)) for each in odd)
    else:
        split, waived = _split(comparison, by_value), _waiver_of_split(comparison, samples, find_waiver)
        yield with_waiver(split, waived) if waived else split


def _hosts(samples: list[Sample]) -> list[str]:
    return list(dict.fromkeys(each.subject.place.host for each in samples))


def _are_outnumbered(odd: list[Sample], samples: list[Sample]) -> bool:
    hosts = len(_hosts(samples))
    return 2 * len(odd) < len(samples) and (hosts == 1 or 2 * len(_hosts(odd)) < hosts)


def _shown(value: Hashable) -> str:
    return f"{value:,}" if isinstance(value, int) and value >= 10_000 else str(value)


def _of_the_group(comparison: Comparison, verdict: Verdict, cause: Cause | None, text: str) -> Result:
    return Result("expect", verdict, text, cause=cause, facts=(Named("same", comparison.name, comparison.group),))


def _too_few(comparison: Comparison, sampling: Sampling) -> Iterator[Result]:
    text = f"the policy's `same` was not applied to {comparison}"
    if sampling.samples:
        yield _of_the_group(comparison, Verdict.SKIP, Cause.UNUSED_LIMIT, f"{text}: there is only one value.")
    elif not sampling.gaps:
        yield _of_the_group(comparison, Verdict.WARN, Cause.UNUSED_LIMIT, f"{text}: no port in use was found.")


def _alike(comparison: Comparison, samples: list[Sample]) -> Result:
    where = in_ranges(each.subject.place for each in samples)
    text = f"{where}: {comparison.name} is the same, {_shown(samples[0].value)}."
    return _of_the_group(comparison, Verdict.PASS, None, text)


def _odd_one(comparison: Comparison, odd: Sample, usual: list[Sample], total: int) -> Result:
    others = f"{len(usual):,} of {total:,} in the group '{comparison.group}' have {_shown(usual[0].value)}"
    text = f"{comparison.name} is {_shown(odd.value)}, where {others} and the policy wants all the same."
    summary, fact = f"{comparison.name} differs, where {others}", Named("same", comparison.name, comparison.group)
    return odd.subject.result("expect", Verdict.FAIL, Cause.NOT_SAME, text, summary, fact)


def _split(comparison: Comparison, by_value: Mapping[Hashable, list[Sample]]) -> Result:
    camps = listed(f"{_shown(value)} on {_where(samples)}" for value, samples in by_value.items())
    text = f"{comparison} differs, and no host stands out: {camps}. If that is meant, narrow the rule with `devices`."
    return _of_the_group(comparison, Verdict.FAIL, Cause.NOT_SAME, text)


def _waiver_of_split(comparison: Comparison, samples: list[Sample], find_waiver: _FindWaiver) -> Waived | None:
    """A split is waived for as long as the values that no waiver covers all agree."""
    fact = Named("same", comparison.name, comparison.group)
    waivers = [find_waiver(each.subject.result("expect", Verdict.FAIL, None, "", None, fact)) for each in samples]
    for candidate in sorted(set(filter(None, waivers)), key=lambda each: (each.expires, each.reason), reverse=True):
        uncovered = {
            each.value
            for each, waived in zip(samples, waivers, strict=True)
            if waived is None or waived.expires < candidate.expires
        }
        if len(uncovered) <= 1:
            return candidate
    return None


def _where(samples: list[Sample]) -> str:
    return in_ranges((each.subject.place for each in samples), in_full=True)
