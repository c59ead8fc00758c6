"""Nodes that are OCI containers. They start with no network, and the fabric plugs them in.

So the engine makes no bridge, port or firewall rule on the host, and the lab's faults work as on any back end.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rdmacheck.errors import RdmacheckError

from .backend import Backend, Progress
from .container_image import LIMITS, Engine, node_image
from .fabric import Job
from .namespace import wiring
from .site import Site
from .spec import LabSpec, Node

_LABEL = "rdmacheck.lab"
_ADDED_CAPABILITIES = ("AUDIT_WRITE", "NET_ADMIN", "NET_RAW", "SYS_CHROOT")
_AT_ONCE = 4
_REMOVE_SECONDS = 120


class ContainerBackend(Backend):
    def prepare(self, spec: LabSpec, progress: Progress) -> None:
        self._engine = Engine.choose()
        if self._engine.name == "docker" and os.geteuid() != 0:
            raise RdmacheckError("only root can plug docker's containers into a lab; run as root, or install podman")
        self._image = node_image(self._engine, progress)

    def fabric_prefix(self) -> list[str] | None:
        # To reach into a rootless container's network, the fabric must share its user namespace.
        return None if os.geteuid() == 0 else [self._engine.name, "unshare"]

    def start(self, site: Site, nodes: Sequence[Node], progress: Progress) -> dict[str, Job]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            containers = list(pool.map(lambda node: self._run(site, node), nodes))
        pids = self._engine("inspect", "--format={{.State.Pid}}", *containers).split()
        for node, pid in zip(nodes, pids, strict=True):
            try:
                with open(f"/proc/{pid}/ns/net", "rb") as network:
                    site.fabric.run(site.machine_command(node.name, "wire", wiring(site, node)), input=network)
            except OSError as error:
                raise RdmacheckError(f"{node.name}: its container has ended, or runs on another machine") from error
        return {}

    def clean_up(self, site: Site) -> None:
        """The containers end with the fabric and remove themselves. This waits for that, and sees to any that don't."""
        try:
            engine = Engine.choose()
        except RdmacheckError:
            return
        deadline = time.monotonic() + _REMOVE_SECONDS
        while left := engine("ps", "--all", "--quiet", f"--filter=label={_LABEL}={site.identity}").split():
            if time.monotonic() > deadline:
                raise RdmacheckError(f"{engine.name} cannot remove the containers {', '.join(left)}")
            with contextlib.suppress(RdmacheckError):
                engine("rm", "--force", "--volumes", *left)

    def _run(self, site: Site, node: Node) -> str:
        folder = site.runtime / node.name
        folder.mkdir()
        for name, text in site.node_files(node).items():
            (folder / name).touch(0o600 if name.endswith("_key") else 0o644)
            (folder / name).write_text(text)
        mounts = {folder: "/run/ssh", folder / "hosts": "/etc/hosts", site.runtime / "alive": "/run/lab-alive"}
        name = f"rdmacheck-{site.identity}-{node.name}"
        self._engine(
            "run",
            "--detach",
            "--rm",
            "--pull=never",
            "--network=none",
            f"--name={name}",
            f"--hostname={node.name}",
            f"--label={_LABEL}={site.identity}",
            "--tmpfs=/run",
            *LIMITS,
            *(f"--cap-add={capability}" for capability in _ADDED_CAPABILITIES),
            *(f"--volume={source}:{target}:ro,z" for source, target in mounts.items()),
            self._image,
        )
        return name
