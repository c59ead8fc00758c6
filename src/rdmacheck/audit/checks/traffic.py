"""Report the bytes that a port has moved. Only not knowing them is a finding."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from rdmacheck.audit.checks.counters import CounterCheck
from rdmacheck.audit.facts import Remark, Subject, Traffic
from rdmacheck.catalogue import FIGURES
from rdmacheck.counters.readings import Figure
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.results.folding import where
from rdmacheck.support.text import duration


class _MovedRemark(Remark, frozen=True):
    """All ports whose growth is known share a row, which gives their total and the two extremes."""

    def likeness(self, result: Result) -> Hashable:
        return None

    def summarise(self, group: list[Result]) -> str:
        growth = {result.place: result.require(Traffic).since_baseline or {} for result in group}
        sent, received = (sum(each[figure] for each in growth.values()) for figure in ("tx_bytes", "rx_bytes"))
        text = f"{where(group)}: sent {sent:,} and received {received:,} bytes in all since the baseline."
        sent_by = {place: each["tx_bytes"] for place, each in growth.items()}
        most, least = max(sent_by, key=sent_by.__getitem__), min(sent_by, key=sent_by.__getitem__)
        if sent_by[most] == sent_by[least]:
            return text
        return f"{text} The most sent was {sent_by[most]:,}, by {most}; the least {sent_by[least]:,}, by {least}."


def report_traffic(check: CounterCheck, host: Host, moved_on_interfaces: dict[str, int]) -> Result:
    figures = {name: check.growth.after.traffic(name) for name in FIGURES}
    tx, rx, tx_packets, rx_packets = figures.values()
    sources = {name: figure.source for name, figure in figures.items()}
    growth = _since_baseline(check, moved_on_interfaces)
    fact = Traffic(tx.value, rx.value, tx_packets.value, rx_packets.value, sources, growth)
    for figure in (tx, rx):
        if figure.value is None:
            return _no_bytes(check.subject, host, figure, fact)
    moved, by = _moved(growth), f"by {tx.source} and {rx.source}"
    totals = f"sent {tx.value:,} and received {rx.value:,} bytes"
    text = f"{moved or totals}, {by}."
    result = check.subject.result("traffic", Verdict.PASS, None, text, f"bytes are counted {by}", fact)
    if moved is None:
        return result
    return replace(result, facts=(*result.facts, _MovedRemark(text, result.require(Remark).summary)))


def _since_baseline(check: CounterCheck, moved_on_interfaces: dict[str, int]) -> dict[str, Any] | None:
    if check.past is None:
        return None
    moved = {name: check.growth.at_least(name) for name in FIGURES}
    return {"seconds": check.past.seconds, **moved, "counters": check.moved() | moved_on_interfaces}


def _moved(growth: dict[str, Any] | None) -> str | None:
    if growth is None:
        return None
    sent, received = growth["tx_bytes"], growth["rx_bytes"]
    if sent is None or received is None:
        return None
    window = "" if growth["seconds"] is None else f" in {duration(growth['seconds'])}"
    return f"sent {sent:,} and received {received:,} bytes{window} since the baseline"


def _no_bytes(subject: Subject, host: Host, figure: Figure, fact: Traffic) -> Result:
    if figure.reason in ("absent", "unsupported"):
        where = f"{host.source} shows" if host.is_pasted else "the port has"
        verdict, cause, why = Verdict.SKIP, Cause.UNSUPPORTED, f"{where} no byte counter"
    elif figure.reason == "saturated":
        verdict, cause, why = Verdict.WARN, Cause.SATURATED, f"{figure.counters[0][1]} is stuck at its maximum"
    else:
        verdict, cause, why = Verdict.WARN, Cause.UNREADABLE, f"{figure.source} cannot be read ({figure.reason})"
    return subject.result("traffic", verdict, cause, f"bytes are unknown: {why}.", None, fact)
