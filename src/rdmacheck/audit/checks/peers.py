"""Point out the odd one out among cards of one model: rate, firmware and MTU. It needs no policy."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from rdmacheck.audit.place import Card
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.results import Result, Verdict

_FEWEST_PEERS = 3
_MAJORITY = 2 / 3


class _Sample(NamedTuple):
    card: Card
    port: str | None
    attribute: str
    value: str
    model: Hashable


def _samples(card: Card) -> Iterator[_Sample]:
    device = card.device
    model = (card.driver.name, device.board_id or device.hca_type)
    if device.firmware and not card.is_software:
        yield _Sample(card, None, "firmware", device.firmware, model)
    for number, port in device.ports.items():
        if port.is_active and port.rate and not card.is_software:
            yield _Sample(card, number, "rate", f"{port.rate:g} Gb/s", (model, port.link_layer))
        if port.is_active and port.mtu:
            yield _Sample(card, number, "MTU", str(port.mtu), (model, port.link_layer))


def _circles(sample: _Sample, group: str) -> tuple[Hashable, Hashable]:
    """The same port on other hosts, then every port of the model: a host's ports may differ by design."""
    wide = (group, sample.attribute, sample.model)
    return (wide, sample.card.name, sample.port), wide


def _is_in_policy(sample: _Sample, rules: HostRules) -> bool:
    port = sample.card.device.ports[sample.port] if sample.port else None
    return any(
        getattr(expectation, sample.attribute.lower()) and sample.card.is_selected(expectation.devices, port)
        for expectation in rules.expect
    )


def odd_ones_out(snapshot: Snapshot, cards: list[Card], rules: Mapping[str, HostRules]) -> Iterator[Result]:
    """A card is held against its host's smallest group that has enough peers, where two thirds of them agree."""
    sizes = Counter(group for host in snapshot.hosts.values() for group in host.groups if group != "all")
    groups = {
        name: [*sorted((group for group in host.groups if sizes[group] >= _FEWEST_PEERS), key=sizes.__getitem__), "all"]
        for name, host in snapshot.hosts.items()
    }
    samples = [sample for card in cards for sample in _samples(card)]
    tallies: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for group in groups[sample.card.host]:
            for circle in _circles(sample, group):
                tallies[circle][sample.value] += 1
    usual = {key: (*tally.most_common(1)[0], tally.total()) for key, tally in tallies.items()}
    for sample in samples:
        votes = ((group, *usual[circle]) for group in groups[sample.card.host] for circle in _circles(sample, group))
        group, value, agreeing, total = next((v for v in votes if v[3] >= _FEWEST_PEERS), ("", sample.value, 0, 0))
        if (
            value != sample.value
            and agreeing >= total * _MAJORITY
            and not _is_in_policy(sample, rules[sample.card.host])
        ):
            summary = f"the {sample.attribute} is {sample.value}, the odd one out among peers with {value}"
            text = f"{summary} ({agreeing} of {total} in the group {group})."
            cause = f"odd-{sample.attribute.lower()}"
            yield sample.card.place(sample.port).result("peers", Verdict.WARN, cause, text, summary)
