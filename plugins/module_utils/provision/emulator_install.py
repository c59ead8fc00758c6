"""Bring a node's emulated devices to the wanted state, and change nothing that is already there."""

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
from .emulator_service import (
    FOLDER,
    MAX_DEVICES,
    SYSFS,
    ZIPAPP,
    Daemon,
    as_options,
    call_daemon,
    choose_keeper,
    has_been_started,
)
from .link_host import ROCE_PORT, Host

# Also what is safe, unquoted, in a unit file.
_NAME = re.compile(r"\w[\w.:@+-]{0,62}", re.ASCII)
_LIMITS = ("tx_pps", "rx_pps", "tx_bps", "rx_bps")

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    # Its choices come with the emulator's code.
    "profile": {"type": "str", "default": "rxe-7.3"},
    "interface": {"type": "str"},
    "interfaces": {"type": "list", "elements": "str"},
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
    profile = _describe_profile(zipapp, arguments["profile"])
    wanted = [_settings(arguments, profile, number, name) for number, name in enumerate(_interfaces(arguments))]
    return {
        "actions": _install(keeper, wanted, zipapp, check_mode),
        "kept_by": keeper.name,
        "device": wanted[0]["device"],
        "interface": wanted[0]["netdev"],
        "devices": {settings["device"]: settings["netdev"] for settings in wanted},
    }


def _describe_profile(zipapp: bytes, name: str) -> dict[str, Any]:
    try:
        profiles = json.loads(zipfile.ZipFile(io.BytesIO(zipapp)).read("profiles.json"))
    except (zipfile.BadZipFile, KeyError):
        raise OSError("zipapp is not this version's emulator; leave it out, and the controller supplies one") from None
    if name not in profiles:
        raise OSError(f"value of profile must be one of: {', '.join(profiles)}, got: {name}")
    return dict(profiles[name])


def _interfaces(arguments: dict[str, Any]) -> list[str]:
    interfaces: list[str] = arguments.get("interfaces") or []
    if not interfaces:
        return [arguments["interface"] or _default_interface()]
    if arguments["interface"]:
        raise OSError("give rdmacheck_interface or rdmacheck_interfaces, not both")
    if arguments["device"] and len(interfaces) > 1:
        raise OSError("rdmacheck_device names one device, and rdmacheck_interfaces asks for several; leave it out")
    if len(set(interfaces)) < len(interfaces) or len(interfaces) > MAX_DEVICES:
        raise OSError(f"rdmacheck_interfaces takes up to {MAX_DEVICES} interfaces, each named once")
    return interfaces


def _settings(arguments: dict[str, Any], profile: dict[str, Any], number: int, interface: str) -> dict[str, Any]:
    settings = {
        "netdev": interface,
        "profile": arguments["profile"],
        "device": arguments["device"] or f"{profile['device_prefix']}{number}",
    }
    for what, name in ("interface", settings["netdev"]), ("device", settings["device"]):
        if not _NAME.fullmatch(name):
            raise OSError(f"{name!r} cannot name the {what}: use up to 63 letters, digits and _.:@+-")
    for name in profile["options"]:
        settings[name] = arguments[name]
        if name in _LIMITS and settings[name] < 0:
            raise OSError(f"{name} is {settings[name]}; a limit is positive, or 0 for none")
    return settings


def _install(keeper: Daemon, wanted: list[dict[str, Any]], zipapp: bytes, check_mode: bool) -> list[str]:
    files = {ZIPAPP: zipapp, **keeper.files(as_options(wanted[0]))}
    stale = [path for path, content in files.items() if _read(path) != content]
    statuses = _statuses()
    to_start = list(range(len(wanted)))
    if not stale and keeper.enabled():
        to_start = [number for number in to_start if not _is_current(statuses[number], wanted[number], zipapp)]
    surplus = [number for number in range(len(wanted), MAX_DEVICES) if has_been_started(number)]
    if not to_start and not surplus:
        return []
    keeper.preflight(len(wanted))
    _preflight(wanted, statuses)
    if not check_mode:
        if any(status.get("damaged") for status in statuses):
            # Only a sound copy can find and stop a daemon that still runs.
            _write(ZIPAPP, zipapp)
            statuses = _statuses()
        # Python reads a zipapp as it goes, so the old one is stopped before its file is replaced.
        for number in [number for number in to_start if statuses[number]["running"]] + surplus:
            keeper.stop(number)
        for path in stale:
            _write(path, files[path])
        for number in to_start:
            keeper.start(number, as_options(wanted[number]))
    actions = [f"write {path}" for path in stale] + [_action("stop", number) for number in surplus]
    return actions + [_action("restart" if statuses[number]["running"] else "start", number) for number in to_start]


def _is_current(status: dict[str, Any], settings: dict[str, Any], zipapp: bytes) -> bool:
    if status.get("sha256") != hashlib.sha256(zipapp).hexdigest():
        return False
    return all(status["settings"].get(name) == value for name, value in settings.items())


def _action(verb: str, number: int) -> str:
    return f"{verb} device {number}" if number else verb


def _remove(keeper: Daemon, check_mode: bool) -> list[str]:
    paths = [path for path in (*keeper.paths, ZIPAPP) if os.path.lexists(path)]
    if not paths:
        return []
    if not os.access(os.path.dirname(paths[0]), os.W_OK):
        raise OSError("removing the emulator needs root; use become")
    running = [number for number, status in enumerate(_statuses()) if status["running"]]
    if not check_mode:
        # A service is stopped even when it is between two attempts to start.
        for number in [0] if keeper.paths else running:
            keeper.stop(number)
        for path in paths:
            os.unlink(path)
        with contextlib.suppress(OSError):
            os.rmdir(FOLDER)
        keeper.forget()
    return [_action("stop", number) for number in running] + [f"remove {path}" for path in paths]


def _statuses() -> list[dict[str, Any]]:
    return [_status(number) for number in range(MAX_DEVICES)]


def _status(number: int) -> dict[str, Any]:
    if not os.path.exists(ZIPAPP) or not has_been_started(number):
        return {"running": False}
    try:
        return dict(json.loads(call_daemon(number, "status")))
    except (OSError, ValueError):
        return {"running": False, "damaged": True}


def _preflight(wanted: list[dict[str, Any]], statuses: list[dict[str, Any]]) -> None:
    host = Host()
    interfaces = sorted(line.partition(":")[0].strip() for line in host.read("proc/net/dev").splitlines()[2:])
    for settings in wanted:
        if settings["netdev"] not in interfaces:
            raise OSError(f"there is no interface {settings['netdev']}; this host has {', '.join(interfaces)}")
    if not any(status["running"] or status.get("damaged") for status in statuses):
        _require_free_port(host)
    for device in (settings["device"] for settings in wanted):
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
