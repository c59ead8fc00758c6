"""The emulator's command line."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from typing import Iterable, Sequence

from . import control
from .drivers import DEFAULT_PROFILE, FAULTS, LIVE_OPTIONS, OPTIONS, PROFILES, profiles_with
from .errors import EmulatorError, describe
from .places import SYSFS
from .runtime import RunDirectory
from .settings import Settings

_COMMANDS = {
    "start": "start a daemon, and return once its device is published",
    "run": "run a daemon in the foreground",
    "stop": "remove the device and wait for the daemon to end",
    "status": "print the daemon's settings as JSON",
    "inject": "turn on a fault",
    "heal": "turn off every fault",
    "configure": "change a driver's limiters",
}


def _amount(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _device_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of up to 63 letters, digits, '_', '.' and '-'")
    return text


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _add_driver_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        text = f"{profiles_with(name)}: {OPTIONS[name].help}"
        if OPTIONS[name].choices:
            parser.add_argument(_flag(name), choices=OPTIONS[name].choices, help=text)
        else:
            parser.add_argument(_flag(name), type=_amount, metavar="N", help=text)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--netdev", required=True, metavar="IF", help="the network interface to use")
    parser.add_argument("--profile", choices=PROFILES, default=DEFAULT_PROFILE, help="default: %(default)s")
    parser.add_argument("--device", type=_device_name, metavar="NAME", help="default: the driver's, such as rxe0")
    parser.add_argument("--sysfs", default=SYSFS, metavar="DIR", help="default: %(default)s")
    parser.add_argument(
        "--receive-buffer", type=_amount, default=4 << 20, metavar="BYTES", help="SO_RCVBUF; default: %(default)s"
    )
    _add_driver_options(parser, OPTIONS)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rdmacheck-emulator", description="An emulated RoCEv2 device.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {name: subparsers.add_parser(name, help=text, description=text) for name, text in _COMMANDS.items()}
    subparsers.add_parser("exec", help="run a command whose libibverbs, librdmacm and `rdma` see the devices")
    for command in commands.values():
        command.add_argument("--run-dir", default="/run/rdmacheck", metavar="DIR", help="default: %(default)s")
    _add_settings(commands["start"])
    _add_settings(commands["run"])
    _add_driver_options(commands["configure"], LIVE_OPTIONS)
    commands["inject"].add_argument("fault", choices=FAULTS)
    return parser


def _given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _settings(arguments: argparse.Namespace) -> Settings:
    profile, options = PROFILES[arguments.profile], {}
    for name, value in _given(arguments, OPTIONS).items():
        if name in profile.driver.options:
            options[name] = value
        elif value != OPTIONS[name].default:
            owner = profiles_with(name)
            raise EmulatorError(f"options such as {_flag(name)} belong to the {owner} profile, not to {profile.name}")
    device = arguments.device or profile.device_name()
    return Settings(arguments.netdev, profile.name, device, os.path.abspath(arguments.sysfs), options)


def _execute(arguments: argparse.Namespace) -> None:
    run, command = RunDirectory(arguments.run_dir), arguments.command
    if command in ("start", "run"):
        # Imported late, because the other commands need none of the daemon and a zipapp is compiled on each run.
        from . import launch

        begin = launch.start_detached if command == "start" else launch.run_in_foreground
        begin(_settings(arguments), run, min(arguments.receive_buffer, 1 << 29))
    elif command == "stop":
        control.stop(run)
    elif command == "status":
        print(json.dumps(control.status(run)))
    elif command == "inject":
        control.call(run, command, fault=arguments.fault)
    else:
        control.call(run, command, **_given(arguments, LIVE_OPTIONS if command == "configure" else ()))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _execute(_parser().parse_args(argv))
    except (EmulatorError, OSError) as error:
        print(f"rdmacheck-emulator: {describe(error)}", file=sys.stderr)
        return 1
    return 0
