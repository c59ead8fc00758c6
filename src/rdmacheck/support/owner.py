"""Name the process that drives a run, so that another can tell whether it is still alive."""

import os
from pathlib import Path


def _start_time(pid: int) -> str | None:
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]


def _place() -> str:
    """Process ids mean something only within one boot and one namespace."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{os.uname().nodename}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""


def owner_of(pid: int) -> str:
    return f"{_place()} {pid} {_start_time(pid)}"


def has_ended(owner: str | None) -> bool:
    """True only where that is certain: an owner on another machine may well be alive."""
    place, _, process = (owner or "").partition(" ")
    pid, _, start_time = process.partition(" ")
    return bool(place) and place == _place() and pid.isdigit() and _start_time(int(pid)) != start_time
