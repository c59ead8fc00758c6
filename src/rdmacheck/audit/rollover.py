"""Save a snapshot over the baseline that it was judged against, without losing what it could not read."""

import msgspec

from rdmacheck.audit.checks.history import elapsed
from rdmacheck.evidence.snapshot import Host, Snapshot


def replacing(baseline: Snapshot, snapshot: Snapshot) -> Snapshot:
    """The snapshot, with the baseline's reading of each host that it lacks, or knows less well."""
    hosts = dict(snapshot.hosts)
    for name, old in baseline.hosts.items():
        if _is_better(old, hosts[name]) if name in hosts else snapshot.limit is not None:
            hosts[name] = old
    return msgspec.structs.replace(snapshot, hosts=hosts)


def _is_better(old: Host, new: Host) -> bool:
    def failures(host: Host) -> set[str]:
        return {name for name, device in host.devices.items() if device.error}

    return not old.error and bool(new.error or failures(new) - failures(old) or (elapsed(new, old) or 0) < 0)
