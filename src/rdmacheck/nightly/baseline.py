"""Work out the baseline for the next night, host by host.

A host moves on to tonight's reading, unless that would let a finding lapse with nothing repaired. What the
validation's own traffic added is then counted into the baseline, so that the next audit does not hold it against the
host. Link and hardware errors are never excused in that way.

Errors that were excused or accepted are marked as settled, and the mark passes from each baseline to the next, so that
they are not warned of as old errors for as long as the host stays up.
"""

import copy
from collections.abc import Iterator, Sequence

from rdmacheck.audit.checks.history import pair_devices
from rdmacheck.catalogue import Kind
from rdmacheck.evidence.snapshot import Device, Host, Snapshot, StoredFolder, assemble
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
    hosts = {name: host for name, host in (old.hosts if old else {}).items() if not _is_accepted(name, accept)}
    for name, now in before.hosts.items():
        if now.error:
            continue
        earlier = hosts.get(name)
        if earlier and (name in failed or (name in unread and _blind(now) - _blind(earlier))):
            hosts[name] = copy.deepcopy(earlier)
        else:
            hosts[name] = _moved_on(now, earlier)
        if _is_accepted(name, accept):
            _settle_all(hosts[name])
        if after and name in after.hosts:
            _excuse_validation(hosts[name], now, after.hosts[name])
    return assemble(hosts, before.groups)


def _is_accepted(name: str, accept: Sequence[str]) -> bool:
    return any(hostlist.matches(name, pattern) for pattern in accept)


def _moved_on(now: Host, earlier: Host | None) -> Host:
    """Tonight's reading, with the errors that were settled before and are still in its counters."""
    host = copy.deepcopy(now)
    if earlier is None:
        return host
    for name, old_name in pair_devices(host.devices, earlier.devices).items():
        device, old = host.devices[name], earlier.devices[old_name]
        has_run_on = (host.boot_id, device.ifindex) == (earlier.boot_id, old.ifindex)
        folders, old_folders = _folders(device), _folders(old)
        for place in folders.keys() & old_folders.keys():
            _carry_settled(folders[place], old_folders[place], has_run_on=has_run_on)
    return host


def _carry_settled(folder: StoredFolder, old: StoredFolder, *, has_run_on: bool) -> None:
    """Across a restart, only a value that is unchanged is taken to hold the same errors."""
    for name in folder.values.keys() & old.values.keys():
        rise = folder.values[name] - old.values[name]
        if rise == 0 or (rise > 0 and has_run_on):
            folder.settle(name, old.settled_part(name))


def _settle_all(host: Host) -> None:
    for device in host.devices.values():
        driver = device.recognise()
        for (_, folder_name), folder in _folders(device).items():
            for name, value in folder.values.items():
                counter = driver.describe(folder_name, name)
                if counter and counter.kind is Kind.ERROR:
                    folder.settle(name, value)


def _folders(device: Device) -> dict[_Place, StoredFolder]:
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
                    if counter.kind is Kind.ERROR:
                        targets[place].settle(name, end[name] - start[name])
