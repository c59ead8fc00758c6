"""Point out the odd one out among cards of one model: rate, firmware, MTU and bond. It needs no policy."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.checks.voting import Poll
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.results import Cause, Result, Verdict


class _Sample(NamedTuple):
    card: Card
    port: AuditedPort | None
    attribute: str
    value: str
    model: Hashable


def _samples(card: Card) -> Iterator[_Sample]:
    device, model = card.device, card.model
    if device.firmware and not card.is_software:
        yield _Sample(card, None, "firmware", device.firmware, model)
    for port in card.ports.values():
        # A listing of the whole fabric does not say which cards are alike.
        if port.is_active and port.stored.rate and not card.is_software and not port.stored.peer:
            yield _Sample(card, port, "rate", f"{port.stored.rate:g} Gb/s", (model, port.link_layer))
        if port.is_active and port.stored.mtu:
            yield _Sample(card, port, "MTU", str(port.stored.mtu), (model, port.link_layer))
        # A bond with one member has a finding of its own.
        if port.is_active and port.stored.bond and len(port.stored.bond.members) > 1:
            yield _Sample(card, port, "bond", f"{len(port.stored.bond.members)}-way", model)


def _circles(sample: _Sample) -> tuple[Hashable, Hashable]:
    """The same port on other hosts, then every port of the model: a host's ports may differ by design."""
    wide = (sample.attribute, sample.model)
    return (wide, sample.card.name, sample.port and sample.port.id.port), wide


def _is_in_policy(sample: _Sample, rules: HostRules) -> bool:
    name = sample.attribute.lower()
    expected = (expectation.devices for expectation in rules.expect if getattr(expectation, name, None))
    compared = (comparison.devices for comparison in rules.same if comparison.name == name)
    return any(sample.card.is_selected(devices, sample.port) for devices in (*expected, *compared))


def vote_on_settings(poll: Poll[str], card: Card) -> None:
    for sample in _samples(card):
        poll.vote(card.host, _circles(sample), sample.value)


def odd_ones_out(cards: list[Card], rules: HostRules, poll: Poll[str]) -> Iterator[Result]:
    """A card is held against its host's smallest group that has enough peers, where two thirds of them agree."""
    for sample in (sample for card in cards for sample in _samples(card)):
        usual = poll.majority(sample.card.host, _circles(sample))
        if usual is None or usual.value == sample.value or _is_in_policy(sample, rules):
            continue
        summary = f"the {sample.attribute} is {sample.value}, the odd one out among peers with {usual.value}"
        cause = Cause(f"odd-{sample.attribute.lower()}")
        yield (sample.port or sample.card).subject.result(
            "peers", Verdict.WARN, cause, f"{summary} ({usual}).", summary
        )
