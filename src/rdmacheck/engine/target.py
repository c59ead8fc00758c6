"""Which hosts to work on, and the events that tell how the work is going, whatever reaches the hosts."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rdmacheck.errors import InputError

DEFAULT_FORKS = 32
#: How a task's notice begins in a play's output.
NOTICE = "rdmacheck: "


@dataclass(frozen=True)
class Target:
    """The hosts to work on: those of `inventories` through Ansible, or `nodes` in the way that `via` names.

    The first four fields mean what their options mean to Ansible, and `limit` takes ranges too.
    """

    inventories: tuple[str, ...] = ()
    limit: str | None = None
    forks: int | None = None
    extra_vars: tuple[str, ...] = ()
    #: Single names, as `clustershell.nodeset.select` gives them.
    nodes: tuple[str, ...] = ()
    ssh_config: Path | None = None
    #: Whether code on `nodes` runs through sudo.
    sudo: bool = False
    #: The files that `nodes` were read from.
    host_files: tuple[Path, ...] = ()
    #: One of `reach.FLEETS`.
    via: str = "ssh"

    def __post_init__(self) -> None:
        if self.inventories and self.nodes:
            raise InputError("a target is an inventory or a node set, not both")

    @property
    def files(self) -> list[Path]:
        """Those that describe the target, which no output may replace."""
        return [*map(Path, self.inventories), *self.host_files, *filter(None, [self.ssh_config])]


@dataclass(frozen=True)
class Event:
    #: begin, then task and each host's ok, changed, failed or unreachable, and at last end. A notice may come any time.
    kind: str
    message: str  # for `task`, its name
    host: str = ""
    #: Those of the task that the host ran.
    tags: tuple[str, ...] = ()
    #: For `begin`, how many hosts there are. For `task`, how many it is for, or 0 for all.
    total: int = 0


@contextlib.contextmanager
def ending(on_event: Callable[[Event], None] | None) -> Iterator[None]:
    """Send the event `end`, however the block ends."""
    try:
        yield
    finally:
        if on_event:
            on_event(Event("end", ""))
