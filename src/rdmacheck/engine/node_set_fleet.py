"""What the fleets of a node set share, whatever carries their calls."""

import resource
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from rdmacheck.engine.clustershell.nodeset import limited
from rdmacheck.engine.fleet import CALL_SECONDS, Fleet, NodeFunction, Reply, Requests, UnreachableError
from rdmacheck.engine.target import Event, Target
from rdmacheck.engine.variables import PYTHON, parse_variables
from rdmacheck.engine.waiting import telling
from rdmacheck.errors import InputError

_FILES_PER_CONNECTION = 3
_SPARE_FILES = 64


class NodeSetFleet(Fleet):
    """Takes one `run` at a time, and must be closed."""

    def __init__(self, target: Target, on_event: Callable[[Event], None] | None) -> None:
        self.hosts = limited(target.nodes, target.limit)
        self._variables = parse_variables(target.extra_vars)
        self._python = self._variables.get(PYTHON) or "python3"
        self._on_event = on_event or (lambda _event: None)

    def variable(self, host: str, name: str) -> Any:
        return self._variables.get(name)

    def run(self, function: NodeFunction, requests: Requests, seconds: float | None = CALL_SECONDS) -> Iterator[Reply]:
        for reply in telling(self._replies(function, requests, seconds or CALL_SECONDS), requests, self._notify):
            self._on_event(_event(reply))
            yield reply

    @abstractmethod
    def _replies(self, function: NodeFunction, requests: Requests, seconds: float) -> Iterator[Reply]:
        """As `run`, without telling the user."""

    @abstractmethod
    def close(self) -> None:
        """End every connection, and all that was started for them."""

    def _notify(self, notice: str) -> None:
        self._on_event(Event("notice", notice))


def _event(reply: Reply) -> Event:
    if reply.error is None:
        return Event("ok", "", reply.host)
    return Event("unreachable" if isinstance(reply.error, UnreachableError) else "failed", str(reply.error), reply.host)


def allow_connections(count: int) -> None:
    needed = _FILES_PER_CONNECTION * count + _SPARE_FILES
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > most:
        raise InputError(f"{count:,} connections at once need {needed:,} open files, and `ulimit -Hn` allows {most:,}")
    if needed > allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, most))
