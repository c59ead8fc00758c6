"""The one seam between rdmacheck and the hosts: run this function on these hosts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from rdmacheck.errors import RdmacheckError

#: A host that has not answered one call within this time is unreachable.
CALL_SECONDS = 90
_READING_MODULES = ("rdma_snapshot", "rdma_sweep")
#: Of a validation's agent. To start it or to hand it jobs is not among them.
_REPEATABLE_STATES = ("surveyed", "collected", "stopped")

Answer = TypeVar("Answer")
#: Each host's arguments.
Requests = Mapping[str, Mapping[str, Any]]


class NodeError(RdmacheckError):
    """A call to a node failed."""


class UnreachableError(NodeError):
    """No connection could be made to the host, or it did not answer in time."""


@dataclass(frozen=True)
class NodeFunction:
    #: `module:function` in `module_utils`. It takes its arguments as one dict, and returns JSON values.
    entry: str
    #: The collection's module that does the same with the same arguments.
    module: str

    def is_repeatable(self, arguments: Mapping[str, Any]) -> bool:
        """Whether a host that may have run this call already can safely run it again."""
        return self.module in _READING_MODULES or arguments.get("state") in _REPEATABLE_STATES


@dataclass(frozen=True)
class Reply:
    host: str
    answer: Any = None
    error: NodeError | None = None

    def read(self, kind: type[Answer]) -> Answer:
        """Raises NodeError if the call failed, or if the node sent something else."""
        if self.error:
            raise self.error
        try:
            return msgspec.convert(self.answer, kind)
        except msgspec.ValidationError as error:
            raise NodeError(str(error)) from None


class Fleet(ABC):
    hosts: list[str]

    @abstractmethod
    def variable(self, host: str, name: str) -> Any:
        """An inventory variable's value, or None."""

    @abstractmethod
    def run(self, function: NodeFunction, requests: Requests, seconds: float | None = CALL_SECONDS) -> Iterator[Reply]:
        """One reply for each request, as they come. Trouble on a host is in its reply, and is never raised."""
