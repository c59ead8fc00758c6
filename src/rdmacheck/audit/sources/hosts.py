"""Take a snapshot: of this host, of a copied sysfs tree, of a fleet, or of a target."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.selection import check_selector
from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.snapshot import HOST_SECONDS, collect
from rdmacheck import engine
from rdmacheck.audit.sources.files import load_snapshot
from rdmacheck.engine import Event, Target
from rdmacheck.engine.fleet import CALL_SECONDS, Fleet, NodeFunction
from rdmacheck.engine.reach import open_fleet
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.snapshot import NAMELESS_HOST, Host, Snapshot, assemble, failed_host, host_from_record
from rdmacheck.support.scratch import scratch_folder

READ_HOST = NodeFunction("counters.snapshot:collect", "rdma_snapshot")
#: In the playbook's environment, names the file in which it hands the inventory's Criteria to the command.
CRITERIA_VARIABLE = "RDMACHECK_AUDIT_CRITERIA"


class Criteria(msgspec.Struct):
    """The files that an inventory wants its audits judged against."""

    baseline: str | None = None
    policy: list[str] = []


@dataclass(frozen=True)
class Collection:
    """What to read. Whatever is left unset comes from the inventory, or has its default."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    pause_counters: bool = False
    timeout: float | None = None
    ip_counters: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout <= 86400:
            raise InputError("the timeout must be above 0 and at most 86400 seconds")
        try:
            for selector in self.include + self.exclude:
                check_selector(selector)
        except ValueError as error:
            raise InputError(str(error)) from None

    def arguments(self) -> dict[str, Any]:
        """As the node's code takes them."""
        return {
            "include": list(self.include),
            "exclude": list(self.exclude),
            "pause_counters": self.pause_counters,
            "timeout": self.timeout,
            "ip_counters": self.ip_counters,
        }


def _sysfs_in(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if (folder / "sys/class").is_dir():
        return folder / "sys"
    if not (folder / "class").is_dir() and (any(folder.glob("*/ports")) or (folder / "infiniband").is_dir()):
        raise InputError(f"{folder}: this is inside a sysfs tree; give the folder that holds class/infiniband")
    return folder


def snapshot_here(collection: Collection, sysfs_root: Path | None = None) -> Snapshot:
    """This host, or the copy at `sysfs_root`, which may also be the top of an unpacked sosreport."""
    root = _sysfs_in(sysfs_root) if sysfs_root else Path("/sys")
    try:
        host = host_from_record(collect({**collection.arguments(), "sysfs_root": str(root)})["host"])
    except OSError as error:
        raise RdmacheckError(f"{root}: cannot read the devices: {error.strerror}") from error
    if sysfs_root and (sysfs_root / "sos_commands").is_dir():
        # Imported here for the reason that `load_snapshot` gives.
        from rdmacheck.audit.sources.sosreport import add_saved_commands

        add_saved_commands(host, sysfs_root, collection.include, collection.exclude)
    return assemble({host.hostname or NAMELESS_HOST: host})


def add_inventory(host: Host, variable: Callable[[str], Any]) -> Host:
    host.groups = [group for group in variable("group_names") or () if group not in ("all", "ungrouped")]
    host.policy = variable("rdmacheck_policy")
    return host


def snapshot_fleet(fleet: Fleet, collections: Mapping[str, Collection], seconds: float = CALL_SECONDS) -> Snapshot:
    """In a play, the role's two tasks do the same."""
    read = {}
    for reply in fleet.run(READ_HOST, {name: collections[name].arguments() for name in fleet.hosts}, seconds):
        read[reply.host] = failed_host(str(reply.error)) if reply.error else host_from_record(reply.answer["host"])
    hosts = {name: add_inventory(read[name], functools.partial(fleet.variable, name)) for name in fleet.hosts}
    groups = {group for name in fleet.hosts for group in fleet.variable(name, "groups") or ()}
    # A test may well take one host and hold it against the whole fleet's baseline.
    return assemble(hosts, sorted(groups) or None, limit=",".join(hosts))


def snapshot_inventory(
    target: Target, collection: Collection, on_event: Callable[[Event], None] | None = None
) -> tuple[Snapshot, Criteria]:
    variables = {f"rdmacheck_audit_{name}": value for name, value in collection.arguments().items() if value}
    with scratch_folder() as folder:
        path, criteria = Path(folder, "snapshot.json"), Path(folder, "criteria.json")
        variables |= {"rdmacheck_audit_snapshot": str(path), "rdmacheck_audit_judge": False}
        outcome = engine.run_playbook("audit", target, variables, on_event, {CRITERIA_VARIABLE: str(criteria)})
        if not path.exists():
            raise InputError(next(iter(outcome.failed.values()), "the playbook saved no snapshot"))
        return load_snapshot(path), msgspec.json.decode(criteria.read_bytes(), type=Criteria)


def _snapshot_nodes(fleet: Fleet, collection: Collection) -> Snapshot:
    return snapshot_fleet(fleet, dict.fromkeys(fleet.hosts, collection), collection.timeout or HOST_SECONDS)


def snapshot_target(
    target: Target, collection: Collection, on_event: Callable[[Event], None] | None = None
) -> tuple[Snapshot, Criteria]:
    """An inventory or a node set, once."""
    if not target.nodes:
        return snapshot_inventory(target, collection, on_event)
    with open_fleet(target, on_event) as fleet:
        if on_event:
            on_event(Event("task", "Read the RDMA devices"))
        return _snapshot_nodes(fleet, collection), Criteria()


@contextlib.contextmanager
def snapshot_reader(
    target: Target | None,
    collection: Collection,
    sysfs_root: Path | None = None,
    on_event: Callable[[Event], None] | None = None,
) -> Iterator[Callable[[], Snapshot]]:
    """A function that takes a snapshot each time it is called. A node set's connections stay open between calls."""
    if target is None:
        yield lambda: snapshot_here(collection, sysfs_root)
    elif target.nodes:
        with open_fleet(target, on_event, keep_open=True) as fleet:
            yield lambda: _snapshot_nodes(fleet, collection)
    else:
        yield lambda: snapshot_inventory(target, collection)[0]
