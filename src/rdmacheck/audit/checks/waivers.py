"""Turn failures that someone has accepted, until a date, into warnings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from rdmacheck.audit.place import Card
from rdmacheck.catalogue.perfquery_names import sysfs_name
from rdmacheck.results import Result, Verdict
from rdmacheck.support import hostlist

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Waiver


def _counters(result: Result) -> set[str]:
    unreadable = {path.partition("/")[2] for path in result.details.get("unreadable", ())}
    return unreadable or {result.details.get("counter", "")}


def _covers(waiver: Waiver, result: Result, card: Card | None) -> bool:
    port = card.device.ports.get(str(result.port)) if card else None
    return (
        waiver.check in (None, result.check)
        and waiver.port in (None, result.port)
        and (waiver.counter is None or _counters(result) == {sysfs_name(waiver.counter) or waiver.counter})
        and (not waiver.hosts or any(hostlist.matches(result.host or "", hosts) for hosts in waiver.hosts))
        and (not waiver.devices or (card is not None and card.is_selected(waiver.devices, port)))
    )


def apply_waivers(result: Result, waivers: Sequence[Waiver], cards: Mapping[str, Card], today: date) -> Result:
    """A waiver holds to the end of the day on which it expires. A waived finding stays in view, and never passes."""
    if result.verdict not in (Verdict.FAIL, Verdict.UNKNOWN):
        return result
    covering = (waiver for waiver in waivers if _covers(waiver, result, cards.get(result.device or "")))
    waiver = max(covering, key=lambda waiver: waiver.expires, default=None)
    if waiver is None:
        return result
    has_expired = waiver.expires < today
    note = f"{'Its waiver expired on' if has_expired else 'Waived until'} {waiver.expires}: {waiver.reason}"
    details = {
        **result.details,
        "waiver": {"reason": waiver.reason, "expires": str(waiver.expires), "expired": has_expired},
    }
    if "summary" in details:
        details["summary"] += f". {note}"
    verdict = result.verdict if has_expired else Verdict.WARN
    return replace(result, verdict=verdict, message=f"{result.message} {note}", details=details)
