"""The audit itself: from a snapshot, a baseline and a policy to results."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime

from rdmacheck.audit.card import Card, cards_of
from rdmacheck.audit.checks.adapters import compare_adapters
from rdmacheck.audit.checks.expectations import check_expectations, spare_ports
from rdmacheck.audit.checks.history import History, trace
from rdmacheck.audit.checks.minimum import check_minimums
from rdmacheck.audit.checks.pastes import check_paste, off_the_hosts
from rdmacheck.audit.checks.pcie import check_pcie, vote_on_link
from rdmacheck.audit.checks.peers import odd_ones_out, vote_on_settings
from rdmacheck.audit.checks.ports import DeviceCheck
from rdmacheck.audit.checks.sameness import check_sameness
from rdmacheck.audit.checks.voting import Poll
from rdmacheck.audit.checks.waivers import apply_waivers
from rdmacheck.audit.facts import Subject
from rdmacheck.audit.policy.rules import HostRules, Policy, Rulebook
from rdmacheck.evidence.silence import cause_of_silence
from rdmacheck.evidence.snapshot import NAMELESS_HOST, Host, PcieLink, Snapshot
from rdmacheck.results import Cause, HostPlace, Result, Verdict, worst_first
from rdmacheck.support.text import listed


def audit(
    snapshot: Snapshot, baseline: Snapshot | None = None, policy: Policy | None = None, now: datetime | None = None
) -> list[Result]:
    """Every finding, worst first. `now` decides which waivers have expired. A wrong policy raises InputError."""
    rulebook = Rulebook(policy or Policy(), snapshot)
    rules = {name: rulebook.for_host(name) for name in snapshot.hosts}
    earlier = None if baseline is None else baseline_hosts(snapshot, baseline)
    today = (now or datetime.now(UTC)).astimezone(UTC).date()
    results = [*_whole_run(snapshot, earlier, rulebook), *_idle_limits(rulebook, rules.values(), earlier is not None)]
    pcie_links, settings = _poll_peers(snapshot)
    compared = _by_host(check_sameness(snapshot, rules, today))
    results += compared[None]
    odd_ones: list[Result] = []
    # No host's cards are kept past its turn, so that the others' devices can stay packed.
    for name, host in snapshot.hosts.items():
        cards = cards_of(name, host)
        findings = [*_host(name, host, cards, rules[name], earlier, pcie_links), *compared[name]]
        if rules[name].waivers:
            # A waiver may name a device that has vanished.
            old_cards = cards_of(name, earlier[name]) if earlier and name in earlier else []
            findings = _waived(findings, rules[name], old_cards + cards, today)
        results += (off_the_hosts(finding, host) for finding in findings)
        if not host.role:
            odd_ones += odd_ones_out(cards, rules[name], settings)
    return worst_first([*results, *odd_ones, *compare_adapters(snapshot, rules)])


def _poll_peers(snapshot: Snapshot) -> tuple[Poll[PcieLink], Poll[str]]:
    pcie_links: Poll[PcieLink] = Poll(snapshot)
    settings: Poll[str] = Poll(snapshot)
    for name, host in snapshot.hosts.items():
        for card in () if host.role else cards_of(name, host):
            vote_on_link(pcie_links, card)
            vote_on_settings(settings, card)
    return pcie_links, settings


def _by_host(results: list[Result]) -> dict[str | None, list[Result]]:
    by_host = defaultdict(list)
    for result in results:
        by_host[result.host].append(result)
    return by_host


def _waived(findings: list[Result], rules: HostRules, cards: list[Card], today: date) -> list[Result]:
    by_name = {card.name: card for card in cards}
    return [apply_waivers(finding, rules.waivers, by_name, today) for finding in findings]


def baseline_hosts(snapshot: Snapshot, baseline: Snapshot) -> dict[str, Host]:
    """Pasted output and most copied trees name no host, so they are held against the other side's only one."""
    if len(snapshot.hosts) == len(baseline.hosts) == 1 and NAMELESS_HOST in (*snapshot.hosts, *baseline.hosts):
        return dict(zip(snapshot.hosts, baseline.hosts.values(), strict=True))
    if any(host.is_pasted for host in (*snapshot.hosts.values(), *baseline.hosts.values())):
        return _under_names_of(snapshot, baseline.hosts)
    return baseline.hosts


