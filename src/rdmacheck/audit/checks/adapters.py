"""Name the hosts that have fewer adapters than their peers. It needs no baseline and no policy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from rdmacheck.audit.card import cards_of
from rdmacheck.audit.facts import Subject
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.evidence.snapshot import Host, Snapshot
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted

_IF_MEANT = "If that is meant, say so with a policy's `ports` or with an inventory group."


def compare_adapters(snapshot: Snapshot, rules: Mapping[str, HostRules]) -> Iterator[Result]:
    """A host should have as many adapters as half of its group's hosts reach, unless a policy counts its ports.

    Where a few hosts have more than that, either side may be wrong, so the finding names no host as its place.
    """
    hosts = {name: host for name, host in snapshot.hosts.items() if not host.error and not host.is_pasted}
    counts = {name: _count_adapters(host) for name, host in hosts.items()}
    members = _members(hosts)
    for group, judged in _judged_by_group(hosts, members).items():
        equipped = sorted(counts[name] for name in members[group] if counts[name])
        if not equipped:
            continue
        usual, are_most_equipped = equipped[len(equipped) // 2], 2 * len(equipped) >= len(members[group])
        unusual = [name for name in judged if counts[name] != usual and not _is_meant(name, hosts[name], rules[name])]
        for name in unusual:
            if counts[name] < usual and (counts[name] or are_most_equipped):
                yield _too_few(name, hosts[name], counts[name], usual, group)
        if richer := [name for name in unusual if counts[name] > usual]:
            yield _uneven(richer, usual, group)


def _count_adapters(host: Host) -> int:
    """Those that were left unread count too. Virtual functions come and go with jobs, so they do not."""
    physical = sum(not device.virtual_function for device in host.devices.values())
    return physical + len(host.excluded_adapters)


def _members(hosts: Mapping[str, Host]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        for group in {"all", *host.groups}:
            members[group].append(name)
    return members


def _judged_by_group(hosts: Mapping[str, Host], members: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Each host is judged in its smallest group that has another host, unless a group of its own sets it apart."""
    sizes = {group: len(names) for group, names in members.items()}
    partial = {group for group, size in sizes.items() if 1 < size < len(hosts)}
    judged: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        if shared := [group for group in host.groups if group in partial]:
            judged[min(shared, key=sizes.__getitem__)].append(name)
        elif not _is_set_apart([sizes[group] for group in host.groups], others_are_grouped=bool(partial)):
            judged["all"].append(name)
    return judged


def _is_set_apart(group_sizes: list[int], *, others_are_grouped: bool) -> bool:
    """A host that is in every group of the others is one of them, whatever further role it has."""
    if 1 not in group_sizes:
        return False
    return others_are_grouped or max(group_sizes) == 1


def _is_meant(name: str, host: Host, rules: HostRules) -> bool:
    """The policy gives a number of ports, and leaves none of the host's adapters out of its numbers."""
    numbered = [expectation for expectation in rules.expect if expectation.ports is not None]
    if not numbered:
        return False
    adapters = [card for card in cards_of(name, host) if not card.device.virtual_function]
    return all(any(card.is_selected(expectation.devices) for expectation in numbered) for card in adapters)


def _too_few(name: str, host: Host, count: int, usual: int, group: str) -> Result:
    summary = f"the host has {counted(count, 'RDMA adapter')}, and its peers in the group {group} have {usual}"
    text = f"{summary}. Check lspci and the kernel log. {_IF_MEANT}"
    emulated = next((device.emulated for device in host.devices.values() if device.emulated), None)
    return Subject(HostPlace(name), emulated).result("peers", Verdict.WARN, Cause.FEWER_ADAPTERS, text, summary)


def _uneven(richer: list[str], usual: int, group: str) -> Result:
    text = (
        f"most hosts of the group {group} have at most {counted(usual, 'RDMA adapter')}, and these have more:"
        f" {hostlist.fold(richer)}. Check whether the others have lost some. {_IF_MEANT}"
    )
    return Result("peers", Verdict.WARN, text, cause=Cause.UNEVEN_ADAPTERS)
