"""The chart of a sampled job: the rate over RDMA and over ordinary IP, against time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rdmacheck.evidence.job import Span
from rdmacheck.support.text import amount, size

_TICKS = 5


@dataclass(frozen=True)
class Step:
    """One span. Positions are percentages of the plot, from its top left corner."""

    left: float
    right: float
    rdma: float
    ip: float
    span: Span
    description: str


@dataclass(frozen=True)
class Chart:
    steps: list[Step]
    #: Each position with its label.
    rate_ticks: list[tuple[float, str]]
    time_ticks: list[tuple[float, str]]
    peak: str


def chart_of(spans: Sequence[Span]) -> Chart | None:
    spans = [span for span in spans if span.seconds >= 0.001]
    if not spans:
        return None
    ends = list(accumulate(span.seconds for span in spans))
    rate_step = _round_step(max(max(span.rdma_bytes, span.ip_bytes) / span.seconds for span in spans))
    top = rate_step * _TICKS

    def across(seconds: float) -> float:
        return round(100 * seconds / ends[-1], 2)

    def down(rate: float) -> float:
        return round(100 - 100 * rate / top, 2)

    steps = []
    for span, end in zip(spans, ends, strict=True):
        start, rdma, ip = max(0, end - span.seconds), span.rdma_bytes / span.seconds, span.ip_bytes / span.seconds
        steps.append(Step(across(start), across(end), down(rdma), down(ip), span, _description(span, start)))
    return Chart(
        steps,
        [(down(rate_step * tick), f"{size(rate_step * tick)}/s") for tick in range(_TICKS + 1)],
        [(across(seconds), label) for seconds, label in _time_ticks(ends[-1])],
        f"{size(max(span.rdma_bytes / span.seconds for span in spans))}/s",
    )


def _round_step(highest: float) -> float:
    """The least of 1, 2, 5, 10, 20... of which `_TICKS` reach the highest value."""
    wanted = max(highest / _TICKS, 1)
    power = 10.0 ** math.floor(math.log10(wanted))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= wanted)


def _time_ticks(seconds: float) -> list[tuple[float, str]]:
    longer_units = ((unit, length) for unit, length in (("h", 3600), ("min", 60)) if seconds >= _TICKS * length)
    unit, length = next(longer_units, ("s", 1))
    step = _round_step(seconds / length)
    return [(tick * step * length, f"{amount(tick * step)} {unit}") for tick in range(int(seconds / length / step) + 1)]


def _description(span: Span, start: float) -> str:
    rdma, ip = size(span.rdma_bytes / span.seconds), size(span.ip_bytes / span.seconds)
    text = f"{start:,.1f} to {start + span.seconds:,.1f} s: RDMA {rdma}/s, IP {ip}/s, {span.resends:,.0f} resends"
    return f"{text}; not all could be read" if span.is_partial else text
