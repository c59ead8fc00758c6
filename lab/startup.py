"""Bring a lab up, and take one down. A start that fails or is interrupted leaves nothing running."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.text import counted

from . import access, host, network, switches
from .backend import Backend, Progress, load_backend
from .fabric import Job
from .site import Site
from .spec import LabSpec, Node, plan_nodes

_LOG_LINES = 15
_PANIC = "Kernel panic - not syncing"
# The connections that keep tied labs alive, by identity. They close when this process ends.
_ties: dict[str, socket.socket] = {}


def start(spec: LabSpec, progress: Progress) -> Site:
    backends = {node.backend: load_backend(node.backend) for node in plan_nodes(spec)}
    host.require_linux()
    switches.check_host(spec.topology)
    with _claimed(Path(spec.directory)):
        _clear_remains(Path(spec.directory))
        for backend in backends.values():
            backend.prepare(spec, progress)
        launcher = host.fabric_launcher(backends[spec.backend].fabric_prefix(), progress)
        site = Site.create(spec)
        try:
            _build(site, launcher, backends, progress)
        except BaseException:
            stop(site)
            raise
    return site


def stop(site: Site) -> None:
    site.fabric.stop()
    if tie := _ties.pop(site.identity, None):
        tie.close()
    for name in {node.backend for node in site.nodes}:
        load_backend(name).clean_up(site)
    current = Site.load(site.directory)
    # Another lab may have taken the directory since this one ended.
    if current is None or current.identity == site.identity:
        site.remove()


@contextlib.contextmanager
def _claimed(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"{directory}: cannot keep a lab there: {error.strerror}") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another lab is starting in {directory}; choose another --dir") from error
        yield
    finally:
        os.close(descriptor)


def _clear_remains(directory: Path) -> None:
    site = Site.load(directory)
    if site is None:
        return
    if site.fabric.running():
        raise InputError(f"a lab is already running in {directory}; run `rdmacheck lab down` or choose another --dir")
    for name in {node.backend for node in site.nodes}:
        load_backend(name).clean_up(site)
    site.remove(keep_directory=True)


def _build(site: Site, launcher: list[str], backends: Mapping[str, Backend], progress: Progress) -> None:
    progress(f"Start {counted(len(site.nodes), 'node')} ({', '.join(backends)})")
    _start_fabric(site, launcher)
    switches.start(site)
    access.make_keys(site)
    jobs: dict[str, Job] = {}
    for name, backend in backends.items():
        jobs |= backend.start(site, [node for node in site.nodes if node.backend == name], progress)
    seconds = max(backend.boot_seconds for backend in backends.values())
    _wait_for_nodes(site, jobs, seconds)
    if not site.topology.is_plain:
        switches.wait_for_bridge_ports(site, site.topology.bridge_ports)
    access.write_access_files(site, backends)
    for backend in backends.values():
        backend.finish(site, progress)
    if not site.spec.tied:
        site.fabric.release()
        _ties.pop(site.identity).close()


def _start_fabric(site: Site, launcher: list[str]) -> None:
    paths = site.script("supervisor.py"), site.runtime, site.record
    supervisor = [host.find_program("python3"), "-IS", *map(str, paths)]
    with site.fabric_log.open("wb") as log:
        command = [*launcher, *supervisor]
        launch = subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=300)
    site.fabric.wait_until_running(site.fabric_log, 60 if launch.returncode == 0 else 0)
    _ties[site.identity] = site.fabric.hold()
    site.fabric.ip(network.bridges(site.nodes, site.topology, site.spec.mtu))


def _wait_for_nodes(site: Site, jobs: Mapping[str, Job], seconds: float) -> None:
    started = time.monotonic()
    for node in site.nodes:
        while not site.fabric.greets(node.name, pause := min(0.05 + (time.monotonic() - started) / 20, 1)):
            for other in site.nodes:
                if other.name in jobs and (status := jobs[other.name].poll()) is not None:
                    raise _boot_failure(site, other, f"ended with status {status} while starting")
            if _PANIC in _log_text(site, node):
                raise _boot_failure(site, node, "had a kernel panic while starting", until=_PANIC)
            if time.monotonic() - started > seconds:
                raise _boot_failure(site, node, f"did not answer on ssh within {seconds:g} s")
            time.sleep(pause)


def _log_text(site: Site, node: Node) -> str:
    return site.log(node).read_text(errors="replace") if site.log(node).exists() else ""


def _boot_failure(site: Site, node: Node, what: str, until: str = "") -> RdmacheckError:
    """With the log's last lines, or those that lead up to the first one holding `until`."""
    lines = _log_text(site, node).splitlines()
    end = next((number for number, line in enumerate(lines, 1) if until and until in line), len(lines))
    excerpt = lines[:end][-_LOG_LINES:]
    return RdmacheckError("\n".join([f"{node.name} {what}" + (f"; from {site.log(node)}:" if lines else ""), *excerpt]))
