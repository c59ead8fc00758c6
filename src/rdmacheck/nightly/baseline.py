"""Work out the baseline for the next night, host by host.

A host moves on to tonight's reading, unless that would let a finding lapse with nothing repaired. What the
validation's own traffic added is then counted into the baseline, so that the next audit does not hold it against the
host. Link and hardware errors are never excused in that way.
"""

import copy
from collections.abc import Iterator, Sequence

from rdmacheck.counters.readings import Folder
from rdmacheck.evidence.snapshot import Device, Host, Snapshot, assemble
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support import hostlist

#: Failures that only the old baseline can show.
_NEED_THE_PAST = (Cause.GROWING, Cause.LINK_FLAP, Cause.LINK_DOWN, Cause.VANISHED, Cause.PCIE_FELL)
_MOVED_BY_TRAFFIC = ("traffic", "congestion", "retransmission", "gave_up", "not_ready", "drop", "flush")

#: The key of the counters' owner, and a folder's name.
_Place = tuple[tuple[str, ...], str]


def next_baseline(
    old: Snapshot | None, before: Snapshot, after: Snapshot | None, audit: Sequence[Result], accept: Sequence[str] = ()
) -> Snapshot:
    """`before` and `after` stand either side of the validation. Hosts that match `accept` give up their past."""
    failed = {result.host for result in audit if result.verdict is Verdict.FAIL and result.cause in _NEED_THE_PAST}
    unread = {each.host for each in audit if each.verdict is Verdict.UNKNOWN and each.cause is Cause.UNREADABLE}
    hosts = {
        name: host
        for name, host in (old.hosts if old else {}).items()
        if not any(hostlist.matches(name, pattern) for pattern in accept)
    }
    for name, now in before.hosts.items():
        if now.error:
            continue
        is_held = name in hosts and (name in failed or (name in unread and _blind(now) - _blind(hosts[name])))
        hosts[name] = copy.deepcopy(hosts[name] if is_held else now)
        if after and name in after.hosts:
            _excuse_validation(hosts[name], now, after.hosts[name])
    return assemble(hosts, before.groups)


def _folders(device: Device) -> dict[_Place, Folder]:
    return {(owner, name): folder for owner, folders in device.counter_owners() for name, folder in folders.items()}


def _blind(host: Host) -> set[object]:
    """The devices and counters that could not be read."""

    def places() -> Iterator[object]:
        for name, device in host.devices.items():
            yield from [name] if device.error else []
            yield from ((name, at, counter) for at, folder in _folders(device).items() for counter in folder.errors)

    return set(places())


def _excuse_validation(kept: Host, before: Host, after: Host) -> None:
    if not kept.boot_id == before.boot_id == after.boot_id:
        return
    for name in kept.devices.keys() & before.devices.keys() & after.devices.keys():
        devices = [host.devices[name] for host in (kept, before, after)]
        if len({(device.node_guid, device.ifindex) for device in devices}) == 1:
            _add_growth(*devices)


def _add_growth(kept: Device, before: Device, after: Device) -> None:
    driver = before.recognise()
    targets, starts, ends = map(_folders, (kept, before, after))
    for place in targets.keys() & starts.keys() & ends.keys():
        values, start, end = (folders[place].values for folders in (targets, starts, ends))
        for name in values.keys() & start.keys() & end.keys():
            if end[name] > start[name] >= values[name]:
                counter = driver.describe(place[1], name)
                if counter and counter.category in _MOVED_BY_TRAFFIC:
                    values[name] += end[name] - start[name]
