"""Point out the odd one out among cards of one model: rate, firmware and MTU. It needs no policy."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.results import Cause, Result, Verdict

_FEWEST_PEERS = 3
_MAJORITY = 2 / 3


class _Sample(NamedTuple):
    card: Card
    port: AuditedPort | None
    attribute: str
    value: str
    model: Hashable


def _samples(card: Card) -> Iterator[_Sample]:
    device = card.device
    model = (card.driver.name, device.board_id or device.hca_type)
    if device.firmware and not card.is_software:
        yield _Sample(card, None, "firmware", device.firmware, model)
    for port in card.ports.values():
        if port.is_active and port.stored.rate and not card.is_software:
            yield _Sample(card, port, "rate", f"{port.stored.rate:g} Gb/s", (model, port.link_layer))
        if port.is_active and port.stored.mtu:
            yield _Sample(card, port, "MTU", str(port.stored.mtu), (model, port.link_layer))


def _circles(sample: _Sample, group: str) -> tuple[Hashable, Hashable]:
    """The same port on other hosts, then every port of the model: a host's ports may differ by design."""
    wide = (group, sample.attribute, sample.model)
    return (wide, sample.card.name, sample.port and sample.port.id.port), wide


def _is_in_policy(sample: _Sample, rules: HostRules) -> bool:
    return any(
        getattr(expectation, sample.attribute.lower()) and sample.card.is_selected(expectation.devices, sample.port)
        for expectation in rules.expect
    )


class _Vote(NamedTuple):
    group: str
    value: str
    agreeing: int
    total: int


def _groups_by_host(snapshot: Snapshot) -> dict[str, list[str]]:
    """Those with enough members, smallest first."""
    sizes = Counter(group for host in snapshot.hosts.values() for group in host.groups if group != "all")
    groups = {}
    for name, host in snapshot.hosts.items():
        large_enough = [group for group in host.groups if sizes[group] >= _FEWEST_PEERS]
        groups[name] = [*sorted(large_enough, key=sizes.__getitem__), "all"]
    return groups


def _vote(sample: _Sample, groups: list[str], tallies: Mapping[Hashable, Counter[str]]) -> _Vote | None:
    for group in groups:
        for circle in _circles(sample, group):
            if tallies[circle].total() >= _FEWEST_PEERS:
                return _Vote(group, *tallies[circle].most_common(1)[0], tallies[circle].total())
    return None


def odd_ones_out(snapshot: Snapshot, cards: list[Card], rules: Mapping[str, HostRules]) -> Iterator[Result]:
    """A card is held against its host's smallest group that has enough peers, where two thirds of them agree."""
    groups = _groups_by_host(snapshot)
    samples = [sample for card in cards for sample in _samples(card)]
    tallies: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for group in groups[sample.card.host]:
            for circle in _circles(sample, group):
                tallies[circle][sample.value] += 1
    for sample in samples:
        vote = _vote(sample, groups[sample.card.host], tallies)
        if vote is None or vote.value == sample.value or vote.agreeing < vote.total * _MAJORITY:
            continue
        if not _is_in_policy(sample, rules[sample.card.host]):
            summary = f"the {sample.attribute} is {sample.value}, the odd one out among peers with {vote.value}"
            text = f"{summary} ({vote.agreeing} of {vote.total} in the group {vote.group})."
            cause = Cause(f"odd-{sample.attribute.lower()}")
            yield (sample.port or sample.card).subject.result("peers", Verdict.WARN, cause, text, summary)
