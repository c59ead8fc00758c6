"""The emulator's command line."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from typing import Sequence

from . import control
from .errors import EmulatorError, describe
from .profiles import FAULTS, PROFILES
from .runtime import RunDirectory
from .settings import LIMITS, Settings

_COMMANDS = {
    "start": "start a daemon, and return once its device is published",
    "run": "run a daemon in the foreground",
    "stop": "remove the device and wait for the daemon to end",
    "status": "print the daemon's settings as JSON",
    "inject": "turn on a fault",
    "heal": "turn off every fault",
    "configure": "change erdma's limiters",
}
_ERDMA_OPTIONS = ("counter_names", *LIMITS)


def _amount(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _device_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of up to 63 letters, digits, '_', '.' and '-'")
    return text


def _add_limits(parser: argparse.ArgumentParser) -> None:
    for direction, verb in (("tx", "sent"), ("rx", "received")):
        for rate, unit in (("pps", "packets"), ("bps", "bits")):
            text = f"erdma: {unit} {verb} per second; 0 is no limit"
            parser.add_argument(f"--{direction}-{rate}", type=_amount, metavar="N", help=text)
    parser.add_argument("--port", choices=("enabled", "disabled"), help="erdma: a disabled port drops every packet")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--netdev", required=True, metavar="IF", help="the network interface to use")
    parser.add_argument("--profile", choices=PROFILES, default="rxe-7.3", help="default: %(default)s")
    parser.add_argument("--device", type=_device_name, metavar="NAME", help="default: rxe0 or erdma0")
    parser.add_argument("--sysfs", default="/sys/class/infiniband", metavar="DIR", help="default: %(default)s")
    parser.add_argument(
        "--receive-buffer", type=_amount, default=4 << 20, metavar="BYTES", help="SO_RCVBUF; default: %(default)s"
    )
    parser.add_argument("--counter-names", choices=("upstream", "vendor"), help="erdma: whose names the counters have")
    _add_limits(parser)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rdmacheck-emulator", description="An emulated RoCEv2 device.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {name: subparsers.add_parser(name, help=text, description=text) for name, text in _COMMANDS.items()}
    for command in commands.values():
        command.add_argument("--run-dir", default="/run/rdmacheck", metavar="DIR", help="default: %(default)s")
    _add_settings(commands["start"])
    _add_settings(commands["run"])
    _add_limits(commands["configure"])
    commands["inject"].add_argument("fault", choices=FAULTS)
    return parser


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, object]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _settings(arguments: argparse.Namespace) -> Settings:
    driver = PROFILES[arguments.profile].driver
    plain = Settings(
        arguments.netdev, arguments.profile, arguments.device or f"{driver}0", os.path.abspath(arguments.sysfs)
    )
    settings = Settings._make({**plain._asdict(), **_given(arguments, _ERDMA_OPTIONS)}.values())
    if settings != plain and driver != "erdma":
        raise EmulatorError(f"limiters and counter names belong to the erdma profile, not to {arguments.profile}")
    return settings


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
        control.call(run, command, **_given(arguments, LIMITS if command == "configure" else ()))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _execute(_parser().parse_args(argv))
    except (EmulatorError, OSError) as error:
        print(f"rdmacheck-emulator: {describe(error)}", file=sys.stderr)
        return 1
    return 0
