"""What a back end does: it puts machines on the fabric's two bridges. All else is the same for every lab."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module

from .fabric import Job
from .site import Site
from .spec import LabSpec, Node

Progress = Callable[[str], None]

_CLASSES = {
    "namespace": (".namespace", "NamespaceBackend"),
    "container": (".container", "ContainerBackend"),
    "vm": (".vm.backend", "VmBackend"),
    "ibsim": (".ibsim.backend", "IbsimBackend"),
}


class Backend(ABC):
    """`prepare`, `start` and `finish` are called on one instance; the rest may be on a new one, in another process."""

    # How long after `start` every node must answer on port 22.
    boot_seconds: float = 120

    @abstractmethod
    def prepare(self, spec: LabSpec, progress: Progress) -> None:
        """Say why this machine cannot run the nodes, or build what they need. Nothing of the lab exists yet."""

    @abstractmethod
    def start(self, site: Site, nodes: Sequence[Node], progress: Progress) -> dict[str, Job]:
        """Start the nodes without waiting for them. If a job that is returned ends, its node failed to boot.

        Each node must come up with `site.node_files(node)`, its interfaces set up as `network` describes,
        and an sshd that lets `login()` in on port 22.
        """

    def finish(self, site: Site, progress: Progress) -> None:  # noqa: B027 - most nodes are ready once they answer
        """Do what is left when ssh reaches every node."""

    def inventory_variables(self) -> dict[str, object]:
        return {}

    def login(self) -> str:
        return "root"

    def python(self) -> str:
        return "/usr/bin/python3"

    def fabric_prefix(self) -> list[str] | None:
        """The command under which the fabric gains the right to make namespaces, if the back end has its own."""
        return None

    def kernel_complaints(self, site: Site, nodes: Sequence[Node]) -> dict[str, list[str]]:
        """The warnings and oopses of nodes that have a kernel of their own."""
        return {}

    def clean_up(self, site: Site) -> None:  # noqa: B027 - most back ends have nothing outside the fabric
        """Remove whatever does not end with the fabric. Also called after a crash."""


def load_backend(name: str) -> Backend:
    module, attribute = _CLASSES[name]
    backend: Backend = getattr(import_module(module, __package__), attribute)()
    return backend
