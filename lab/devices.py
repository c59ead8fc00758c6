"""Command the emulator that serves one port of a node."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.emulator_service import (
    SERVICE,
    SYSTEMD_FOLDER,
    ZIPAPP,
    as_options,
    run_folder,
)
from rdmacheck.errors import InputError, RdmacheckError

from . import remote
from .site import Site
from .topology import Port

_UNPROVISIONED = "it has no emulator; provision it first"


def inject(site: Site, port: Port, fault: str) -> None:
    done = _emulator(site, port, "inject", fault)
    if done.returncode != 0:
        reason = _UNPROVISIONED if ZIPAPP in done.stderr else done.stderr.strip()
        raise InputError(f"cannot inject {fault} on {port.name}: {reason}")


def heal(site: Site, port: Port, faults: list[str]) -> None:
    # An emulator that has stopped since has no fault left to heal.
    _emulator(site, port, "heal")


def remove(site: Site, port: Port) -> None:
    """Stop the emulator. Only the lab remembers that there was one."""
    status = _emulator(site, port, "status")
    settings = json.loads(status.stdout).get("settings") if status.returncode == 0 else None
    if settings is None:
        raise InputError(f"cannot inject device-missing on {port.name}: {_UNPROVISIONED}")
    _saved_settings(site, port).write_text(json.dumps(settings))
    _require_success(_emulator(site, port, "stop"), port)


def put_back(site: Site, port: Port) -> None:
    saved = _saved_settings(site, port)
    if not saved.exists():
        return
    status = _emulator(site, port, "status")
    # A teardown since then has the last word, and so has a provision.
    if status.returncode == 0 and not json.loads(status.stdout)["running"]:
        _start(site, port, json.loads(saved.read_text()))
    saved.unlink()


def _start(site: Site, port: Port, settings: dict[str, object]) -> None:
    if remote.run(site, port.node, ["test", "-d", SYSTEMD_FOLDER], check=False).returncode == 0:
        remote.run(site, port.node, ["systemctl", "start", SERVICE])
    else:
        _require_success(_emulator(site, port, "start", *as_options(settings)), port)


def _saved_settings(site: Site, port: Port) -> Path:
    return site.runtime / f"{port.end.bridge_port}.device.json"


def _emulator(site: Site, port: Port, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["python3", "-IS", ZIPAPP, *arguments, f"--run-dir={run_folder(port.rail)}"]
    done = remote.run(site, port.node, command, check=False)
    if done.returncode == remote.SSH_FAILED:
        raise RdmacheckError(f"{port.node} cannot be reached: {done.stderr.strip()}")
    return done


def _require_success(done: subprocess.CompletedProcess[str], port: Port) -> None:
    if done.returncode != 0:
        raise RdmacheckError(f"{port.name}: {done.stderr.strip()}")
