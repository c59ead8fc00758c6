"""Bring a node's emulator to the wanted state, and change nothing if it is already there."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import os
import re
import zipfile
from typing import Any

from ..support.emulated import emulator_profile
from .emulator_service import FOLDER, SYSFS, ZIPAPP, Daemon, choose_keeper, emulator_command, run
from .link_host import ROCE_PORT, Host

# Also what is safe, unquoted, in a unit file.
_NAME = re.compile(r"\w[\w.:@+-]{0,62}", re.ASCII)
_LIMITS = ("tx_pps", "rx_pps", "tx_bps", "rx_bps")

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    # Its choices come with the emulator's code.
    "profile": {"type": "str", "default": "rxe-7.3"},
    "interface": {"type": "str"},
    "device": {"type": "str"},
    "counter_names": {"type": "str", "choices": ["upstream", "vendor"], "default": "upstream"},
    "port": {"type": "str", "choices": ["enabled", "disabled"], "default": "enabled"},
    **{name: {"type": "int", "default": 0} for name in _LIMITS},
    "zipapp": {"type": "str"},
}


def converge(arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of the rdma_emulator module. Raises OSError with a message for the user."""
    keeper, check_mode = choose_keeper(), arguments.get("_ansible_check_mode", False)
    if arguments["state"] == "absent":
        return {"actions": _remove(keeper, check_mode), "kept_by": keeper.name}
    zipapp = base64.b64decode(arguments["zipapp"])
    settings = _settings(arguments, _describe_profile(zipapp, arguments["profile"]))
    actions = _install(keeper, settings, zipapp, check_mode)
    return {"actions": actions, "kept_by": keeper.name, "device": settings["device"], "interface": settings["netdev"]}


def _describe_profile(zipapp: bytes, name: str) -> dict[str, Any]:
    try:
        profiles = json.loads(zipfile.ZipFile(io.BytesIO(zipapp)).read("profiles.json"))
    except (zipfile.BadZipFile, KeyError):
        raise OSError("zipapp is not this version's emulator; leave it out, and the controller supplies one") from None
    if name not in profiles:
        raise OSError(f"value of profile must be one of: {', '.join(profiles)}, got: {name}")
    return dict(profiles[name])


def _settings(arguments: dict[str, Any], profile: dict[str, Any]) -> dict[str, Any]:
    settings = {
        "netdev": arguments["interface"] or _default_interface(),
        "profile": arguments["profile"],
        "device": arguments["device"] or f"{profile['device_prefix']}0",
    }
    for what, name in ("interface", settings["netdev"]), ("device", settings["device"]):
        if not _NAME.fullmatch(name):
            raise OSError(f"{name!r} cannot name the {what}: use up to 63 letters, digits and _.:@+-")
    for name in profile["options"]:
        settings[name] = arguments[name]
        if name in _LIMITS and settings[name] < 0:
            raise OSError(f"{name} is {settings[name]}; a limit is positive, or 0 for none")
    return settings


def _install(keeper: Daemon, settings: dict[str, Any], zipapp: bytes, check_mode: bool) -> list[str]:
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    files = {ZIPAPP: zipapp, **keeper.files(options)}
    stale = [path for path, content in files.items() if _read(path) != content]
    status = _status()
    current = status.get("sha256") == hashlib.sha256(zipapp).hexdigest() and all(
        status["settings"].get(name) == value for name, value in settings.items()
    )
    if current and not stale and keeper.enabled():
        return []
    keeper.preflight()
    _preflight(settings, status)
    if not check_mode:
        if status.get("damaged"):
            # Only a sound copy can find and stop a daemon that still runs.
            _write(ZIPAPP, zipapp)
            status = _status()
        # Python reads a zipapp as it goes, so the old one is stopped before its file is replaced.
        if status["running"]:
            keeper.stop()
        for path in stale:
            _write(path, files[path])
        keeper.start(options)
    return [f"write {path}" for path in stale] + ["restart" if status["running"] else "start"]


def _remove(keeper: Daemon, check_mode: bool) -> list[str]:
    paths = [path for path in (*keeper.paths, ZIPAPP) if os.path.lexists(path)]
    if not paths:
        return []
    if not os.access(os.path.dirname(paths[0]), os.W_OK):
        raise OSError("removing the emulator needs root; use become")
    running = _status()["running"]
    if not check_mode:
        if running or keeper.paths:
            keeper.stop()
        for path in paths:
            os.unlink(path)
        with contextlib.suppress(OSError):
            os.rmdir(FOLDER)
        keeper.forget()
    return ["stop"] * running + [f"remove {path}" for path in paths]


def _status() -> dict[str, Any]:
    if not os.path.exists(ZIPAPP):
        return {"running": False}
    try:
        return dict(json.loads(run(emulator_command("status"))))
    except (OSError, ValueError):
        return {"running": False, "damaged": True}


def _preflight(settings: dict[str, Any], status: dict[str, Any]) -> None:
    host = Host()
    interfaces = sorted(line.partition(":")[0].strip() for line in host.read("proc/net/dev").splitlines()[2:])
    if settings["netdev"] not in interfaces:
        raise OSError(f"there is no interface {settings['netdev']}; this host has {', '.join(interfaces)}")
    if not (status["running"] or status.get("damaged")):
        _require_free_port(host)
    device = settings["device"]
    if os.path.lexists(f"{SYSFS}/{device}") and emulator_profile(device) is None:
        raise OSError(f"a real device is already called {device}; choose another name in rdmacheck_device")


def _require_free_port(host: Host) -> None:
    sockets = (host.read("proc/net/udp") + host.read("proc/net/udp6")).splitlines()
    if not any(line.split()[1].endswith(f":{ROCE_PORT:04X}") for line in sockets):
        return
    holder = host.roce_port_holder()
    if holder:
        raise OSError(f"{holder} already holds UDP port {ROCE_PORT}; stop it first")
    raise OSError(
        f"the kernel already holds UDP port {ROCE_PORT}, as its rxe driver does. Use that driver "
        "(rdmacheck_profile: kernel), or delete its devices and run `modprobe -r rdma_rxe`"
    )


def _default_interface() -> str:
    interface = Host().default_interface()
    if interface is None:
        raise OSError("this host has no default route; name the interface in rdmacheck_interface")
    return interface


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _write(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), mode=0o755, exist_ok=True)
    with open(f"{path}.new", "wb") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)
