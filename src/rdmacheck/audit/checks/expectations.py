"""Hold a host against what its policy expects: active ports, rate, firmware and MTU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.facts import Subject
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.support.text import counted, listed

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Expectation


def _selected(cards: list[Card], expectation: Expectation) -> list[AuditedPort]:
    return [port for card in cards for port in card.selected_ports(expectation.devices)]


def spare_ports(cards: list[Card], expect: Sequence[Expectation]) -> set[PortId]:
    """The ports that are covered by an expected number of active ports, where every such number is met."""
    met: set[PortId] = set()
    short: set[PortId] = set()
    for expectation in expect:
        if expectation.ports is not None:
            ports = _selected(cards, expectation)
            is_met = sum(port.is_active for port in ports) >= expectation.ports
            (met if is_met else short).update(port.id for port in ports)
    return met - short


def _count(subject: Subject, host: Host, cards: list[Card], expectation: Expectation, expected: int) -> Result:
    ports = _selected(cards, expectation)
    active = sum(port.is_active for port in ports)
    scope = f" on {', '.join(expectation.devices)}" if expectation.devices else ""
    summary = f"{counted(active, 'active port')}{scope}, and the policy expects {expected}"
    if active == expected:
        return subject.result("expect", Verdict.PASS, None, f"{summary}.")
    if active > expected:
        return subject.result("expect", Verdict.WARN, Cause.EXTRA_PORTS, f"{summary}.")
    unseen = sum(port.state is None for port in ports)
    if active + unseen >= expected or any(card.device.error and not card.ports for card in cards):
        text = f"{summary}; some ports' states are not known."
        return subject.result("expect", Verdict.UNKNOWN, Cause.MISSING_PORTS, text)
    return subject.result(
        "expect", Verdict.FAIL, Cause.MISSING_PORTS, f"{summary}: {_absentees(host, ports)}.", summary
    )


def _absentees(host: Host, ports: list[AuditedPort]) -> str:
    if inactive := [port for port in ports if port.state and not port.is_active]:
        return listed(f"{port.id.device}/{port.id.port} is {port.state}" for port in inactive)
    if host.excluded:
        return f"devices are missing, or among those excluded ({listed(host.excluded)})"
    return "devices are missing"


def _held(subject: Subject, what: str, seen: object, is_right: bool, expected: str) -> Iterator[Result]:
    if seen is None:
        text = f"the {what} is not known, and the policy expects {expected}."
        yield subject.result("expect", Verdict.UNKNOWN, Cause(f"no-{what.lower()}"), text)
    elif not is_right:
        text = f"the {what} is {seen}, and the policy expects {expected}."
        yield subject.result("expect", Verdict.FAIL, Cause(f"wrong-{what.lower()}"), text)


def _attributes(card: Card, expectation: Expectation) -> Iterator[Result]:
    is_hardware = not card.is_software
    if expectation.firmware and is_hardware and card.is_selected(expectation.devices):
        firmware = card.device.firmware
        is_right = any(fnmatchcase(firmware or "", pattern) for pattern in expectation.firmware)
        yield from _held(card.subject, "firmware", firmware, is_right, " or ".join(expectation.firmware))
    for port in card.selected_ports(expectation.devices):
        rate, mtu = port.stored.rate, port.stored.mtu
        # A port that is down reports a rate that means nothing.
        if port.state and not port.is_active:
            continue
        if expectation.rate is not None and is_hardware:
            seen, is_right = None if rate is None else f"{rate:g} Gb/s", (rate or 0) >= expectation.rate
            yield from _held(port.subject, "rate", seen, is_right, f"at least {expectation.rate:g} Gb/s")
        if expectation.mtu is not None:
            yield from _held(port.subject, "MTU", mtu, mtu == expectation.mtu, str(expectation.mtu))


def check_expectations(name: str, host: Host, cards: list[Card], expect: Sequence[Expectation]) -> Iterator[Result]:
    subject = Subject(HostPlace(name))
    for expectation in expect:
        if expectation.ports is not None:
            yield _count(subject, host, cards, expectation, expectation.ports)
        elif not any(card.is_selected(expectation.devices) for card in cards):
            scope = f"devices that match {', '.join(expectation.devices)}" if expectation.devices else "RDMA devices"
            is_unsure = host.is_pasted or any(card.device.error for card in cards)
            text = f"the policy expects {scope}, and there are none."
            yield subject.result("expect", Verdict.UNKNOWN if is_unsure else Verdict.FAIL, Cause.MISSING_PORTS, text)
        for card in cards:
            yield from _attributes(card, expectation)
