"""Keep the emulator running: as a systemd service where there is systemd, and else as a plain daemon.

Each device has a daemon of its own. They are numbered from 0, in the order of their interfaces.
"""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Mapping

FOLDER = "/var/opt/rdmacheck"
ZIPAPP = f"{FOLDER}/emulator.pyz"
SYSFS = "/sys/class/infiniband"
SERVICE = "rdmacheck-emulator.service"
SYSTEMD_FOLDER = "/run/systemd/system"
MAX_DEVICES = 8

_UNIT_PATH = f"/etc/systemd/system/{SERVICE}"
_ENABLED_PATH = f"/etc/systemd/system/multi-user.target.wants/{SERVICE}"
_SYSFS_SCRIPT_PATH = f"{FOLDER}/sysfs.sh"
_COMMAND_SECONDS = 180

_UNIT = """\
[Unit]
Description=Emulated RDMA device (rdmacheck)
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=/bin/sh {script} mount
ExecStart={command}
ExecStopPost=/bin/sh {script} unmount
TimeoutStartSec=150
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""

_SYSFS_SCRIPT = f"""\
# Lay a writable layer over {SYSFS}, or take it away. Real devices show through.
set -eu
layer=/run/rdmacheck-sysfs

awk '$1 == "rdmacheck-sysfs" {{ print $2 }}' /proc/self/mounts | xargs -r umount --lazy
rm -rf $layer
[ "$1" = mount ] || exit 0

folder={SYSFS}
[ -d $folder ] || modprobe -q ib_core || true
[ -d $folder ] || folder=/sys/class
mkdir -p $layer/upper $layer/work
mount -t overlay -o lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work rdmacheck-sysfs $folder
mkdir -p {SYSFS}
"""


def run(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_COMMAND_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"`{' '.join(command)}` did not end within {_COMMAND_SECONDS} s") from None
    if done.returncode != 0:
        raise OSError(done.stderr.strip() or f"`{' '.join(command)}` ended with status {done.returncode}")
    return done.stdout


def emulator_command(*arguments: str) -> list[str]:
    return [sys.executable, "-I", "-S", ZIPAPP, *arguments]


def run_folder(number: int) -> str:
    return f"/run/rdmacheck.{number}" if number else "/run/rdmacheck"


def has_been_started(number: int) -> bool:
    """Whether the daemon runs, or has died without tidying up."""
    return os.path.lexists(f"{run_folder(number)}/verbs.sock")


def call_daemon(number: int, *arguments: str) -> str:
    return run(emulator_command(*arguments, f"--run-dir={run_folder(number)}"))


def as_options(settings: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


class Daemon:
    """For lab nodes and containers, which have no init system and bring their own writable sysfs folder."""

    name = "daemon"
    paths: tuple[str, ...] = ()

    def files(self, options: list[str]) -> dict[str, bytes]:
        return {}

    def preflight(self, devices: int) -> None:
        if not os.access(SYSFS, os.W_OK) or os.stat(SYSFS).st_dev == os.stat("/sys").st_dev:
            raise OSError(f"{SYSFS} is not writable, and there is no systemd to make it so; mount a tmpfs there")

    def enabled(self) -> bool:
        return True

    def start(self, number: int, options: list[str]) -> None:
        call_daemon(number, "start", *options)

    def stop(self, number: int) -> None:
        call_daemon(number, "stop")

    def forget(self) -> None:
        """Called once the files are gone."""


class Service(Daemon):
    name = "systemd"
    paths = (_ENABLED_PATH, _UNIT_PATH, _SYSFS_SCRIPT_PATH)

    def files(self, options: list[str]) -> dict[str, bytes]:
        unit = _UNIT.format(script=_SYSFS_SCRIPT_PATH, command=" ".join(emulator_command("run", *options)))
        return {_UNIT_PATH: unit.encode(), _SYSFS_SCRIPT_PATH: _SYSFS_SCRIPT.encode()}

    def preflight(self, devices: int) -> None:
        if devices > 1:
            raise OSError("as a systemd service the emulator serves one device; name one interface")
        if os.geteuid() != 0:
            raise OSError("installing the emulator as a service needs root; use become")

    def enabled(self) -> bool:
        return os.path.islink(_ENABLED_PATH)

    def start(self, number: int, options: list[str]) -> None:
        try:
            run(["systemctl", "enable", "--now", SERVICE])
        except OSError as error:
            # Left enabled, it would go on failing every few seconds.
            run(["systemctl", "disable", "--now", SERVICE])
            journal = run(["journalctl", "--unit", SERVICE, "--lines=8", "--output=cat", "--no-pager"])
            raise OSError(f"{SERVICE} did not start: {journal.strip() or error}") from error

    def stop(self, number: int) -> None:
        if os.path.exists(_UNIT_PATH):
            run(["systemctl", "stop", SERVICE])

    def forget(self) -> None:
        run(["systemctl", "daemon-reload"])


def choose_keeper() -> Daemon:
    return Service() if os.path.isdir(SYSTEMD_FOLDER) else Daemon()
