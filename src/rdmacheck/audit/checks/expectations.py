"""Hold a host against what its policy expects: active ports, rate, width, firmware, MTU and PCIe link."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.selection import may_match_name
from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.facts import Subject
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.snapshot import Host, PcieLink
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.support.text import counted, listed

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Expectation

#: Of one device.
_MOST_PORTS = 2
#: Where an attribute is not known, and where it is wrong.
_CAUSES = {
    "firmware": (Cause.NO_FIRMWARE, Cause.WRONG_FIRMWARE),
    "rate": (Cause.NO_RATE, Cause.WRONG_RATE),
    "width": (Cause.NO_WIDTH, Cause.WRONG_WIDTH),
    "MTU": (Cause.NO_MTU, Cause.WRONG_MTU),
    "PCIe link": (Cause.NO_PCIE, Cause.WRONG_PCIE),
}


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
    may_have_more = not host.shows_every_device or any(card.device.error and not card.ports for card in cards)
    if active + unseen >= expected or may_have_more:
        text = f"{summary}; some ports' states are not known."
        return subject.result("expect", Verdict.UNKNOWN, Cause.MISSING_PORTS, text)
    unread = _unread(host, expectation)
    ports_each = max((len(card.ports) for card in cards), default=_MOST_PORTS)
    if active + unseen + len(unread) * ports_each >= expected:
        return _not_counted(subject, host, ports, summary, unread)
    return subject.result(
        "expect", Verdict.FAIL, Cause.MISSING_PORTS, f"{summary}: {_absentees(host, ports)}.", summary
    )


def _unread(host: Host, expectation: Expectation) -> list[str]:
    """The devices that were left out and that the expectation may cover. Virtual functions must be asked for."""
    if not expectation.devices:
        return host.excluded_adapters
    virtual = set(host.excluded_virtual)
    return [name for name in host.excluded if may_match_name(expectation.devices, name, name in virtual)]


def _not_counted(subject: Subject, host: Host, ports: list[AuditedPort], summary: str, unread: list[str]) -> Result:
    """Whoever asks for some devices expects to see too few. In any other case a port may really be missing."""
    is_explained = bool(host.include) and all(port.is_active for port in ports)
    verdict = Verdict.WARN if is_explained else Verdict.UNKNOWN
    text = f"{summary}; that is not judged, since these devices were left out: {listed(unread)}."
    return subject.result("expect", verdict, Cause.NOT_AUDITED, text, f"{summary}; devices were left out")


def _none_selected(subject: Subject, host: Host, cards: list[Card], expectation: Expectation) -> Result:
    scope = f"devices that match {', '.join(expectation.devices)}" if expectation.devices else "RDMA devices"
    if unread := _unread(host, expectation):
        return _not_counted(subject, host, [], f"the policy expects {scope}", unread)
    is_unsure = host.is_pasted or any(card.device.error for card in cards)
    text = f"the policy expects {scope}, and there are none."
    return subject.result("expect", Verdict.UNKNOWN if is_unsure else Verdict.FAIL, Cause.MISSING_PORTS, text)


def _absentees(host: Host, ports: list[AuditedPort]) -> str:
    if inactive := [port for port in ports if port.state and not port.is_active]:
        return listed(f"{port.id.device}/{port.id.port} is {port.state}" for port in inactive)
    if host.excluded:
        return f"devices are missing, or among those excluded ({listed(host.excluded)})"
    return "devices are missing"


def _held(subject: Subject, what: str, seen: object, is_right: bool, expected: str) -> Iterator[Result]:
    unknown, wrong = _CAUSES[what]
    if seen is None:
        text = f"the {what} is not known, and the policy expects {expected}."
        yield subject.result("expect", Verdict.UNKNOWN, unknown, text)
    elif not is_right:
        text = f"the {what} is {seen}, and the policy expects {expected}."
        yield subject.result("expect", Verdict.FAIL, wrong, text)


def _not_applied(subject: Subject, what: str) -> Result:
    text = f"the policy's {what} was not applied: a software or emulated device has no real one."
    return subject.result("expect", Verdict.SKIP, Cause.UNSUPPORTED, text)


def _firmware(card: Card, patterns: Sequence[str]) -> Iterator[Result]:
    if card.is_software:
        yield _not_applied(card.subject, "firmware")
        return
    firmware = card.device.firmware
    is_right = any(fnmatchcase(firmware or "", pattern) for pattern in patterns)
    yield from _held(card.subject, "firmware", firmware, is_right, " or ".join(patterns))


def _pcie(card: Card, least: PcieLink) -> Iterator[Result]:
    if card.is_software or card.device.virtual_function:
        text = "the policy's PCIe link was not applied: a software device or virtual function has none of its own."
        yield card.subject.result("expect", Verdict.SKIP, Cause.UNSUPPORTED, text)
        return
    link = card.pcie_link
    is_right = link is not None and link.gigabits >= least.gigabits
    yield from _held(card.subject, "PCIe link", link, is_right, f"at least {least}")


def _rate(card: Card, port: AuditedPort, least: float) -> Iterator[Result]:
    if card.is_software:
        yield _not_applied(port.subject, "rate")
        return
    rate = port.stored.rate
    seen = None if rate is None else f"{rate:g} Gb/s"
    yield from _held(port.subject, "rate", seen, (rate or 0) >= least, f"at least {least:g} Gb/s")


def _width(card: Card, port: AuditedPort, least: int) -> Iterator[Result]:
    if card.is_software or port.link_layer == "Ethernet":
        text = "the policy's width was not applied: only a real InfiniBand port has one."
        yield port.subject.result("expect", Verdict.SKIP, Cause.UNSUPPORTED, text)
        return
    seen = None if port.lanes is None else f"{port.lanes}X"
    yield from _held(port.subject, "width", seen, (port.lanes or 0) >= least, f"at least {least}X")


def _attributes(card: Card, expectation: Expectation) -> Iterator[Result]:
    if expectation.firmware and card.is_selected(expectation.devices):
        yield from _firmware(card, expectation.firmware)
    if expectation.pcie and card.is_selected(expectation.devices):
        yield from _pcie(card, PcieLink(expectation.pcie.width, expectation.pcie.speed))
    for port in card.selected_ports(expectation.devices):
        # A port that is down reports a rate that means nothing.
        if port.state and not port.is_active:
            continue
        if expectation.rate is not None:
            yield from _rate(card, port, expectation.rate)
        if expectation.width is not None:
            yield from _width(card, port, expectation.width)
        if expectation.mtu is not None:
            mtu = port.stored.mtu
            yield from _held(port.subject, "MTU", mtu, mtu == expectation.mtu, str(expectation.mtu))


def check_expectations(name: str, host: Host, cards: list[Card], expect: Sequence[Expectation]) -> Iterator[Result]:
    subject = Subject(HostPlace(name))
    for expectation in expect:
        if expectation.ports is not None:
            yield _count(subject, host, cards, expectation, expectation.ports)
        elif not any(card.is_selected(expectation.devices) for card in cards):
            yield _none_selected(subject, host, cards, expectation)
        for card in cards:
            yield from _attributes(card, expectation)
