"""Judge a card's PCIe link and its error counts."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

from rdmacheck.audit.card import Card
from rdmacheck.audit.checks.counters import CounterCheck, check_counters
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.checks.voting import Majority, Poll
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.counters.readings import Counters
from rdmacheck.evidence.snapshot import Pcie, PcieLink
from rdmacheck.results import Cause, Result, Verdict

_ADVICE = "Reseat the card and its riser, and check the slot's settings in the BIOS."


def vote_on_link(poll: Poll[PcieLink], card: Card) -> None:
    if link := card.pcie_link:
        poll.vote(card.host, _circles(card), link)


def _circles(card: Card) -> list[Hashable]:
    """Only the same card on other hosts, since the slots of one host differ by design."""
    return [(card.model, card.name)]


def check_pcie(card: Card, rules: HostRules, past: Past | None, peers: Poll[PcieLink]) -> Iterator[Result]:
    if card.device.pcie is None:
        return
    yield from _error_check(card, card.device.pcie, rules, past).findings()
    if finding := _judge_link(card, card.device.pcie, rules, past, peers):
        yield finding


def _error_check(card: Card, pcie: Pcie, rules: HostRules, past: Past | None) -> CounterCheck:
    now = Counters(card.driver, pcie.counters)
    if past is None or past.card.device.pcie is None:
        return check_counters(card.subject, now, None, rules, None)
    before = Counters(card.driver, past.card.device.pcie.counters)
    # The bus keeps its counts while the RDMA driver is loaded again.
    return check_counters(card.subject, now, before, rules, replace(past, restarted=past.rebooted))


def _judge_link(card: Card, pcie: Pcie, rules: HostRules, past: Past | None, peers: Poll[PcieLink]) -> Result | None:
    """The link is no slower than in the baseline or than its peers'. Failing peers, it does not hold its ports back."""
    link = card.pcie_link
    if link is None or _is_in_policy(card, rules):
        return None
    earlier = _earlier_link(card, past)
    if earlier and link.gigabits < earlier.gigabits:
        return _fell(card, link, earlier)
    if usual := peers.majority(card.host, _circles(card)):
        return _odd(card, link, usual)
    return _narrow(card, link, pcie)


def _is_in_policy(card: Card, rules: HostRules) -> bool:
    return any(expectation.pcie is not None and card.is_selected(expectation.devices) for expectation in rules.expect)


def _earlier_link(card: Card, past: Past | None) -> PcieLink | None:
    """A card that was moved to another slot has no earlier link."""
    if past is None or past.card.device.pci != card.device.pci:
        return None
    return past.card.pcie_link


def _fastest_port(card: Card) -> float:
    return max((port.stored.rate or 0 for port in card.ports.values() if port.is_active), default=0)


def _too_slow(card: Card, link: PcieLink) -> str:
    port = f", and the port runs at {_fastest_port(card):g}" if _fastest_port(card) else ""
    return f"It carries at most {link.gigabits:.0f} Gb/s{port}."


def _fell(card: Card, link: PcieLink, earlier: PcieLink) -> Result:
    summary = f"the PCIe link fell from {earlier} to {link} since the baseline"
    if link.gigabits >= _fastest_port(card):
        return card.subject.result("link", Verdict.WARN, Cause.PCIE_FELL, f"{summary}. {_ADVICE}", summary)
    text = f"{summary}. {_too_slow(card, link)} {_ADVICE}"
    return card.subject.result("link", Verdict.FAIL, Cause.PCIE_FELL, text, summary)


def _odd(card: Card, link: PcieLink, usual: Majority[PcieLink]) -> Result | None:
    if link.gigabits >= usual.value.gigabits:
        return None
    summary = f"the PCIe link is {link}, the odd one out among peers with {usual.value}"
    return card.subject.result("peers", Verdict.WARN, Cause.ODD_PCIE, f"{summary} ({usual}). {_ADVICE}", summary)


def _narrow(card: Card, link: PcieLink, pcie: Pcie) -> Result | None:
    best = pcie.best_link
    # Pasted output may show the bus alone, and then nothing says that the card needs less.
    is_known = any(port.stored.rate or (port.state and not port.is_active) for port in card.ports.values())
    needed = _fastest_port(card) if is_known else math.inf
    if best is None or link.gigabits >= min(best.gigabits, needed):
        return None
    summary = f"the PCIe link is {link}, and the card can do {best}"
    text = f"{summary}. {_too_slow(card, link)} {_ADVICE} If that is meant, say so with a policy's `pcie`."
    return card.subject.result("link", Verdict.WARN, Cause.PCIE_NARROW, text, summary)
