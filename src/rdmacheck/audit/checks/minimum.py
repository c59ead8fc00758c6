"""Hold counters against a policy's `min`."""

from collections.abc import Iterator, Mapping

from rdmacheck.audit.card import Card
from rdmacheck.audit.facts import OneCounter
from rdmacheck.audit.samples import Sample, Sampling, sample
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Cause, Result, Verdict


def check_minimums(name: str, host: Host, cards: list[Card], minimums: Mapping[str, int]) -> Iterator[Result]:
    """A value below its minimum fails. One that is missing, unreadable or stuck is unknown."""
    for counter, least in minimums.items():
        sampling = sample(Sampling(counter, "min"), name, host, cards)
        yield from sampling.gaps
        yield from (_held(each, counter, least) for each in sampling.samples)


def _held(sample: Sample, counter: str, least: int) -> Result:
    subject, value = sample
    assert isinstance(value, int), "only counters have limits"
    fact = OneCounter(counter=counter, value=value, limit=least)
    if value >= least:
        return subject.result("expect", Verdict.PASS, None, f"{counter} is at least {least:,}.", None, fact)
    summary = f"below its minimum of {least:,}"
    text = f"{counter} is {value:,}, {summary}. {Cause.UNDER_LIMIT.advice}"
    return subject.result("expect", Verdict.FAIL, Cause.UNDER_LIMIT, text, f"{counter} is {summary}", fact)
