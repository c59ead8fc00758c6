"""Choose the fleet that reaches a node set."""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator

from rdmacheck.engine.fleet import Fleet
from rdmacheck.engine.target import Event, Target, ending

#: By `Target.via`. They are named here and not imported, so that an audit of this host waits for none to load.
FLEETS = {
    "ssh": "rdmacheck.engine.clustershell.fleet:ClusterShellFleet",
    "slurm": "rdmacheck.engine.slurm.fleet:SlurmFleet",
}


@contextlib.contextmanager
def open_fleet(
    target: Target, on_event: Callable[[Event], None] | None = None, *, keep_open: bool = False
) -> Iterator[Fleet]:
    """The fleet of `target.nodes`. With `keep_open`, each host's connection serves every call until the block ends."""
    make_fleet = pkgutil.resolve_name(FLEETS[target.via])
    with ending(on_event), contextlib.closing(make_fleet(target, on_event, keep_open=keep_open)) as fleet:
        if on_event:
            on_event(Event("begin", "", total=len(fleet.hosts)))
        yield fleet
