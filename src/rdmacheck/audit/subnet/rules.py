"""Apply a policy, which speaks of hosts and devices, to cables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma.mad import WIDE_ERRORS
from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.port_counters import TRAFFIC
from rdmacheck.audit.card import Card
from rdmacheck.audit.checks.waivers import waiver_for, with_waiver
from rdmacheck.audit.policy.rules import HostRules, Policy, Rulebook
from rdmacheck.audit.subnet.findings import AtPorts, SweptPort, about_subnet
from rdmacheck.audit.subnet.view import Link, Subnet
from rdmacheck.catalogue.loading import unknown_driver
from rdmacheck.evidence.snapshot import SNAPSHOT_FORMAT, Device, Host, Snapshot, StoredPort
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.support.text import listed

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Expectation

SWEPT_COUNTERS = {*WIDE_ERRORS, *TRAFFIC}
_UNSEEN_EXPECTATIONS = ("ports", "firmware", "mtu", "pcie")
#: Stands for the switches, and for every host that the inventory lacks.
_ANY_OTHER = ""


class SubnetRules:
    def __init__(self, policy: Policy, subnet: Subnet, fleet: Snapshot | None = None) -> None:
        """`fleet` is a snapshot of the same night, whose own counters the policy may name."""
        members = {
            name: Host({}, groups=each.groups, policy=each.policy) for name, each in subnet.sweep.members.items()
        }
        hosts = {**members, **(fleet.hosts if fleet else {}), _ANY_OTHER: Host({})}
        self._rulebook = Rulebook(policy, Snapshot(format=SNAPSHOT_FORMAT, groups=subnet.sweep.groups, hosts=hosts))
        # An adapter's description has its host's name without the domain.
        in_inventory = {name.partition(".")[0]: name for name in hosts} | {name: name for name in hosts}
        self._others = self._rulebook.for_host(_ANY_OTHER)
        self._by_host = {
            each: self._rulebook.for_host(in_inventory[each]) for each in subnet.hosts if each in in_inventory
        }

    def for_host(self, host: str | None) -> HostRules:
        return self._by_host.get(host or _ANY_OTHER, self._others)

    def for_link(self, link: Link) -> HostRules:
        """A host's rules hold for both ends of its cable."""
        return self.for_host(link.sides[0].name.host)

    def least_rate(self, link: Link) -> float | None:
        return max((each.rate for each in self._expectations(link) if each.rate is not None), default=None)

    def least_width(self, link: Link) -> int | None:
        return max((each.width for each in self._expectations(link) if each.width is not None), default=None)

    def _expectations(self, link: Link) -> list[Expectation]:
        """One with `devices` is for adapters alone."""
        expecting = self.for_link(link).expect
        is_selective = any(each.devices for each in expecting) and not link.sides[0].is_switch
        card = card_of(SweptPort.of(link.sides[0])) if is_selective else None
        return [each for each in expecting if not each.devices or (card and card.is_selected(each.devices))]

    def waive(self, result: Result, today: date) -> Result:
        """A waiver covers a cable if it covers either end. Its `hosts` may name a switch."""
        if not result.verdict.is_bad:
            return result
        found = []
        for port in _ports_to_waive(result):
            card, waivers = card_of(port), self.for_host(port.host).waivers
            for name in port.aliases if waivers else ():
                there = replace(result, place=HostPlace(name, card.name, port.port))
                found.append(waiver_for(there, waivers, {card.name: card}, today))
        found.append(waiver_for(replace(result, place=None), self._others.waivers, {}, today))
        waived = max(filter(None, found), key=lambda each: each.expires, default=None)
        return with_waiver(result, waived) if waived else result

    def gaps(self, has_baseline: bool) -> Iterator[Result]:
        """A rule that could not be applied must not look like one that was met."""
        if groups := self._rulebook.unusable_groups():
            text = f"the policy's groups ({listed(groups)}) were not applied: the sweep was taken without an inventory."
            yield about_subnet("expect", Verdict.UNKNOWN, Cause.NO_GROUPS, text)
        everyone = [self._others, *self._by_host.values()]
        hourly = {name for rules in everyone for name in rules.per_hour} & SWEPT_COUNTERS
        if hourly and not has_baseline:
            text = f"there is no baseline, so these limits per hour were not applied: {listed(sorted(hourly))}."
            yield about_subnet("expect", Verdict.WARN, Cause.UNUSED_LIMIT, text)
        if unseen := sorted({name for rules in everyone for name in _beyond_a_sweep(rules)}):
            text = f"a sweep does not judge these parts of the policy, which are for hosts: {listed(unseen)}."
            yield about_subnet("expect", Verdict.SKIP, Cause.UNSUPPORTED, text)


def _ports_to_waive(result: Result) -> list[SweptPort]:
    """A finding about a switch is not waived by a waiver for one of its neighbours."""
    at = result.fact(AtPorts) or AtPorts([])
    return [port for port in at.ports if result.switch in (None, port.name)]


def _beyond_a_sweep(rules: HostRules) -> Iterator[str]:
    yield from {*rules.maximum, *rules.minimum, *rules.per_hour} - SWEPT_COUNTERS
    yield from ("same" for _ in rules.same)
    for expectation in rules.expect:
        yield from (key for key in _UNSEEN_EXPECTATIONS if getattr(expectation, key) not in (None, []))


def card_of(port: SweptPort) -> Card:
    """The port as a snapshot would have it, for selectors to pick."""
    guid = ":".join(port.guid[start : start + 4] for start in range(0, len(port.guid), 4))
    device = Device(node_guid=guid, ports={str(port.port): StoredPort(link_layer="InfiniBand")})
    return Card(port.host or port.name, port.device or "", device, unknown_driver())
