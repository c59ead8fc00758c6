"""Find warnings and oopses in the kernel's log, so that they can fail the run that provoked them."""

from __future__ import annotations

import os
import re
from typing import Iterable

_KMSG = "/dev/kmsg"
_RECORD_BYTES = 8192
_MOST_COMPLAINTS = 20
_MOST_RECORDS = 1_000_000

# The first line of each kind of report. A lower-case "warning", or an ordinary error message, is not one.
_COMPLAINT = re.compile(
    r"WARNING: (CPU:|at |\S+:\d+ at |possible |inconsistent |suspicious |bad unlock|held lock|lock held|.*-safe -> )"
    r"|(watchdog: )?BUG[: ]|kernel BUG at |Oops[: ]|Internal error: |Kernel panic |UBSAN: "
    r"|Unable to handle kernel |general protection fault|refcount_t: |list_(add|del) corruption"
    r"|INFO: task .* blocked for more than|(rcu: )?INFO: rcu_\w+ (self-)?detected stall"
    r"|unregister_netdevice: waiting for |Out of memory: Killed process"
)
_CONSOLE_PREFIX = re.compile(r"\[\s*\d+\.\d+\](\[\s*[TC]\d+\])? ")


def is_complaint(message: str) -> bool:
    return _COMPLAINT.match(message) is not None


def console_complaints(lines: Iterable[str]) -> list[str]:
    """The complaints in a console log, where kernel messages have a timestamp and may follow other output."""
    complaints = []
    for line in lines:
        prefix = _CONSOLE_PREFIX.search(line)
        if prefix and is_complaint(line[prefix.end() :]):
            complaints.append(line[prefix.start() :].rstrip())
    return complaints


class KernelLog:
    """The kernel's log from now on. Reading it usually needs CAP_SYSLOG; `readable` says whether this process may."""

    def __init__(self) -> None:
        self._complaints: list[str] = []
        self._descriptor: int | None = None
        try:
            self._descriptor = os.open(_KMSG, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._descriptor, 0, os.SEEK_END)
        except OSError:
            self.close()
        self.readable = self._descriptor is not None

    def complaints(self) -> list[str]:
        """The first line of each warning or oops since the log was opened; at most the first 20."""
        for _unused in range(_MOST_RECORDS):
            if self._descriptor is None or len(self._complaints) >= _MOST_COMPLAINTS:
                break
            try:
                record = os.read(self._descriptor, _RECORD_BYTES)
            except BrokenPipeError:
                # The ring buffer overtook us; the next read gives its oldest record.
                continue
            except OSError:
                break
            if not record:
                break
            message = _kernel_message(record)
            if is_complaint(message):
                self._complaints.append(message)
        return list(self._complaints)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _kernel_message(record: bytes) -> str:
    """The text of a `priority,sequence,time,flags;text` record; empty if a program wrote it, not the kernel."""
    header, _unused, text = record.decode(errors="replace").partition(";")
    priority = header.partition(",")[0]
    from_kernel = priority.isdigit() and int(priority) >> 3 == 0
    return text.partition("\n")[0] if from_kernel else ""
