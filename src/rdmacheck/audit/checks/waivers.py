"""Turn failures that someone has accepted, until a date, into warnings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any

from rdmacheck.audit.card import Card
from rdmacheck.audit.facts import Named, OneCounter, Remark, SomeCounters
from rdmacheck.catalogue.perfquery_names import sysfs_name
from rdmacheck.results import Fact, Result, Verdict
from rdmacheck.support import hostlist

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Waiver


class Waived(Fact, frozen=True):
    reason: str
    expires: date
    expired: bool

    def to_json(self) -> dict[str, Any]:
        return {"waiver": super().to_json()}

    def __str__(self) -> str:
        return f"{'Its waiver expired on' if self.expired else 'Waived until'} {self.expires}: {self.reason}"


def _counters(result: Result) -> set[str]:
    if one := result.fact(OneCounter):
        return {one.counter}
    if named := result.fact(Named):
        return {named.name}
    return {path.partition("/")[2] for path in (result.fact(SomeCounters) or SomeCounters()).unreadable}


def _covers(waiver: Waiver, result: Result, card: Card | None) -> bool:
    port = card.ports.get(result.port) if card and result.port is not None else None
    return (
        waiver.check in (None, result.check)
        and waiver.port in (None, result.port)
        and (waiver.counter is None or _counters(result) == {sysfs_name(waiver.counter) or waiver.counter})
        and (not waiver.hosts or any(hostlist.matches(result.host or "", hosts) for hosts in waiver.hosts))
        and (not waiver.devices or (card is not None and card.is_selected(waiver.devices, port)))
    )


def waiver_for(result: Result, waivers: Sequence[Waiver], cards: Mapping[str, Card], today: date) -> Waived | None:
    """Of those that cover it, the one that lasts longest. It holds to the end of the day on which it expires."""
    covering = (waiver for waiver in waivers if _covers(waiver, result, cards.get(result.device or "")))
    waiver = max(covering, key=lambda waiver: waiver.expires, default=None)
    return Waived(waiver.reason, waiver.expires, waiver.expires < today) if waiver else None


def with_waiver(result: Result, waived: Waived) -> Result:
    """A waived finding stays in view, and never passes."""
    facts = result.facts
    if remark := result.fact(Remark):
        facts += (Remark(f"{remark.text} {waived}", remark.summary and f"{remark.summary}. {waived}"),)
    verdict = result.verdict if waived.expired else Verdict.WARN
    return replace(result, verdict=verdict, message=f"{result.message} {waived}", facts=(*facts, waived))


def apply_waivers(result: Result, waivers: Sequence[Waiver], cards: Mapping[str, Card], today: date) -> Result:
    waived = waiver_for(result, waivers, cards, today) if result.verdict.is_bad else None
    return with_waiver(result, waived) if waived else result
