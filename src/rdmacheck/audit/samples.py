"""Read what a policy names, a counter or a fact such as the firmware, from every place on a host that has it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.facts import Named, Subject
from rdmacheck.counters.readings import Counters, Reading
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Cause, HostPlace, Result, Verdict

_CARD_FACTS: dict[str, Callable[[Card], Hashable]] = {
    "firmware": lambda card: card.device.firmware,
    "board_id": lambda card: card.device.board_id,
    "pcie": lambda card: card.pcie_link,
}
_PORT_FACTS: dict[str, Callable[[AuditedPort], Hashable]] = {
    "rate": lambda port: port.stored.rate and f"{port.stored.rate:g} Gb/s",
    "mtu": lambda port: port.stored.mtu,
    "link_layer": lambda port: port.link_layer,
    "lifespan": lambda port: port.stored.lifespan,
}
_OF_HARDWARE = (*_CARD_FACTS, "rate")
FACTS = (*_CARD_FACTS, *_PORT_FACTS, "kernel")


class Sample(NamedTuple):
    subject: Subject
    value: Hashable


@dataclass
class Sampling:
    name: str
    #: The policy's key that asks for it.
    rule: str
    samples: list[Sample] = field(default_factory=list)
    #: A result for each place that gave no value.
    gaps: list[Result] = field(default_factory=list)

    def add(self, subject: Subject, value: Hashable) -> None:
        if value is None:
            self.miss(subject, Verdict.UNKNOWN, "it cannot be read")
        else:
            self.samples.append(Sample(subject, value))

    def miss(self, subject: Subject, verdict: Verdict, why: str) -> None:
        cause = Cause.UNSUPPORTED if verdict is Verdict.SKIP else Cause.UNREADABLE
        text = f"the policy's `{self.rule}` was not applied to {self.name}: {why}."
        self.gaps.append(subject.result("expect", verdict, cause, text, None, Named(self.rule, self.name)))


def sample(sampling: Sampling, name: str, host: Host, cards: list[Card], selectors: Sequence[str] = ()) -> Sampling:
    """Fill it in from one host. Ports that are known to be down are left out, since their values mean nothing."""
    chosen = [card for card in cards if card.is_selected(selectors)]
    if sampling.name == "kernel":
        sampling.add(Subject(HostPlace(name)), host.kernel)
    elif sampling.name in FACTS:
        for card in chosen:
            _sample_fact(sampling, card, _ports_in_use(card, selectors))
    else:
        _sample_counter(sampling, chosen, selectors)
    return sampling


def _ports_in_use(card: Card, selectors: Sequence[str]) -> list[AuditedPort]:
    return [port for port in card.selected_ports(selectors) if port.is_active or port.state is None]


def _sample_fact(sampling: Sampling, card: Card, ports: list[AuditedPort]) -> None:
    if card.is_software and sampling.name in _OF_HARDWARE:
        sampling.miss(card.subject, Verdict.SKIP, "a software or emulated device has no real one")
    elif card.device.virtual_function and sampling.name == "pcie":
        sampling.miss(card.subject, Verdict.SKIP, "a virtual function has no link of its own")
    elif sampling.name in _CARD_FACTS:
        sampling.add(card.subject, _CARD_FACTS[sampling.name](card))
    else:
        for port in ports:
            sampling.add(port.subject, _PORT_FACTS[sampling.name](port))


def _sample_counter(sampling: Sampling, cards: list[Card], selectors: Sequence[str]) -> None:
    """A port that lacks the counter is unknown, unless only the host's cards of other drivers have it."""
    lacking: list[AuditedPort] = []
    drivers_with_it = set()
    for card in cards:
        shared = list(_readings(sampling.name, _owners_on_card(card)))
        found = list(shared)
        for port in _ports_in_use(card, selectors):
            own = list(_readings(sampling.name, _owners_on_port(port)))
            found += own
            if not (own or shared):
                lacking.append(port)
        for subject, reading in found:
            drivers_with_it.add(card.driver.name)
            _add_reading(sampling, subject, reading)
    for port in lacking:
        is_excused = bool(drivers_with_it) and port.driver.name not in drivers_with_it
        sampling.miss(port.subject, Verdict.SKIP if is_excused else Verdict.UNKNOWN, "the port shows no such counter")


def _add_reading(sampling: Sampling, subject: Subject, reading: Reading) -> None:
    if reading.is_saturated:
        sampling.miss(subject, Verdict.UNKNOWN, "it is stuck at its maximum")
    elif reading.value is None:
        sampling.miss(subject, Verdict.UNKNOWN, f"it cannot be read ({reading.error})")
    else:
        sampling.add(subject, reading.value)


def _owners_on_card(card: Card) -> Iterator[tuple[Subject, Counters]]:
    yield card.subject, card.counters
    if card.device.pcie:
        yield card.subject, Counters(card.driver, card.device.pcie.counters)


def _owners_on_port(port: AuditedPort) -> Iterator[tuple[Subject, Counters]]:
    yield port.subject, port.counters
    for name, interface in port.interfaces.items():
        yield replace(port.subject, interface=name), Counters(port.driver, interface.counters)


def _readings(name: str, owners: Iterator[tuple[Subject, Counters]]) -> Iterator[tuple[Subject, Reading]]:
    for subject, counters in owners:
        if reading := next((each for each in counters.readings().values() if each.name == name), None):
            yield subject, reading
