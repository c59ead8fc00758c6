"""Choose the fleet that reaches a node set."""

import contextlib
from collections.abc import Callable, Iterator

from rdmacheck.engine.fleet import Fleet
from rdmacheck.engine.target import Event, Target, ending


@contextlib.contextmanager
def open_fleet(
    target: Target, on_event: Callable[[Event], None] | None = None, *, keep_open: bool = False
) -> Iterator[Fleet]:
    """The fleet of `target.nodes`. With `keep_open`, each host's connection serves every call until the block ends."""
    # Imported here, so that an audit of this host does not wait for ClusterShell to load.
    from rdmacheck.engine.clustershell.fleet import ClusterShellFleet

    with ending(on_event), contextlib.closing(ClusterShellFleet(target, on_event, keep_open=keep_open)) as fleet:
        if on_event:
            on_event(Event("begin", "", total=len(fleet.hosts)))
        yield fleet
