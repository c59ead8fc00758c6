"""Hold a host against what its policy expects: active ports, rate, firmware and MTU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from rdmacheck.audit.place import Card, Place
from rdmacheck.audit.wording import listed
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import counted

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Expectation


def _active(cards: list[Card], expectation: Expectation) -> int:
    return sum(port.is_active for card in cards for _, port in card.ports(expectation.devices))


def spare_ports(cards: list[Card], expect: Sequence[Expectation]) -> set[tuple[str, str]]:
    """The ports that are covered by an expected number of active ports, where every such number is met."""
    met: set[tuple[str, str]] = set()
    short: set[tuple[str, str]] = set()
    for expectation in expect:
        if expectation.ports is not None:
            ports = {(card.name, number) for card in cards for number, _ in card.ports(expectation.devices)}
            (met if _active(cards, expectation) >= expectation.ports else short).update(ports)
    return met - short


def _count(place: Place, host: Host, cards: list[Card], expectation: Expectation, expected: int) -> Result:
    ports = {f"{card.name}/{number}": port for card in cards for number, port in card.ports(expectation.devices)}
    active = _active(cards, expectation)
    scope = f" on {', '.join(expectation.devices)}" if expectation.devices else ""
    text = f"{counted(active, 'active port')}{scope}, and the policy expects {expected}"
    if active == expected:
        return place.result("expect", Verdict.PASS, None, f"{text}.")
    if active > expected:
        return place.result("expect", Verdict.WARN, "extra-ports", f"{text}.")
    unseen = sum(port.state is None for port in ports.values())
    if active + unseen >= expected or any(card.device.error and not card.device.ports for card in cards):
        return place.result("expect", Verdict.UNKNOWN, "missing-ports", f"{text}; some ports' states are not known.")
    inactive = listed(f"{name} is {port.state}" for name, port in ports.items() if port.state and not port.is_active)
    missing = "devices are missing" + (f", or among those excluded ({listed(host.excluded)})" if host.excluded else "")
    return place.result("expect", Verdict.FAIL, "missing-ports", f"{text}: {inactive or missing}.", text)


def _held(place: Place, what: str, seen: object, is_right: bool, expected: str) -> Iterator[Result]:
    if seen is None:
        text = f"the {what} is not known, and the policy expects {expected}."
        yield place.result("expect", Verdict.UNKNOWN, f"no-{what.lower()}", text)
    elif not is_right:
        text = f"the {what} is {seen}, and the policy expects {expected}."
        yield place.result("expect", Verdict.FAIL, f"wrong-{what.lower()}", text)


def _attributes(card: Card, expectation: Expectation) -> Iterator[Result]:
    is_hardware = not card.is_software
    if expectation.firmware and is_hardware and card.is_selected(expectation.devices):
        firmware = card.device.firmware
        is_right = any(fnmatchcase(firmware or "", pattern) for pattern in expectation.firmware)
        yield from _held(card.place(), "firmware", firmware, is_right, " or ".join(expectation.firmware))
    for number, port in card.ports(expectation.devices):
        # A port that is down reports a rate that means nothing.
        if port.state and not port.is_active:
            continue
        if expectation.rate is not None and is_hardware:
            rate = None if port.rate is None else f"{port.rate:g} Gb/s"
            is_right = (port.rate or 0) >= expectation.rate
            yield from _held(card.place(number), "rate", rate, is_right, f"at least {expectation.rate:g} Gb/s")
        if expectation.mtu is not None:
            yield from _held(card.place(number), "MTU", port.mtu, port.mtu == expectation.mtu, str(expectation.mtu))


def check_expectations(name: str, host: Host, cards: list[Card], expect: Sequence[Expectation]) -> Iterator[Result]:
    place = Place(name)
    for expectation in expect:
        if expectation.ports is not None:
            yield _count(place, host, cards, expectation, expectation.ports)
        elif not any(card.is_selected(expectation.devices) for card in cards):
            scope = f"devices that match {', '.join(expectation.devices)}" if expectation.devices else "RDMA devices"
            is_unsure = host.is_pasted or any(card.device.error for card in cards)
            text = f"the policy expects {scope}, and there are none."
            yield place.result("expect", Verdict.UNKNOWN if is_unsure else Verdict.FAIL, "missing-ports", text)
        for card in cards:
            yield from _attributes(card, expectation)