def _under_names_of(snapshot: Snapshot, earlier: dict[str, Host]) -> dict[str, Host]:
    """A prompt has the host's own short name, which an inventory may spell otherwise."""
    current = {(host.hostname or name).partition(".")[0]: name for name, host in snapshot.hosts.items()}
    renamed = {}
    for name, host in earlier.items():
        short = (host.hostname or name).partition(".")[0]
        is_other_name = name not in snapshot.hosts and not short.isdecimal() and current.get(short) not in earlier
        renamed[current.get(short, name) if is_other_name else name] = host
    return renamed


def _whole_run(snapshot: Snapshot, earlier: dict[str, Host] | None, rulebook: Rulebook) -> Iterator[Result]:
    if groups := rulebook.unusable_groups():
        text = f"the policy's groups ({listed(groups)}) were not applied: the snapshot was taken without an inventory."
        yield Result("expect", Verdict.UNKNOWN, text, cause=Cause.NO_GROUPS)
    if earlier is None:
        return
    if not any(name in earlier and not earlier[name].error for name in snapshot.hosts):
        text = "the baseline has none of the snapshot's hosts, so growth is not judged. Is it the right file?"
        yield Result("baseline", Verdict.UNKNOWN, text, cause=Cause.NO_BASELINE)
    elif snapshot.limit is None:
        for name in earlier:
            if name not in snapshot.hosts:
                text = "the host is in the baseline and not in the snapshot, so it was not audited."
                finding = Subject(HostPlace(name)).result("baseline", Verdict.WARN, Cause.NOT_AUDITED, text)
                yield off_the_hosts(finding, earlier[name])


def _idle_limits(rulebook: Rulebook, rules: Collection[HostRules], has_baseline: bool) -> Iterator[Result]:
    """A limit that could not be applied must not look like one that was met."""
    hourly = {name for each in rules for name in each.per_hour}
    limited = hourly.union(*(each.maximum for each in rules))
    if limited and (absent := sorted(limited - rulebook.counters_present)):
        text = f"no host has these counters, so their limits were not applied: {listed(absent)}."
        yield Result("expect", Verdict.WARN, text, cause=Cause.UNUSED_LIMIT)
    if hourly and not has_baseline:
        text = f"there is no baseline, so these limits per hour were not applied: {listed(sorted(hourly))}."
        yield Result("expect", Verdict.WARN, text, cause=Cause.UNUSED_LIMIT)


def _no_devices(host: Host) -> str:
    if host.excluded:
        return f"every RDMA device was excluded: {listed(host.excluded)}."
    if host.namespace_mode == "exclusive":
        return "no RDMA device here. The RDMA namespace mode is exclusive, so other network namespaces may have some."
    return "no RDMA device."


def _host(
    name: str,
    host: Host,
    cards: list[Card],
    rules: HostRules,
    earlier: dict[str, Host] | None,
    pcie_links: Poll[PcieLink],
) -> Iterator[Result]:
    if host.error:
        summary, cause = "the host could not be read", cause_of_silence(host.error)
        yield Subject(HostPlace(name)).result("host", Verdict.UNKNOWN, cause, f"{summary}: {host.error}", summary)
        return
    yield from check_paste(name, host)
    if not cards and (host.gaps or host.role):
        return
    if not cards:
        yield Subject(HostPlace(name)).result("host", Verdict.SKIP, Cause.NO_DEVICES, _no_devices(host))
    history = History() if earlier is None else trace(name, cards, host, earlier.get(name))
    emulated = next((card.device.emulated for card in cards if card.device.emulated), None)
    # What a policy expects of a host's adapters does not fit a switch.
    expect = () if host.role else rules.expect
    for finding in (*history.findings, *check_expectations(name, host, cards, expect)):
        yield finding if finding.device else replace(finding, emulated=emulated)
    yield from check_minimums(name, host, cards, rules.minimum)
    spare = spare_ports(cards, expect)
    for card in cards:
        yield from DeviceCheck(card, host, rules, history.past.get(card.name), spare).findings()
        yield from check_pcie(card, rules, history.past.get(card.name), pcie_links)
