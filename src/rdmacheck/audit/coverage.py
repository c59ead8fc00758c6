"""Whether an audit asked the question that an earlier finding answered. Most checks are silent when all is well."""

from functools import cached_property

from rdmacheck.audit.card import Card, cards_of
from rdmacheck.audit.facts import Named, OneCounter
from rdmacheck.audit.policy.rules import HostRules, Policy, Rulebook
from rdmacheck.catalogue import Kind
from rdmacheck.counters.readings import names_in
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.results import Cause, Result

#: The key of a policy's `expect` that each of these comes from.
_EXPECTED = {
    cause: key
    for key, causes in {
        "firmware": (Cause.NO_FIRMWARE, Cause.WRONG_FIRMWARE),
        "rate": (Cause.NO_RATE, Cause.WRONG_RATE),
        "width": (Cause.NO_WIDTH, Cause.WRONG_WIDTH),
        "mtu": (Cause.NO_MTU, Cause.WRONG_MTU),
        "pcie": (Cause.NO_PCIE, Cause.WRONG_PCIE),
    }.items()
    for cause in causes
}
_OF_PORT_COUNTS = (Cause.MISSING_PORTS, Cause.EXTRA_PORTS)
_OF_ADAPTER_COUNTS = (Cause.FEWER_ADAPTERS, Cause.UNEVEN_ADAPTERS)
#: With fewer, none is the odd one out.
_FEWEST_CARDS = 3


class Coverage:
    def __init__(self, snapshot: Snapshot, policy: Policy | None) -> None:
        self._hosts = {name: host for name, host in snapshot.hosts.items() if not host.error}
        self._rulebook = Rulebook(policy or Policy(), snapshot)

    def includes(self, finding: Result) -> bool:
        """The rule that it broke still applied, its counter was read, and there were peers to stand out from."""
        if not self._has_peers_for(finding):
            return False
        hosts = self._hosts.keys() & {finding.host} if finding.host else self._hosts
        return any(_is_asked(finding, self._rulebook.for_host(name), self._cards(name, finding)) for name in hosts)

    def _cards(self, name: str, finding: Result) -> list[Card]:
        return [card for card in cards_of(name, self._hosts[name]) if finding.device in (None, card.name)]

    @cached_property
    def _card_count(self) -> int:
        return sum(len(host.devices) for host in self._hosts.values())

    def _has_peers_for(self, finding: Result) -> bool:
        if finding.cause in _OF_ADAPTER_COUNTS:
            return len(self._hosts) > 1
        if finding.cause is Cause.NOT_SAME:
            return self._card_count > 1
        return finding.check != "peers" or self._card_count >= _FEWEST_CARDS


def _is_asked(finding: Result, rules: HostRules, cards: list[Card]) -> bool:
    if one := finding.fact(OneCounter):
        return any(_is_read(one, card) and _is_limited(finding, one, rules, card) for card in cards)
    if named := finding.fact(Named):
        return named.name in (rules.minimum if named.rule == "min" else [each.name for each in rules.same])
    if finding.cause in _EXPECTED:
        expecting = [each for each in rules.expect if getattr(each, _EXPECTED[finding.cause])]
        return any(card.is_selected(each.devices) for each in expecting for card in cards)
    return finding.cause not in _OF_PORT_COUNTS or bool(rules.expect)


def _is_read(one: OneCounter, card: Card) -> bool:
    return any(one.counter in names_in(folders) for _, folders in card.device.counter_owners())


def _is_limited(finding: Result, one: OneCounter, rules: HostRules, card: Card) -> bool:
    if finding.cause is Cause.UNDER_LIMIT:
        return one.counter in rules.minimum
    if finding.cause is Cause.OVER_LIMIT:
        return one.counter in rules.maximum
    if finding.cause is not Cause.GROWING or one.counter in rules.per_hour:
        return True
    # The growth of an error counter is reported with no policy too.
    counter = card.driver.describe((one.source or "").partition("/")[0], one.counter)
    return counter is not None and counter.kind is Kind.ERROR
